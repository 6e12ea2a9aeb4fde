#include "apps/fabric/series.hpp"

#include <numeric>

#include <fmt/format.h>

#include "apps/cli/table.hpp"

namespace spindrift::apps {
namespace {

/// A large fabric gets fewer samples, so that the file stays within some tens of megabytes.
std::size_t max_samples_for(const Topology& topology) {
    return std::clamp<std::size_t>(100'000 / topology.links.size(), 16, 500) * 2;
}

double gbps(std::uint64_t before, std::uint64_t after, Duration span) {
    return static_cast<double>(after - std::min(before, after)) * 8e-9 / span.seconds();
}

/// All, unless the fabric is so large that fewer samples no longer help. Then those that were paused longest,
/// had the longest queues, or sent the most.
std::vector<std::size_t> ports_to_write(std::span<const Series::Sample> samples) {
    constexpr std::size_t many = 16'384;
    constexpr std::size_t kept = 4096;
    std::vector<std::size_t> ports(samples.back().ports.size());
    std::iota(ports.begin(), ports.end(), 0);
    if (ports.size() > many) {
        std::vector<std::tuple<Duration, std::uint64_t, std::uint64_t>> ranks(ports.size());
        for (const Series::Sample& sample : samples) {
            for (const std::size_t i : ports) {
                const switching::PortProbe& port = sample.ports[i];
                ranks[i] = {port.paused, std::max(std::get<1>(ranks[i]), port.queued_bytes), port.tx_bytes};
            }
        }
        std::ranges::stable_sort(ports, std::greater{}, [&](std::size_t i) { return ranks[i]; });
        ports.resize(kept);
        std::ranges::sort(ports);
    }
    return ports;
}

ShareSeries shares_of(const FabricPlan& plan) {
    const Scenario& scenario = plan.scenario();
    return {Tenancy::of(scenario.rnic, scenario.workloads), plan.workloads().profiles,
            plan.first_series_interval()};
}

}  // namespace

std::string port_label(const FabricPlan& plan, CableEnd port) {
    return plan.topology().nodes[port.node].name + ':' + plan.port_name(port.node, port.port);
}

Series::Series(const FabricPlan& plan)
    : plan_(plan),
      interval_(plan.first_series_interval()),
      max_samples_(max_samples_for(plan.topology())),
      shares_(shares_of(plan)),
      flows_(plan) {}

void Series::sample(Fabric& fabric) {
    if (shares_.is_due(fabric.now())) {
        fabric.sample_shares(shares_);
    }
    flows_.sample(fabric);
    progress_ = fabric.progress();
    Sample taken{fabric.now()};
    for (const workload::Progress& workload : progress_) {
        taken.acknowledged_bytes.push_back(workload.acknowledged_bytes);
    }
    taken.ports.reserve(ports_.size());
    fabric.probe_ports([&](NodeId node, PortId port, const switching::PortProbe& probe) {
        taken.ports.push_back(probe);
        if (samples_.empty()) {
            ports_.push_back({node, port});
        }
    });
    samples_.push_back(std::move(taken));
    if (samples_.size() > max_samples_) {
        for (std::size_t index = 1; index * 2 < samples_.size(); ++index) {
            samples_[index] = std::move(samples_[index * 2]);
        }
        samples_.resize(max_samples_ / 2 + 1);
        interval_ = interval_ * 2;
    }
}

void Series::finish(Fabric& fabric) {
    flows_.finish();
    if (shares_.is_wanted()) {
        fabric.sample_shares(shares_);
    }
}

std::string Series::csv() const {
    const Topology& topology = plan_.topology();
    std::vector<std::string> subjects;
    subjects.reserve(ports_.size());
    for (const auto& [node, port] : ports_) {
        const bool leads_up = topology.link_at(node, port).a.node == node;
        const std::string_view kind = topology.is_host(node) ? "host" : (leads_up ? "uplink" : "downlink");
        subjects.push_back(fmt::format("{},{}", kind, port_label(plan_, {node, port})));
    }

    std::vector<std::size_t> last_active(plan_.scenario().workloads.size());
    for (std::size_t index = 1; index < samples_.size(); ++index) {
        for (std::size_t i = 0; i < last_active.size(); ++i) {
            const bool has_moved =
                samples_[index].acknowledged_bytes[i] != samples_[index - 1].acknowledged_bytes[i];
            last_active[i] = has_moved ? index : last_active[i];
        }
    }

    const std::vector<std::size_t> written = ports_to_write(samples_);
    std::string text = "time_us,kind,name,goodput_gbps,load_gbps,queue_bytes,paused_us\n";
    const auto out = std::back_inserter(text);
    for (std::size_t index = 1; index < samples_.size(); ++index) {
        const Sample& before = samples_[index - 1];
        const Sample& after = samples_[index];
        const Duration span = std::max(after.time - before.time, Duration{1});
        const std::string time = fmt::format("{:.3f}", (after.time - Time{}).microseconds());
        for (std::size_t i = 0; i < after.acknowledged_bytes.size(); ++i) {
            // Before its first bytes and after its last, a workload has no row.
            if (after.acknowledged_bytes[i] == 0 || index > last_active[i]) {
                continue;
            }
            fmt::format_to(out, "{},workload,{},{:.4f},,,\n", time,
                           csv_text(plan_.scenario().workloads[i].name),
                           gbps(before.acknowledged_bytes[i], after.acknowledged_bytes[i], span));
        }
        for (const std::size_t i : written) {
            const switching::PortProbe& was = before.ports[i];
            const switching::PortProbe& is = after.ports[i];
            const double paused = (is.paused - was.paused).microseconds();
            if (topology.is_host(ports_[i].node) && paused > 0) {
                fmt::format_to(out, "{},{},,,,{:.3f}\n", time, subjects[i], paused);
            } else if (is.tx_bytes != was.tx_bytes || is.queued_bytes > 0 || paused > 0) {
                fmt::format_to(out, "{},{},,{:.4f},{},{:.3f}\n", time, subjects[i],
                               gbps(was.tx_bytes, is.tx_bytes, span), is.queued_bytes, paused);
            }
        }
    }
    return text;
}

}  // namespace spindrift::apps
