#include "apps/fabric/fabric_plant.hpp"

#include <fmt/core.h>

#include "apps/keys/node_config.hpp"
#include "apps/results/summary.hpp"

namespace spindrift::apps {
namespace {

Policy policy_of(const Scenario& scenario) {
    return {scenario.rnic.tenants, scenario.workloads};
}

bool is_same(const Topology& one, const Topology& other) {
    const auto traits = [](const Link& link) {
        return std::tuple{link.a.node, link.a.port, link.b.node, link.b.port,
                          link.rate,   link.delay,  link.loss};
    };
    return one.host_numbers == other.host_numbers &&
           std::ranges::equal(one.nodes, other.nodes, {}, &TopologyNode::name, &TopologyNode::name) &&
           std::ranges::equal(one.links, other.links, {}, traits, traits);
}

}  // namespace

OutputFolder::Claims claims_of(const FabricPlan& plan) {
    OutputFolder::Claims claims{.inputs = plan.input_files()};
    for (const Cable& cable : plan.cables({})) {
        claims.captures.insert(cable.captures.begin(), cable.captures.end());
    }
    for (const Scenario::Attachment& attachment : plan.scenario().attachments) {
        add_claims(attachment.device, claims);
    }
    return claims;
}

std::vector<std::string> result_files(const FabricPlan& plan) {
    std::vector<std::string> files{"summary.json", "flows.csv",   "series.csv",
                                   "shares.csv",   "config.toml", "timing.json"};
    if (has_node_tables(plan.clock(), plan.topology().node_count())) {
        files.insert(files.end(), {"nodes.csv", "ports.csv", "queues.csv"});
    }
    if (std::ranges::any_of(plan.workloads().profiles, &workload::Profile::has_timeline)) {
        files.emplace_back("timeline.json");
    }
    return files;
}

FabricPlant::FabricPlant(Fabric& fabric, std::filesystem::path file, OutputFolder& folder)
    : fabric_(fabric), file_(std::move(file)), folder_(folder), policy_(policy_of(fabric.plan().scenario())) {
    for (NodeId node = 0; node < fabric.plan().topology().node_count(); ++node) {
        if (!fabric.plan().attachment_of(node) && !fabric.plan().topology().is_twin(node)) {
            ids_.push_back(node);
        }
    }
}

std::vector<LiveNode> FabricPlant::nodes() {
    const Topology& topology = fabric_.plan().topology();
    std::vector<LiveNode> nodes;
    for (const NodeId id : ids_) {
        LiveNode& node = nodes.emplace_back(LiveNode{topology.nodes[id].name});
        for (std::size_t index = 0; index < topology.nodes[id].links.size(); ++index) {
            const auto port = static_cast<PortId>(index);
            const Link& link = topology.link_at(id, port);
            // Both ends give a link the same name.
            const auto [low, high] = std::minmax({id, link.peer_of(id).node});
            const std::string& from = topology.nodes[low].name;
            const std::string& to = topology.nodes[high].name;
            node.ports.push_back({fabric_.plan().port_name(id, port),
                                  {id, port},
                                  fmt::format("{}-{}-{}", from, to, link.index),
                                  fmt::format("from = {}, to = {}, index = {}", config::quote(from),
                                              config::quote(to), link.index)});
        }
        if (topology.is_host(id)) {
            node.hosts = {{id, &fabric_.host(id)}};
        } else {
            node.shards = {{id, &fabric_.shard(id)}};
        }
    }
    return nodes;
}

std::vector<switching::Route> FabricPlant::routes(std::size_t node) {
    return fabric_.routes(ids_[node]);
}

Plant::Draft FabricPlant::draft(config::Document& document) {
    const auto next = std::make_shared<FabricPlan>(document, file_, Clock::live);
    if (!is_same(next->topology(), fabric_.plan().topology())) {
        throw config::Error{"the topology, or its file, has changed, and that needs a restart"};
    }
    folder_.check(claims_of(*next).captures);
    return {config::effective_config(next->scenario()), next->scenario().operating,
            [this, next] { adopt(*next); }};
}

void FabricPlant::adopt(const FabricPlan& next) {
    fabric_.rewire(next.cables(folder_.drafts()));
    folder_.change_captures(claims_of(next).captures);
    const Policy policy = policy_of(next.scenario());
    std::map<NodeId, switching::Settings> switches;
    for (const NodeId id : ids_) {
        if (!next.topology().is_host(id)) {
            switches.emplace(id, next.switch_settings(id));
        }
    }
    driver().call_each(ids_, [&](NodeId id, Time now) {
        if (switches.contains(id)) {
            fabric_.shard(id).set_thresholds(switches.at(id));
        } else {
            change_policy(fabric_.host(id), now, policy_, policy);
        }
    });
    policy_ = policy;
}

}  // namespace spindrift::apps
