#include "apps/daemon/switch_daemon.hpp"

#include <numeric>

#include <fmt/format.h>

#include "apps/cli/log.hpp"
#include "apps/cli/table.hpp"
#include "apps/results/drop_list.hpp"
#include "common/core/random.hpp"
#include "common/driver/dpdk/device.hpp"
#include "switch/buffer/plan.hpp"

namespace spindrift::apps {
namespace {

std::string listed(const std::vector<wire::IpPrefix>& addresses) {
    std::string text;
    for (const wire::IpPrefix& address : addresses) {
        text += ' ' + to_string(address);
    }
    return text;
}

}  // namespace

void describe(config::Section& root, SwitchDaemon::Config& config) {
    describe(root, config.node);
    describe(root, config.engine);
}

/// Faults and captures read a frame as one piece.
bool SwitchDaemon::wants_segments(std::size_t port, config::Document& document) const {
    const NodeConfig::Port& keys = config_.node.ports[port];
    const std::optional<bool> asked = config_.engine.port_options[port].segments;
    const bool is_watched =
        !config_.node.outlet_of(keys).out.faults.empty() ||
        std::ranges::count(config_.node.captures, keys.name, &NodeConfig::Capture::port) > 0;
    if (keys.device && !is_watched) {
        return asked.value_or(dpdk::takes_segments_by_default(*keys.device));
    }
    if (asked.value_or(false)) {
        document.no_effect(
            {"port", keys.name, "segments"},
            keys.device ? "on a port with a capture, or a fault on its way out" : "under --clock virtual");
    }
    return false;
}

Daemon::About SwitchDaemon::about() const {
    return {"spindrift-switch",
            "A top-of-rack switch for RoCEv2, on DPDK ports. It runs until SIGINT or SIGTERM.",
            "  spindrift-switch --config configs/tor0.toml\n"
            "  spindrift-switch --config configs/tor0.toml --set port.host1.rate=10Gbps --duration 30s\n"};
}

Daemon::Plan SwitchDaemon::configure(config::Document& document, const std::filesystem::path& file,
                                     Clock clock) {
    document.read(config_);
    Placement placement = resolve(config_.node, file, clock, document);
    switching::Settings& settings = config_.engine.settings;
    settings.seed = derive_seed(config_.node.seed, config_.node.name.value_or(""));
    settings.classes = config_.node.classes;
    for (std::size_t port = 0; port < settings.ports.size(); ++port) {
        const std::vector<std::size_t>& lcores = placement.devices[port].lcores;
        settings.ports[port].shard = static_cast<switching::ShardId>(lcores.front());
        settings.ports[port].more_shards.assign(lcores.begin() + 1, lcores.end());
        placement.devices[port].mtu = demanded_mtu(settings.ports[port].mtu);
        placement.devices[port].wants_segments = wants_segments(port, document);
        if (clock == Clock::live) {
            // What still arrives after a pause needs mbufs, which are set aside before a device is opened.
            settings.ports[port].link.frames_in_flight =
                dpdk::frames_in_flight(placement.devices[port], placement.dpdk);
        }
    }
    settings_ = resolve(config_.engine, document);
    if (clock == Clock::live &&
        std::ranges::none_of(settings_.ports, [](const auto& port) { return port.rate.has_value(); })) {
        document.no_effect({"dpdk", "shaper_slack"}, "unless a port has a rate");
    }
    Plan plan{.placement = std::move(placement),
              .packets = switching::BufferPlan{settings_}.packets_wanted()};
    plan.lcores.resize(settings_.shard_count());
    std::iota(plan.lcores.begin(), plan.lcores.end(), 0);
    for (std::size_t port = 0; port < settings_.ports.size(); ++port) {
        dpdk::DeviceSettings& device = plan.placement.devices[port];
        device.lossless = switching::protected_priorities(settings_);
        // To RSS, a frame with a path tag is not IP.
        device.allows_rss = settings_.ports[port].role == switching::PortRole::host ||
                            !settings_.any_balancer(&switching::BalancerKind::tags);
        plan.rates.push_back(settings_.ports[port].rate);
        std::ranges::transform(device.lcores, std::back_inserter(plan.ends.emplace_back()),
                               [&](std::size_t lcore) {
                                   return CableEnd{static_cast<NodeId>(lcore), static_cast<PortId>(port)};
                               });
    }
    for (std::size_t count = settings_.shard_count(), a = 0; a < count; ++a) {
        const auto one = static_cast<switching::ShardId>(a);
        for (switching::ShardId other = 0; other < one; ++other) {
            plan.joints.push_back({{one, settings_.link_to(other)}, {other, settings_.link_to(one)}});
        }
    }
    return plan;
}

std::string SwitchDaemon::effective_config() const {
    return config::effective_config(config_);
}

std::vector<std::string> SwitchDaemon::address_plan() const {
    std::vector<std::string> lines{"router: " + to_string(settings_.mac) + listed(settings_.gateways)};
    for (const switching::PortSettings& port : settings_.ports) {
        std::string line = "port " + port.name + ": ";
        if (!port.is_routed()) {
            line += port.vlan ? fmt::format("bridged in VLAN {}", *port.vlan) : "bridged";
        } else {
            line += "routed, " + to_string(port.mac.value_or(settings_.mac)) + listed(port.addresses);
            line += port.peer ? ", to " + to_string(*port.peer) : "";
            line += port.peer_mac ? ", to " + to_string(*port.peer_mac) : "";
        }
        lines.push_back(std::move(line));
    }
    return lines;
}

void SwitchDaemon::build(Driver& driver) {
    const bool has_warned = switching::BufferPlan{settings_}.warning().has_value();
    for (std::size_t port = 0; port < settings_.ports.size(); ++port) {
        const DeviceProperties device = driver.device(port);
        settings_.ports[port].mtu = device.mtu;
        const Duration delay = settings_.ports[port].link.delay;
        settings_.ports[port].link = device.link;
        settings_.ports[port].link.delay = delay;
        settings_.ports[port].takes_segments = device.takes_segments;
    }
    // A device's speed is known only now, and may need more headroom.
    if (const auto warning = switching::BufferPlan{settings_}.warning(); warning && !has_warned) {
        log::warning("switch.buffer: " + *warning);
    }
    const auto count = static_cast<switching::ShardId>(settings_.shard_count());
    for (switching::ShardId shard = 0; shard < count; ++shard) {
        const NodeResources own = driver.resources(shard);
        shards_.push_back(switching::make_shard(settings_, shard, own.pool,
                                                {own.shaper_slack, own.max_packets, own.spare_packets}));
        driver.add(shard, *shards_.back());
    }
}

void SwitchDaemon::show_engines(LiveNode& node) const {
    for (const auto& shard : shards_) {
        node.shards.push_back({static_cast<NodeId>(node.shards.size()), shard.get()});
    }
}

void SwitchDaemon::adopt(const Daemon& next, Driver& driver) {
    const switching::Settings wanted = next.switch_settings();
    const bool has_other_routes = !std::ranges::equal(
        settings_.routes, wanted.routes,
        [](const auto& a, const auto& b) { return a.prefix == b.prefix && a.ports == b.ports; });
    settings_.routes = wanted.routes;
    settings_.ecn = wanted.ecn;
    settings_.pfc.alpha = wanted.pfc.alpha;
    for (NodeId shard = 0; shard < shards_.size(); ++shard) {
        driver.call(shard, [&](Time now) {
            if (has_other_routes) {
                shards_[shard]->set_routes(now, settings_.routes);
            }
            shards_[shard]->set_thresholds(settings_);
        });
    }
}

void SwitchDaemon::collect(NodeResult& result) {
    switching::Snapshot& total = result.switch_snapshot.emplace();
    for (const auto& shard : shards_) {
        total.merge(shard->snapshot());
    }
}

std::string SwitchDaemon::report(const NodeResult& result) const {
    const switching::Snapshot& snapshot = *result.switch_snapshot;
    std::vector<Row> rows{{"port", "rx frames", "rx bytes", "tx frames", "tx bytes"}};
    for (std::size_t port = 0; port < result.ports.size(); ++port) {
        const switching::PortCounters& counters = snapshot.ports[port].counters;
        rows.push_back({result.ports[port].name, std::to_string(counters.rx_packets),
                        std::to_string(counters.rx_bytes), std::to_string(counters.tx_packets),
                        std::to_string(counters.tx_bytes)});
    }
    std::vector<PortResult> ports = result.ports;
    ports.front().device.fault_drops += result.outage_drops;
    return format_table(rows) + list_drops(snapshot.drops, ports);
}

}  // namespace spindrift::apps
