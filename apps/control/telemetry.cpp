// The counters as commands of DPDK's telemetry.
#include <rte_telemetry.h>
#include <rte_version.h>

#include "apps/control/reading_desk.hpp"

namespace spindrift::apps {
namespace {

/// Never destroyed, as telemetry's threads outlive `main`.
std::shared_ptr<ReadingDesk>& shared_desk() {
    static auto* const desk = new std::shared_ptr<ReadingDesk>;
    return *desk;
}

int add_counts(rte_tel_data* reply, const Counts& counts) {
    rte_tel_data_start_dict(reply);
    for (const Count& count : counts) {
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
        rte_tel_data_add_dict_uint(reply, std::string{count.name}.c_str(), count.value);
#else
        rte_tel_data_add_dict_u64(reply, std::string{count.name}.c_str(), count.value);
#endif
    }
    return 0;
}

template <typename Named>
int add_names(rte_tel_data* reply, const std::vector<Named>& list) {
    rte_tel_data_start_array(reply, RTE_TEL_STRING_VAL);
    for (const Named& each : list) {
        rte_tel_data_add_array_string(reply, each.name.c_str());
    }
    return 0;
}

int add_port(rte_tel_data* reply, const NodeReading& node, std::string_view name) {
    const auto port = std::ranges::find(node.ports, name, &PortResult::name);
    if (port == node.ports.end()) {
        return -EINVAL;
    }
    const auto index = static_cast<std::size_t>(port - node.ports.begin());
    Counts counts = counts_of(node.port_counters(index));
    std::ranges::copy(counts_of(port->device), std::back_inserter(counts));
    counts.push_back({"queued_bytes", {}, Merge::level, node.queued_bytes(index)});
    counts.push_back({"link_up", {}, Merge::level, node.links[index].is_up ? 1U : 0U});
    return add_counts(reply, counts);
}

int answer(const char* command, const char* parameters, rte_tel_data* reply) {
    const std::shared_ptr<const Readings> readings = shared_desk()->ask();
    const std::string_view what = std::string_view{command}.substr(std::string_view{"/spindrift/"}.size());
    if (!readings || what == "nodes") {
        return readings ? add_names(reply, readings->nodes) : -EAGAIN;
    }
    // A daemon's one node goes without saying.
    std::string_view rest = parameters != nullptr ? parameters : "";
    auto node = readings->nodes.begin();
    if (readings->nodes.size() > 1 || (what != "port" && !rest.empty())) {
        const std::string_view name = what == "port" ? rest.substr(0, rest.find(',')) : rest;
        node = std::ranges::find(readings->nodes, name, &NodeResult::name);
        rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    }
    if (node == readings->nodes.end()) {
        return -EINVAL;
    }
    if (what == "ports" || what == "port") {
        return what == "ports" ? add_names(reply, node->ports) : add_port(reply, *node, rest);
    }
    return add_counts(reply, what == "drops" ? node->drops() : node->counters());
}

}  // namespace

void serve_telemetry(std::shared_ptr<ReadingDesk> desk) {
    shared_desk() = std::move(desk);
    rte_telemetry_register_cmd("/spindrift/nodes", answer, "The names of the nodes. Takes no parameters");
    rte_telemetry_register_cmd("/spindrift/counters", answer,
                               "A node's counters. Parameters: in a scenario, the node");
    rte_telemetry_register_cmd("/spindrift/drops", answer,
                               "A node's drops by reason. Parameters: in a scenario, the node");
    rte_telemetry_register_cmd("/spindrift/ports", answer,
                               "The names of a node's ports. Parameters: in a scenario, the node");
    rte_telemetry_register_cmd("/spindrift/port", answer,
                               "A port's counters. Parameters: the port; in a scenario, node,port");
}

}  // namespace spindrift::apps
