// Merges what the hosts report of a scenario's workloads.
#include <map>
#include <utility>

#include "apps/fabric/workloads.hpp"

namespace spindrift::apps {
namespace {

using rnic::workload::Arrivals;
using rnic::workload::BroadcastSettings;

/// One host's part in a workload, and what is needed to judge it.
struct Part {
    std::uint32_t source;
    std::uint32_t index;
    const WorkloadPlan& plan;
    std::span<const rnic::HostSnapshot* const> snapshots;
    const std::map<wire::IpAddress, std::uint32_t>& indexes;

    /// Ends each message when its last receiver has it. An attached receiver does not say when that was, and
    /// one that died never had it, so with either the root's view stands.
    rnic::workload::Result as_received(const BroadcastSettings& broadcast) const {
        rnic::workload::Result result = snapshots[source]->workloads[index];
        std::vector<Time> latest;
        std::optional<Time> last;
        for (const wire::IpAddress& receiver : broadcast.to) {
            const rnic::HostSnapshot* snapshot = snapshots[indexes.at(receiver)];
            if (snapshot == nullptr) {
                return result;
            }
            std::size_t known = 0;
            for (const Arrivals& arrivals : snapshot->served.broadcasts) {
                if (arrivals.root == plan.hosts[source].address && arrivals.workload == index &&
                    !arrivals.times.empty()) {
                    latest.resize(std::max(latest.size(), arrivals.times.size()));
                    std::transform(arrivals.times.begin(), arrivals.times.end(), latest.begin(),
                                   latest.begin(), [](Time one, Time other) { return std::max(one, other); });
                    last = std::max(last.value_or(Time{}), arrivals.last);
                    known = arrivals.times.size();
                }
            }
            if (std::cmp_less(known, std::ranges::count_if(result.records,
                                                           &rnic::workload::MessageRecord::is_completed))) {
                return result;
            }
        }
        if (!last || result.completed == 0) {
            return result;
        }
        for (std::size_t message = 0; message < std::min(latest.size(), result.records.size()); ++message) {
            if (rnic::workload::MessageRecord& record = result.records[message]; record.is_completed()) {
                record.completion_time = latest[message] - record.posted;
            }
        }
        result.last_completion = *last;
        result.completion_times = {};
        return result;
    }

    void add_broadcast(const BroadcastSettings& broadcast, const IdealTimeOf& ideal,
                       WorkloadReport& report) const {
        std::uint32_t farthest = indexes.at(broadcast.to.front());
        Duration longest;
        for (const wire::IpAddress& receiver : broadcast.to) {
            const std::uint32_t host = indexes.at(receiver);
            const Duration time = ideal(source, host, broadcast.size.count,
                                        static_cast<rnic::Operation>(broadcast.op), true, true);
            if (time > longest) {
                longest = time;
                farthest = host;
            }
        }
        for (MessageRow& row : report.add(as_received(broadcast))) {
            row.source_host = plan.hosts[source].number;
            row.destination_host = plan.hosts[farthest].number;
            row.ideal = longest;
        }
    }
};

/// A flow that is meant never to end can need more time than a `Duration` holds.
bool takes_years(const IdealTimeOf& ideal, std::uint32_t source, std::uint32_t destination,
                 std::uint64_t bytes) {
    constexpr double year = 365 * 86400.0;
    if (bytes <= rnic::max_message_length) {
        return false;
    }
    const Duration longest =
        ideal(source, destination, rnic::max_message_length, rnic::Operation::write, false, false);
    return longest.seconds() * static_cast<double>(bytes) / rnic::max_message_length > year;
}

}  // namespace

void add_progress(const WorkloadPlan::Host& planned, const rnic::Host& host,
                  std::span<rnic::workload::Progress> totals) {
    for (std::size_t part = 0; part < planned.workloads.size(); ++part) {
        const rnic::workload::Progress progress = host.progress(part);
        rnic::workload::Progress& total = totals[planned.workloads[part]];
        total.done += progress.done;
        total.planned += progress.planned;
        total.acknowledged_bytes += progress.acknowledged_bytes;
    }
}

std::vector<WorkloadReport> merge_results(std::span<const ScenarioWorkload> workloads,
                                          const WorkloadPlan& plan,
                                          std::span<const rnic::HostSnapshot* const> snapshots,
                                          const IdealTimeOf& ideal) {
    std::vector<WorkloadReport> reports;
    for (const ScenarioWorkload& workload : workloads) {
        reports.push_back(
            {.kind = std::string{std::visit([](const auto& keys) { return keys.kind; }, workload.kind)},
             .totals = {.name = workload.name}});
    }
    std::map<wire::IpAddress, std::uint32_t> indexes;
    for (const WorkloadPlan::Host& host : plan.hosts) {
        indexes.emplace(host.address, indexes.size());
    }
    for (std::uint32_t source = 0; source < plan.hosts.size(); ++source) {
        const std::vector<std::uint32_t>& parts = plan.hosts[source].workloads;
        for (std::size_t part = 0; part < parts.size(); ++part) {
            if (const auto* broadcast =
                    std::get_if<BroadcastSettings>(&plan.hosts[source].settings[part].kind)) {
                Part{source, static_cast<std::uint32_t>(part), plan, snapshots, indexes}.add_broadcast(
                    *broadcast, ideal, reports[parts[part]]);
                continue;
            }
            const auto* stream = std::get_if<StreamKeys>(&workloads[parts[part]].kind);
            const auto operation = stream != nullptr ? static_cast<rnic::Operation>(stream->messages.op)
                                                     : rnic::Operation::write;
            const bool is_ring =
                std::holds_alternative<rnic::workload::RingSettings>(plan.hosts[source].settings[part].kind);
            for (MessageRow& row : reports[parts[part]].add(snapshots[source]->workloads[part])) {
                const std::uint32_t destination = indexes.at(row.message.to);
                row.source_host = plan.hosts[source].number;
                row.destination_host = plan.hosts[destination].number;
                if (!takes_years(ideal, source, destination, row.message.bytes)) {
                    row.ideal = ideal(source, destination, row.message.bytes, operation, is_ring, false);
                }
            }
        }
    }
    std::ranges::for_each(reports, &WorkloadReport::finish);
    return reports;
}

}  // namespace spindrift::apps
