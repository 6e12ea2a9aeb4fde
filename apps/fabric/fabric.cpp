#include "apps/fabric/fabric.hpp"

#include <random>
#include <set>
#include <utility>

#include "apps/control/plant.hpp"
#include "apps/host/rnic_packets.hpp"
#include "apps/host/verbs_access.hpp"
#include "apps/programs/programs.hpp"
#include "apps/topology/threads.hpp"
#include "common/driver/dpdk/device.hpp"
#include "common/driver/dpdk/live_driver.hpp"
#include "common/driver/virtual/virtual_driver.hpp"
#include "common/wire/cm.hpp"
#include "rnic_emu/device/device.hpp"
#include "switch/buffer/plan.hpp"

namespace spindrift::apps {
namespace {

/// An RNIC builds its packets as they leave, and queues only control frames.
constexpr std::uint32_t control_packets = 64;

}  // namespace

/// A switch stops using a port of its own at once. This is for what only a routing protocol would tell it.
/// A link that is down at the start was never in the routes.
std::map<Time, std::vector<LinkId>> route_changes(const FabricPlan& plan, std::span<const Cable> cables) {
    std::map<Time, std::vector<std::pair<LinkId, bool>>> changes;
    for (LinkId link = 0; link < cables.size(); ++link) {
        bool is_up = true;
        for (const LinkState& state : link_changes(cables[link].faults_into_a(), cables[link].rate)) {
            if (std::exchange(is_up, state.is_up) != state.is_up &&
                !plan.topology().is_host(cables[link].a.node)) {
                const Duration delay =
                    state.at == Time{} ? Duration{} : plan.scenario().topology.reconvergence;
                changes[state.at + delay].emplace_back(link, is_up);
            }
        }
    }
    std::map<Time, std::vector<LinkId>> avoided;
    std::set<LinkId> down;
    for (const auto& [time, links] : changes) {
        for (const auto& [link, is_up] : links) {
            is_up ? void(down.erase(link)) : void(down.insert(link));
        }
        avoided[time].assign(down.begin(), down.end());
    }
    return avoided;
}

Fabric::Fabric(const FabricPlan& plan, const std::filesystem::path& output_folder,
               std::vector<std::string> eal_arguments, std::size_t threads, Watcher* watcher)
    : plan_(plan),
      topology_(plan.topology()),
      watcher_(watcher),
      cables_(plan.cables(output_folder)),
      hosts_(topology_.host_count()),
      route_changes_(route_changes(plan, cables_)) {
    if (watcher != nullptr) {
        std::ranges::for_each(cables_, [](Cable& cable) { cable.captures.clear(); });
    }
    const std::vector<NodeId> program_hosts = plan.program_hosts();
    // Programs stop the fabric too often for threads to pay.
    driver_ = make_driver(std::move(eal_arguments), program_hosts.empty() ? threads : 1);
    for (NodeId host = 0; host < topology_.machine_count(); ++host) {
        if (!plan.attachment_of(host)) {
            add_host(emulated_.emplace_back(host), std::ranges::binary_search(program_hosts, host));
        }
    }
    if (const auto first = route_changes_.extract(Time{})) {
        avoided_links_ = first.mapped();
    }
    const Routing routing{topology_, avoided_links_};
    for (NodeId node = topology_.host_count(); node < topology_.node_count(); ++node) {
        add_switch(emulated_.emplace_back(node), routing);
    }
    driver_->connect(layout_of(cables_));
    if (!program_hosts.empty()) {
        prepare_programs(output_folder);
    }
    driver_->start();
}

Fabric::~Fabric() {
    driver_->stop();
}

Layout Fabric::layout_of(std::span<const Cable> cables) const {
    Layout layout{.seed = plan_.scenario().seed};
    layout.outlets.resize(plan_.scenario().attachments.size());
    for (const Cable& cable : cables) {
        if (const auto attachment = plan_.attachment_of(cable.a.node)) {
            layout.outlets[*attachment] = Outlet::of(cable, cable.b, layout.seed);
        } else {
            layout.cables.emplace_back(cable).a = topology_.plug_of(cable.a);
        }
    }
    return layout;
}

std::unique_ptr<Driver> Fabric::make_driver(std::vector<std::string> eal_arguments,
                                            std::size_t threads) const {
    const Scenario& scenario = plan_.scenario();
    // Of elided packets only CM messages are stored whole, and the least MTU holds those.
    const std::uint32_t capacity =
        dpdk::frame_length_for(scenario.payload == Payloads::elided ? 576 : plan_.mtu());
    if (plan_.clock() != Clock::live) {
        return make_virtual_driver(capacity, deal_nodes(topology_, threads), watcher_);
    }
    dpdk::LivePlan live{.dpdk = scenario.dpdk,
                        .devices = plan_.attached_devices(),
                        .packet_capacity = capacity,
                        .log = log_driver};
    live.dpdk.telemetry_prefix = scenario.operating.telemetry_prefix(*scenario.name);
    live.dpdk.eal_arguments = std::move(eal_arguments);
    const std::uint32_t host_packets =
        control_packets + scenario.rnic.packets_kept(scenario.classes, plan_.fastest_host());
    for (NodeId node = 0; node < topology_.node_count(); ++node) {
        live.nodes.push_back(
            {plan_.lcore_of(node),
             topology_.is_host(node)
                 ? host_packets * (topology_.is_twin(node) ? 0 : 1 + topology_.twin_of(node).has_value())
                 : switching::BufferPlan{plan_.switch_settings(node)}.packets_wanted()});
    }
    const Layout layout = layout_of(cables_);
    for (std::size_t index = 0; index < live.devices.size(); ++index) {
        live.nodes[layout.outlets[index].end.node].packets +=
            dpdk::frames_in_flight(live.devices[index], live.dpdk);
    }
    return make_live_driver(live, layout);
}

void Fabric::add_host(NodeId host, bool has_programs) {
    const Scenario& scenario = plan_.scenario();
    const NodeResources resources = driver_->resources(host);
    workload::HostSettings settings = plan_.host_settings(host);
    settings.port.link.frames_in_flight = resources.frames_in_flight;
    settings.courier = this;
    settings.launcher = this;
    settings.keeps_journals = watcher_ != nullptr;
    port_at_.emplace(settings.port.addresses.front().address, CableEnd{host, 0});
    if (settings.second_port) {
        settings.second_port->link.frames_in_flight = resources.frames_in_flight;
        port_at_.emplace(settings.second_port->addresses.front().address, CableEnd{host, 1});
    }
    fit_reorder_buffer(settings, resources.max_packets / (settings.second_port ? 2 : 1), control_packets);
    rnic::Environment environment{.seed = derive_seed(scenario.seed, topology_.nodes[host].name),
                                  .shaper_slack = resources.shaper_slack,
                                  .elides_payloads = scenario.payload == Payloads::elided};
    if (plan_.clock() != Clock::live) {
        environment.min_cm_interval = {};
        environment.cm_carrier = scenario.connect == Connect::cm ? nullptr : this;
    } else if (!scenario.attachments.empty()) {
        // An attached peer outlives this run, and must not take the next one's requests for repeats.
        environment.seed ^= std::random_device{}();
    }
    hosts_[host] = workload::make_host(settings, resources.pool, environment);
    const bool is_live = plan_.clock() == Clock::live;
    if (is_live || has_programs) {
        // Several virtual runs of one scenario may go on at once.
        const std::string run = is_live ? *scenario.name : "run-" + std::to_string(getpid());
        const auto is_host = [this](const wire::IpAddress& address) {
            return !plan_.scenario().attachments.empty() || port_at_.contains(address);
        };
        verbs_[host] = std::make_unique<VerbsAccess>(*hosts_[host], run + '/' + topology_.nodes[host].name,
                                                     VerbsAccess::Place{.port_count = 1, .is_host = is_host});
    }
    driver_->add(host, is_live ? static_cast<Engine&>(verbs_[host]->server()) : *hosts_[host]);
    if (!settings.workloads.empty()) {
        senders_.push_back(host);
    }
}

void Fabric::prepare_programs(const std::filesystem::path& logs) {
    std::vector<Station> stations;
    for (const NodeId node : plan_.program_hosts()) {
        const rnic::PortSettings& port = hosts_[node]->device().port().settings();
        stations.push_back({node, port.addresses.front().address, hosts_[node].get(), verbs_[node].get(),
                            port.nominal_rate().time_for(plan_.mtu())});
    }
    programs_ = std::make_unique<Programs>(
        *driver_, std::move(stations),
        Programs::Setup{logs, plan_.scenario().seed, plan_.clock() == Clock::live});
}

void Fabric::launch(const workload::ProgramJob& job, std::shared_ptr<workload::ProgramOutcome> outcome) {
    programs_->launch(job, std::move(outcome));
}

void Fabric::end_programs() {
    if (programs_) {
        programs_->end_all();
    }
}

bool Fabric::has_drained() const {
    return driver_->next_event() == Time::never() && route_changes_.empty() &&
           !(programs_ && programs_->are_running());
}

void Fabric::add_switch(NodeId node, const Routing& routing) {
    const NodeResources resources = driver_->resources(node);
    switching::Settings settings = plan_.switch_settings(node);
    settings.routes = routes_.emplace_back(plan_.routes(node, routing));
    for (std::size_t id = 0; id < settings.ports.size(); ++id) {
        switching::PortSettings& port = settings.ports[id];
        port.link.frames_in_flight = resources.frames_in_flight;
        if (const auto attachment =
                plan_.attachment_of(topology_.link_at(node, static_cast<PortId>(id)).peer_of(node).node)) {
            const DeviceProperties device = driver_->device(*attachment);
            port.mtu = device.mtu;
            const Duration delay = port.link.delay;
            port.link = device.link;
            port.link.delay = delay;
        }
    }
    switches_.push_back(
        switching::make_shard(settings, 0, resources.pool, {resources.shaper_slack, resources.max_packets}));
    driver_->add(node, *switches_.back());
}

void Fabric::carry(const wire::IpAddress& source, const wire::IpAddress& destination,
                   const wire::CmMessage& message) {
    if (const auto found = port_at_.find(destination); found != port_at_.end()) {
        driver_->defer(found->second.node, [=, this, end = found->second](Time now) {
            hosts_[end.node]->receive_cm(now, end.port, source, destination, message);
        });
    }
}

void Fabric::deliver(const wire::IpAddress& host, const workload::Letter& letter) {
    const NodeId node = port_at_.at(host).node;
    driver_->defer(node, [=, this](Time now) { hosts_[node]->receive_letter(now, letter); });
}

void Fabric::rewire(std::vector<Cable> cables) {
    driver_->connect(layout_of(cables));
    cables_ = std::move(cables);
    route_changes_ = route_changes(plan_, cables_);
    route_changes_.try_emplace(Time{});
    // Of the changes that are past, only the last counts.
    const auto future = route_changes_.upper_bound(now());
    if (const std::vector<LinkId>& down = std::prev(future)->second; down != avoided_links_) {
        change_routes(down);
    }
    route_changes_.erase(route_changes_.begin(), future);
}

void Fabric::change_routes(const std::vector<LinkId>& down) {
    avoided_links_ = down;
    const Routing routing{topology_, down};
    for (NodeId node = topology_.host_count(); node < topology_.node_count(); ++node) {
        if (std::vector<switching::Route> wanted = plan_.routes(node, routing); wanted != routes(node)) {
            driver_->call(node, [&](Time now) { shard(node).set_routes(now, wanted); });
            routes_[node - topology_.host_count()] = std::move(wanted);
        }
    }
}

void Fabric::run_until(Time end) {
    const auto run = [this](Time until) {
        programs_ ? programs_->run_until(until) : driver_->run_until(until);
    };
    while (!route_changes_.empty() && route_changes_.begin()->first <= end) {
        const auto change = route_changes_.extract(route_changes_.begin());
        run(change.key());
        change_routes(change.mapped());
    }
    run(end);
}

bool Fabric::have_workloads_ended() {
    for (bool has_ended = true; has_ended && ended_senders_ < senders_.size();
         ended_senders_ += has_ended ? 1 : 0) {
        const NodeId host = senders_[ended_senders_];
        driver_->call(host, [&](Time) { has_ended = hosts_[host]->have_workloads_ended(); });
    }
    return ended_senders_ == senders_.size();
}

void Fabric::stop_workloads() {
    driver_->call_each(senders_, [&](NodeId host, Time now) { hosts_[host]->stop_workloads(now); });
}

void Fabric::give_up() {
    driver_->call_each(senders_, [&](NodeId host, Time now) { hosts_[host]->give_up(now); });
}

void Fabric::give_up(std::size_t workload) {
    driver_->call_each(senders_, [&](NodeId host, Time now) {
        const auto& own = plan_.workloads().hosts[host].workloads;
        for (std::size_t part = 0; part < own.size(); ++part) {
            if (own[part] == workload) {
                hosts_[host]->give_up(now, part);
            }
        }
    });
}

}  // namespace spindrift::apps
