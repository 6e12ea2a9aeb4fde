#include "apps/daemon/rnic_daemon.hpp"

#include <random>
#include <utility>

#include <fmt/core.h>
#include <malloc.h>

#include "apps/cli/log.hpp"
#include "apps/host/rnic_packets.hpp"

namespace spindrift::apps {
namespace {

/// An RNIC builds its packets as they leave, and queues only control frames.
constexpr std::uint32_t control_packets = 2048;

/// How long a peer that does not answer can hold up a stop.
constexpr Duration farewell_limit = seconds(2);

/// A virtual link's last frames go with it when it is closed, so the peer gets a moment to read them.
constexpr Duration last_frames_time = milliseconds(30);

constexpr Duration first_share_interval = milliseconds(100);

void check_lanes(const dpdk::DeviceSettings& device, const workload::HostSettings& settings,
                 config::Document& document) {
    const std::size_t lanes = device.lcores.size();
    for (const GroupMember& member : settings.memberships) {
        if (rnic::lane_of(member.qpn, lanes) != 0) {
            document.error(
                {"port", device.name, "queues"},
                fmt::format("with several queues, a declared group's qpn must be below {}, and one is {}",
                            1U << rnic::qpn_slot_bits, member.qpn));
        }
    }
    if (lanes > 1 && settings.rnic.may_stall()) {
        document.warning(
            {"rnic", settings.rnic.host_rate ? "host_rate" : "on_chip_memory"},
            fmt::format("each of the {} queues of port {} has that much", lanes, config::quote(device.name)));
    }
}

}  // namespace

void describe(config::Section& root, RnicDaemon::Config& config) {
    describe(root, config.node);
    describe(root, config.engine);
}

Daemon::About RnicDaemon::about() const {
    return {"spindrift-rnic",
            "A RoCEv2 RNIC on DPDK ports. It runs its workloads and stops, or with none serves those of\n"
            "its peers until SIGINT or SIGTERM.",
            "  spindrift-rnic --config configs/host1.toml\n"
            "  spindrift-rnic --config configs/host0.toml --set workload.bulk.op=read\n"};
}

Daemon::Plan RnicDaemon::configure(config::Document& document, const std::filesystem::path& file,
                                   Clock clock) {
    document.read(config_);
    // A declared group's QPN decides its lane, and groups are served by the first.
    Plan plan{.placement = resolve(config_.node, file, clock, document, config_.engine.groups.empty()),
              .has_flows = true};
    const RnicSettings settings = resolve(config_.engine, config_.node, document);
    settings_ = settings.whole;
    shards_ = plan_shards(settings, plan.placement.devices);
    for (const WorkloadKeys& keys : config_.engine.workloads) {
        if (!keys.after.empty() && shards_.size() > 1) {
            document.error({"workload", keys.name, "after"}, "it needs an RNIC with one port, on one lcore");
        }
    }
    policy_ = {config_.engine.rnic.tenants, config_.engine.workload_keys()};
    is_live_ = clock == Clock::live;
    plan.input_files = config_.engine.plan.input_files;
    plan.ends.resize(settings.ports.size());
    for (std::size_t port = 0; port < settings.ports.size(); ++port) {
        dpdk::DeviceSettings& device = plan.placement.devices[port];
        device.mtu = demanded_mtu(settings.ports[port].port.mtu);
        device.lossless = settings_.rnic.pfc.enabled ? lossless_priorities(settings_.classes) : 0;
        plan.rates.push_back(settings.ports[port].port.rate);
        siblings_.emplace_back(device.lcores.size());
        check_lanes(device, settings.ports[port], document);
        if (!is_live_) {
            document.no_effect({"port", device.name, "tap"}, "under the virtual clock");
        }
    }
    for (const RnicShard& shard : shards_) {
        plan.lcores.push_back(plan.placement.devices[shard.port].lcores[shard.lane]);
        plan.ends[shard.port].push_back({shard.node, 0});
        plan.packets += control_packets +
                        settings_.rnic.packets_kept(settings_.classes, shard.settings.port.nominal_rate());
    }
    return plan;
}

std::string RnicDaemon::effective_config() const {
    return config::effective_config(config_);
}

std::vector<std::string> RnicDaemon::address_plan() const {
    std::vector<std::string> lines;
    for (const RnicConfig::Port& keys : config_.engine.ports) {
        const rnic::PortSettings& port =
            std::ranges::find(shards_, lines.size(), &RnicShard::port)->settings.port;
        std::string line = "port " + keys.name + ':';
        for (const wire::IpPrefix& address : port.addresses) {
            line += ' ' + to_string(address);
        }
        for (const wire::IpAddress& gateway : port.gateways) {
            line += ", through " + to_string(gateway);
        }
        line += ", at " + to_string(port.mac);
        lines.push_back(keys.mac ? line : line + " unless the device has a MAC of its own");
    }
    return lines;
}

void RnicDaemon::build(RnicShard& shard, Driver& driver) {
    const RnicConfig::Port& keys = config_.engine.ports[shard.port];
    const DeviceProperties device = driver.device(shard.port);
    rnic::PortSettings& port = shard.settings.port;
    port.mtu = device.mtu;
    port.link = device.link;
    if (!keys.mac) {
        port.mac = device.mac.value_or(port.mac);
    }
    if (const auto problem = path_mtu_problem(shard.settings)) {
        throw config::Error{"rnic.path_mtu: " + *problem};
    }
    const NodeResources resources = driver.resources(shard.node);
    rnic::Siblings& siblings = siblings_[shard.port];
    rnic::Environment environment{.seed = derive_seed(node().seed, *node().name) + shard.node,
                                  .shaper_slack = resources.shaper_slack,
                                  .siblings = siblings.count() > 1 ? &siblings : nullptr,
                                  .lane = shard.lane};
    if (is_live_) {
        fit_reorder_buffer(shard.settings, resources.max_packets, control_packets);
        std::random_device entropy;
        environment.seed = std::uint64_t{entropy()} << 32 | entropy();
    }
    shard.host = workload::make_host(shard.settings, resources.pool, environment);
    if (is_live_) {
        shard.verbs = std::make_unique<VerbsAccess>(
            *shard.host, *node().name, VerbsAccess::Place{shard.port, config_.engine.ports.size(), keys.tap});
    }
    driver.add(shard.node, shard.verbs ? static_cast<Engine&>(shard.verbs->server()) : *shard.host);
}

void RnicDaemon::build(Driver& driver) {
    for (RnicShard& shard : shards_) {
        build(shard, driver);
    }
    shares_ = {tenancy(), config_.engine.plan.profiles, first_share_interval};
}

void RnicDaemon::show_engines(LiveNode& node) const {
    for (const RnicShard& shard : shards_) {
        node.hosts.push_back({shard.node, shard.host.get(), shard.port});
    }
}

void RnicDaemon::each_shard(Driver& driver, const std::function<void(const RnicShard&, Time)>& job) const {
    for (const RnicShard& shard : shards_) {
        driver.call(shard.node, [&](Time now) { job(shard, now); });
    }
}

void RnicDaemon::put_in_order(workload::HostSnapshot& merged) const {
    std::map<std::string_view, std::size_t> places;
    for (const workload::Settings& workload : settings_.workloads) {
        places.emplace(workload.name, places.size());
    }
    std::ranges::sort(merged.workloads, {},
                      [&](const workload::Result& result) { return places.at(result.name); });
}

void RnicDaemon::sample_shares(Driver& driver) {
    Time taken;
    each_shard(driver, [&](const RnicShard& shard, Time now) {
        taken = now;
        for (std::size_t part = 0; part < shard.origins.size(); ++part) {
            shares_.add(shard.origins[part].workload, *shard.host, part, shard.origins[part].first_qp);
        }
    });
    shares_.end_sample(taken);
}

bool RnicDaemon::is_finished(Driver& driver) const {
    bool finished = true;
    each_shard(driver, [&](const RnicShard& shard, Time /*now*/) { finished &= shard.host->is_finished(); });
    return finished;
}

bool RnicDaemon::watch(Driver& driver) {
    if (shares_.is_due(driver.now())) {
        sample_shares(driver);
    }
    if (driver.now() >= next_progress_) {
        Time taken;
        workload::HostSnapshot snapshot;
        each_shard(driver, [&](const RnicShard& shard, Time now) {
            taken = now;
            snapshot.merge(shard.host->snapshot(workload::Detail::totals));
        });
        put_in_order(snapshot);
        for (const std::string& line : progress_.lines(taken, settings_, snapshot)) {
            log::info(line);
        }
        log_new_errors(snapshot);
        give_back_memory(snapshot.served);
        next_progress_ = Time{} + seconds((driver.now() - Time{}) / seconds(1) + 1);
    }
    return !settings_.workloads.empty() && is_finished(driver);
}

/// The heap would keep what peers' QPs have freed. Flows can also come and go between two calls, unseen.
void RnicDaemon::give_back_memory(const workload::ServedResult& served) {
    constexpr std::uint64_t many_flows = 64;
    most_served_bytes_ = std::max(most_served_bytes_, served.memory_bytes);
    if (served.memory_bytes < most_served_bytes_ / 2 || served.flows >= flows_at_trim_ + many_flows) {
        malloc_trim(0);
        most_served_bytes_ = served.memory_bytes;
        flows_at_trim_ = served.flows;
    }
}

void RnicDaemon::adopt(const Daemon& next, Driver& driver) {
    const Policy old = std::exchange(policy_, next.policy());
    each_shard(driver,
               [&](const RnicShard& shard, Time now) { change_policy(*shard.host, now, old, policy_); });
}

bool RnicDaemon::is_idle() const {
    return std::ranges::all_of(
               shards_,
               [](const RnicShard& shard) { return shard.host->next_deadline() == Time::never(); }) ||
           (settings_.workloads.empty() && !settings_.rnic.may_stall());
}

void RnicDaemon::wind_down(Driver& driver, Ending ending) {
    if (shares_.is_wanted()) {
        sample_shares(driver);
    }
    if (ending == Ending::finished) {
        return;
    }
    if (ending == Ending::duration) {
        timed_out_at_ = driver.now();
    }
    each_shard(driver, [&](const RnicShard& shard, Time now) { shard.host->stop(now); });
    for (Duration waited; is_live_ && waited < farewell_limit; waited += last_frames_time) {
        driver.run_until(driver.now() + last_frames_time);
        if (is_finished(driver)) {
            break;
        }
    }
}

void RnicDaemon::collect(NodeResult& result) {
    workload::HostSnapshot& snapshot = result.rnic_snapshot.emplace();
    for (const RnicShard& shard : shards_) {
        const workload::HostSnapshot own = shard.host->snapshot();
        snapshot.merge(own);
        result.ports[shard.port].count(own.counters);
    }
    put_in_order(snapshot);
    for (std::size_t index = 0; index < snapshot.workloads.size(); ++index) {
        // A script that bounds its run must not take one that never connected for a success.
        workload::Result& workload = snapshot.workloads[index];
        if (timed_out_at_ > Time{} + settings_.workloads[index].start && workload.is_partial &&
            workload.ok() && !workload.first_post && workload.acknowledged_bytes == 0) {
            workload.errors.emplace_back("the peer had not answered when --duration ended the run");
        }
    }
    log_new_errors(snapshot);
}

void RnicDaemon::log_new_errors(const workload::HostSnapshot& snapshot) {
    for (const std::string& error : progress_.new_errors(snapshot)) {
        log::error(error);
    }
    for (const workload::Result& result : snapshot.workloads) {
        fallbacks_.add(result);
    }
}

}  // namespace spindrift::apps
