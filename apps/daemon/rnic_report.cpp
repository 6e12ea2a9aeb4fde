#include "apps/daemon/rnic_report.hpp"

#include <fmt/core.h>

#include "apps/cli/table.hpp"
#include "apps/results/drop_list.hpp"

namespace spindrift::apps {
namespace {

using workload::Result;

bool is_stream(const workload::Settings& workload) {
    return workload.part->profile().lasting_qps > 0;
}

std::string stream_table(const workload::HostSettings& settings, std::span<const WorkloadReport> streams) {
    std::vector<Row> rows{
        {"workload", "op", "size", "QPs", "messages", "Gb/s", "Mmsg/s", "p50 us", "p99 us", "result"}};
    for (std::size_t index = 0; index < streams.size(); ++index) {
        const workload::Profile stream = settings.workloads[index].part->profile();
        const Result& result = streams[index].totals;
        const std::optional<Spread>& fct = streams[index].fct_us;
        rows.push_back({result.name, std::string{enum_names(stream.op)[static_cast<std::size_t>(stream.op)]},
                        std::to_string(stream.message_size.count), std::to_string(stream.qps),
                        completed_of_all(result), decimal(result.goodput_gbps(), 3),
                        decimal(result.messages_per_second(), 6, 1e-6), fct ? decimal(fct->p50, 1) : "-",
                        fct ? decimal(fct->p99, 1) : "-", verdict(result)});
    }
    return format_table(rows);
}

}  // namespace

std::vector<std::string> RnicProgress::lines(Time now, const workload::HostSettings& settings,
                                             const workload::HostSnapshot& snapshot) {
    const double interval = (now - last_time_).seconds();
    const auto gbps = [&](std::uint64_t bytes) { return static_cast<double>(bytes) * 8e-9 / interval; };
    last_.workloads.resize(snapshot.workloads.size());

    std::vector<std::string> lines;
    for (std::size_t index = 0; index < snapshot.workloads.size(); ++index) {
        const Result& result = snapshot.workloads[index];
        const workload::Settings& workload = settings.workloads[index];
        // One that is under way is partial.
        if (!result.is_partial || now < Time{} + workload.start) {
            continue;
        }
        if (!result.first_post) {
            lines.push_back(
                is_stream(workload)
                    ? fmt::format("{}: connecting to {}", result.name,
                                  to_string(workload.part->peers().front()))
                    : fmt::format("{}: connecting, or waiting for its first counted flow", result.name));
        } else {
            lines.push_back(fmt::format(
                "{}: {:.2f} Gb/s, {}{} messages done", result.name,
                gbps(result.acknowledged_bytes -
                     std::min(result.acknowledged_bytes, last_.workloads[index].acknowledged_bytes)),
                result.completed,
                workload.part->profile().is_counted ? fmt::format(" of {}", result.messages) : ""));
        }
    }
    const std::uint64_t received = snapshot.counters.received_bytes - last_.counters.received_bytes;
    if (lines.empty() && received > 0) {
        lines.push_back(fmt::format("receiving {:.2f} Gb/s", gbps(received)));
    }
    last_time_ = now;
    last_ = snapshot;
    return lines;
}

std::vector<std::string> RnicProgress::new_errors(const workload::HostSnapshot& snapshot) {
    std::vector<std::string> fresh;
    const auto add = [&](std::string_view source, const std::vector<std::string>& errors) {
        for (const std::string& error : errors) {
            if (const auto [line, is_new] = known_errors_.insert(fmt::format("{}: {}", source, error));
                is_new) {
                fresh.push_back(*line);
            }
        }
    };
    for (const Result& result : snapshot.workloads) {
        add(result.name, result.errors);
    }
    add("serving a peer", snapshot.served.errors);
    return fresh;
}

std::vector<WorkloadReport> workload_reports(const workload::HostSettings& settings,
                                             const workload::HostSnapshot& snapshot) {
    std::vector<WorkloadReport> reports(snapshot.workloads.size());
    for (std::size_t index = 0; index < reports.size(); ++index) {
        WorkloadReport& report = reports[index];
        report.kind = settings.workloads[index].kind;
        report.totals.name = snapshot.workloads[index].name;
        for (const wire::IpPrefix& own : settings.port.addresses) {
            report.own_addresses.push_back(own.address);
        }
        report.add(snapshot.workloads[index]);
        report.finish();
    }
    return reports;
}

std::string rnic_report(const workload::HostSettings& settings, const Tenancy& tenancy,
                        const NodeResult& result) {
    const workload::HostSnapshot& snapshot = *result.rnic_snapshot;
    const std::vector<WorkloadReport> workloads = workload_reports(settings, snapshot);
    std::string text = !workloads.empty() && std::ranges::all_of(settings.workloads, is_stream)
                           ? stream_table(settings, workloads)
                           : workload_table(workloads);
    text += workloads.empty() ? "" : tenant_table(tenant_reports(tenancy, workloads));
    if (const auto& served = snapshot.served;
        served.flows + served.refused_flows > 0 || snapshot.workloads.empty()) {
        text += fmt::format(
            "served: {} flows, {} failed{}; {} bytes, {}\n", served.flows, served.failed_flows,
            served.refused_flows > 0 ? fmt::format(", {} refused", served.refused_flows) : "", served.bytes,
            served.corrupt_bytes ? fmt::format("{} corrupt", *served.corrupt_bytes) : "none compared here");
    }
    const rnic::Counters& counters = snapshot.counters;
    text += fmt::format(
        "packets: {} sent, {} resent, {} received; {} NAKs received, {} timeouts, {} ICRC errors\n",
        counters.tx_packets, counters.retransmitted_packets, counters.rx_packets, counters.naks_received,
        counters.timeouts, counters.icrc_errors);
    return text + list_drops(snapshot.drops, result.ports);
}

}  // namespace spindrift::apps
