#include "apps/fabric/run_report.hpp"

#include <fstream>
#include <set>

#include <fmt/core.h>
#include <isa-l/crc64.h>
#include <nlohmann/json.hpp>
#include <sys/resource.h>

#include "apps/cli/table.hpp"
#include "apps/results/drop_list.hpp"
#include "common/os/memory_limit.hpp"
#include "common/wire/crc32.hpp"

namespace spindrift::apps {
namespace {

struct Totals {
    rnic::Counters rnics;
    rnic::Drops rnic_drops;
    switching::Counters switches;
    switching::Drops switch_drops;
    std::uint64_t fault_drops = 0;

    explicit Totals(const Summary& summary) {
        for (const NodeResult& node : summary.nodes) {
            fault_drops += node.fault_drops();
            if (node.rnic_snapshot) {
                merge_counters(rnics, node.rnic_snapshot->counters);
                merge_counters(rnic_drops, node.rnic_snapshot->drops);
            } else {
                merge_counters(switches, node.switch_snapshot->counters);
                merge_counters(switch_drops, node.switch_snapshot->drops);
            }
        }
    }
};

std::string count_of(std::uint64_t count, std::string_view one, std::string_view many) {
    return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::uint64_t digest(std::uint64_t crc, std::string_view bytes) {
    // ISA-L's faster one takes PCLMUL for granted, which some virtual CPUs lack.
    return crc64_ecma_refl_base(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

/// The load balancers in use, and whatever else is not the plain choice.
std::string mechanisms(const Scenario& scenario) {
    std::string text = scenario.switches.load_balancer;
    std::set<std::string> passed_over{text};
    const auto add = [&](const std::optional<std::string>& name) {
        if (name && passed_over.insert(*name).second) {
            text += ", " + *name;
        }
    };
    std::ranges::for_each(scenario.class_options, add, &switching::Config::ClassOptions::load_balancer);
    passed_over = {rnic::recovery::kinds().default_name()};
    add(scenario.rnic.recovery);
    std::ranges::for_each(scenario.classes, add, &TrafficClass::recovery);
    passed_over = {rnic::entropy::kinds().default_name()};
    add(scenario.rnic.entropy);
    std::ranges::for_each(scenario.classes, add, &TrafficClass::entropy);
    add(scenario.switches.trim.enabled ? std::optional<std::string>{"trimming"} : std::nullopt);
    passed_over = {rnic::scheduler::kinds().default_name()};
    add(scenario.rnic.scheduler);
    return text;
}

}  // namespace

std::string overview(const FabricPlan& plan) {
    const Scenario& scenario = plan.scenario();
    const Topology& topology = plan.topology();
    const auto on = [](bool enabled) { return enabled ? "on" : "off"; };
    return fmt::format(
        "{} hosts, {}, {} links; {} clock, seed {}, {} payload; {}, PFC {}, ECN {}, congestion control {}, "
        "{}",
        topology.machine_count(), count_of(topology.switch_count(), "switch", "switches"),
        topology.links.size(), plan.clock() == Clock::live ? "live" : "virtual", scenario.seed,
        enum_names(scenario.payload)[static_cast<std::size_t>(scenario.payload)], mechanisms(scenario),
        on(scenario.switches.pfc.enabled), on(scenario.switches.ecn.enabled),
        scenario.rnic.congestion_control, count_of(scenario.faults.size(), "fault", "faults"));
}

std::string run_report(const Summary& summary) {
    const Totals totals{summary};
    std::string drops = totals.fault_drops > 0 ? fmt::format("fault {}", totals.fault_drops) : "";
    list_nonzero(totals.switch_drops, drops);
    list_nonzero(totals.rnic_drops, drops);

    std::string text = workload_table(summary.workloads) + tenant_table(summary.tenants);
    const auto out = std::back_inserter(text);
    fmt::format_to(out, "packets: {} data, {} resent; {} NAKs, {} timeouts, {} ICRC errors\n",
                   totals.rnics.data_packets, totals.rnics.retransmitted_packets, totals.rnics.naks_sent,
                   totals.rnics.timeouts, totals.rnics.icrc_errors);
    fmt::format_to(out, "ECN: {} marked, {} CNPs\n", totals.switches.ecn_marked, totals.rnics.cnps_sent);
    fmt::format_to(out,
                   "PFC: {} pause frames; peak ingress queue {} B, pause threshold {} B in an empty buffer\n",
                   totals.switches.pause_frames + totals.rnics.pause_frames,
                   totals.switches.peak_ingress_bytes, totals.switches.pause_threshold_bytes);
    if (const std::uint64_t trips = totals.switches.watchdog_trips + totals.rnics.watchdog_trips; trips > 0) {
        fmt::format_to(out, "the PFC watchdog ended {}\n",
                       count_of(trips, "storm or deadlock", "storms or deadlocks"));
    }
    if (totals.rnics.qp_errors > 0) {
        fmt::format_to(out, "{} failed\n", count_of(totals.rnics.qp_errors, "QP", "QPs"));
    }
    fmt::format_to(out, "dropped: {}\n", drops.empty() ? "nothing" : drops);
    text += warning_lines(summary);
    const char* verdict = summary.is_partial() ? "PARTIAL: stopped early" : "OK";
    fmt::format_to(out, "{} after {:.3f} ms{}\n", summary.ok() ? verdict : "FAILED",
                   summary.elapsed.seconds() * 1e3,
                   summary.ok() && !summary.warnings().empty() ? ", but slow: see above" : "");
    return text;
}

std::string fingerprint(const FabricPlan& plan, const std::string& effective_config,
                        std::optional<Duration> duration) {
    std::uint64_t crc = digest(0, fmt::format("{} {}\n{}", static_cast<int>(plan.clock()),
                                              duration.value_or(Duration{-1}).ticks, effective_config));
    std::vector<std::filesystem::path> files = plan.input_files();
    files.emplace_back("/proc/self/exe");
    std::string block(1U << 16, '\0');
    for (const std::filesystem::path& path : files) {
        for (std::ifstream file{path, std::ios::binary}; file;) {
            file.read(block.data(), static_cast<std::streamsize>(block.size()));
            // The program has tens of megabytes, which the packets' CRC sums far faster.
            const wire::CrcState sum = wire::crc32.update(
                wire::crc_start, reinterpret_cast<const std::byte*>(block.data()), file.gcount());
            crc = digest(crc, std::to_string(sum));
        }
    }
    return fmt::format("{:016x}", crc);
}

std::string timing_json(const Timing& timing, const Summary& summary) {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    const auto seconds_of = [](timeval time) {
        return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
    };
    const nlohmann::ordered_json json{
        {"startup_s", timing.startup_seconds},
        {"wall_s", timing.wall_seconds},
        {"cpu_s", seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime)},
        {"peak_memory_bytes", os::peak_memory()},
        {"behind_share", summary.clock == Clock::live ? nlohmann::ordered_json(timing.behind_share)
                                                      : nlohmann::ordered_json()},
        {"stopped_after_us", timing.stopped_after
                                 ? nlohmann::ordered_json(timing.stopped_after->microseconds())
                                 : nlohmann::ordered_json()},
        {"threads", timing.work.threads},
        {"windows", timing.work.windows},
        {"events", timing.work.events},
        {"busiest_thread_events", timing.work.busiest_events},
        {"fingerprint", timing.fingerprint}};
    return json.dump(2) + '\n';
}

}  // namespace spindrift::apps
