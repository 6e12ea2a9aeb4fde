#include "apps/daemon/rnic_daemon.hpp"

#include <utility>

#include <fmt/core.h>
#include <malloc.h>

#include "apps/daemon/log.hpp"
#include "apps/daemon/rnic_packets.hpp"

namespace spindrift::apps {
namespace {

/// An RNIC builds its packets as they leave, and queues only control frames.
constexpr std::uint32_t control_packets = 2048;

/// How long a peer that does not answer can hold up a stop.
constexpr Duration farewell_limit = seconds(2);

/// A virtual link's last frames go with it when it is closed, so the peer gets a moment to read them.
constexpr Duration last_frames_time = milliseconds(30);

constexpr Duration first_share_interval = milliseconds(100);

std::vector<std::filesystem::path> files_of(std::span<const RnicWorkload> workloads) {
    std::vector<std::filesystem::path> files;
    for (const RnicWorkload& workload : workloads) {
        if (const auto* flows = std::get_if<RnicWorkload::Flows>(&workload.kind)) {
            files.push_back(flows->file);
        } else if (const auto* poisson = std::get_if<RnicWorkload::Poisson>(&workload.kind)) {
            files.push_back(poisson->cdf);
        }
    }
    return files;
}

}  // namespace

void describe(config::Section& root, RnicDaemon::Config& config) {
    describe(root, config.node);
    describe(root, config.engine);
}

Daemon::About RnicDaemon::about() const {
    return {"spindrift-rnic",
            "A RoCEv2 RNIC on a DPDK port. It runs its workloads and stops, or with none serves those of\n"
            "its peers until SIGINT or SIGTERM.",
            "  spindrift-rnic --config configs/host1.toml\n"
            "  spindrift-rnic --config configs/host0.toml --set workload.bulk.op=read\n"};
}

Daemon::Plan RnicDaemon::configure(config::Document& document, const std::filesystem::path& file,
                                   Clock clock) {
    document.read(config_);
    Placement placement = resolve(config_.node, file, clock, document);
    settings_ = resolve(config_.engine, config_.node, document);
    policy_ = {config_.engine.rnic.tenants, config_.engine.workload_keys()};
    is_live_ = clock == Clock::live;
    if (!is_live_) {
        document.no_effect({"port", node().ports.front().name, "tap"}, "under the virtual clock");
    }
    placement.devices.front().mtu = demanded_mtu(settings_.port.mtu);
    return {.placement = std::move(placement),
            .packets = control_packets +
                       settings_.rnic.packets_kept(settings_.classes, settings_.port.nominal_rate()),
            .has_flows = true,
            .input_files = files_of(config_.engine.workloads)};
}

std::string RnicDaemon::effective_config() const {
    return config::effective_config(config_);
}

std::vector<std::string> RnicDaemon::address_plan() const {
    std::string line = "port " + node().ports.front().name + ':';
    for (const wire::IpPrefix& address : settings_.port.addresses) {
        line += ' ' + to_string(address);
    }
    for (const wire::IpAddress& gateway : settings_.port.gateways) {
        line += ", through " + to_string(gateway);
    }
    line += ", at " + to_string(settings_.port.mac);
    return {config_.engine.ports.front().mac ? line : line + " unless the device has a MAC of its own"};
}

void RnicDaemon::build(NodeDriver& driver) {
    const NodeDriver::PortProperties device = driver.port(0);
    settings_.port.mtu = device.mtu;
    settings_.port.link = device.link;
    if (!config_.engine.ports.front().mac) {
        settings_.port.mac = device.mac.value_or(settings_.port.mac);
    }
    if (const auto problem = path_mtu_problem(settings_)) {
        throw config::Error{"rnic.path_mtu: " + *problem};
    }
    if (is_live_) {
        fit_reorder_buffer(settings_, driver.engine_packets(), control_packets);
    }
    const rnic::Environment environment{.seed = driver.fresh_seed(), .shaper_slack = driver.shaper_slack()};
    host_ = rnic::make_host(settings_, driver.pool(0), environment);
    if (is_live_) {
        verbs_.emplace(*host_, *node().name, config_.engine.ports.front().tap);
    }
    driver.attach(0, verbs_ ? verbs_->engine() : *host_, settings_.port.rate);

    std::vector<std::uint32_t> qps;
    for (const rnic::workload::Settings& workload : settings_.workloads) {
        const auto* stream = std::get_if<rnic::workload::StreamSettings>(&workload.kind);
        qps.push_back(stream != nullptr ? stream->qps : 0);
    }
    shares_ = {tenancy(), qps, first_share_interval};
}

void RnicDaemon::sample_shares(NodeDriver& driver) {
    Time taken;
    driver.call([&](Time now) {
        taken = now;
        for (std::size_t index = 0; index < settings_.workloads.size(); ++index) {
            shares_.add(index, *host_, index);
        }
    });
    shares_.end_sample(taken);
}

bool RnicDaemon::is_finished(NodeDriver& driver) const {
    bool finished = false;
    driver.call([&](Time /*now*/) { finished = host_->is_finished(); });
    return finished;
}

bool RnicDaemon::watch(NodeDriver& driver) {
    if (shares_.is_due(driver.now())) {
        sample_shares(driver);
    }
    if (driver.now() >= next_progress_) {
        Time taken;
        rnic::HostSnapshot snapshot;
        driver.call([&](Time now) {
            taken = now;
            snapshot = host_->snapshot(rnic::workload::Detail::totals);
        });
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
void RnicDaemon::give_back_memory(const rnic::workload::ServedResult& served) {
    constexpr std::uint64_t many_flows = 64;
    most_served_bytes_ = std::max(most_served_bytes_, served.memory_bytes);
    if (served.memory_bytes < most_served_bytes_ / 2 || served.flows >= flows_at_trim_ + many_flows) {
        malloc_trim(0);
        most_served_bytes_ = served.memory_bytes;
        flows_at_trim_ = served.flows;
    }
}

void RnicDaemon::adopt(const Daemon& next, dpdk::Runtime& runtime) {
    const Policy old = std::exchange(policy_, next.policy());
    runtime.lcore(0).call([&](Time now) { change_policy(*host_, now, old, policy_); });
}

bool RnicDaemon::is_idle() const {
    const bool may_hold_frames = settings_.rnic.may_stall() && host_->next_deadline() != Time::never();
    return settings_.workloads.empty() && !may_hold_frames;
}

void RnicDaemon::wind_down(NodeDriver& driver, Ending ending) {
    if (shares_.is_wanted()) {
        sample_shares(driver);
    }
    if (ending == Ending::finished) {
        return;
    }
    if (ending == Ending::duration) {
        timed_out_at_ = driver.now();
    }
    driver.call([&](Time now) { host_->stop(now); });
    Duration waited;
    do {
        driver.linger(last_frames_time);
        waited += last_frames_time;
    } while (!is_finished(driver) && waited < farewell_limit);
}

void RnicDaemon::collect(NodeResult& result) {
    rnic::HostSnapshot& snapshot = result.rnic_snapshot.emplace(host_->snapshot());
    for (std::size_t index = 0; index < snapshot.workloads.size(); ++index) {
        // A script that bounds its run must not take one that never connected for a success.
        rnic::workload::Result& workload = snapshot.workloads[index];
        if (timed_out_at_ > Time{} + settings_.workloads[index].start && workload.is_partial &&
            workload.ok() && !workload.first_post && workload.acknowledged_bytes == 0) {
            workload.errors.emplace_back("the peer had not answered when --duration ended the run");
        }
    }
    log_new_errors(snapshot);
}

void RnicDaemon::log_new_errors(const rnic::HostSnapshot& snapshot) {
    for (const std::string& error : progress_.new_errors(snapshot)) {
        log::error(error);
    }
    for (const rnic::workload::Result& result : snapshot.workloads) {
        fallbacks_.add(result);
    }
}

}  // namespace spindrift::apps
