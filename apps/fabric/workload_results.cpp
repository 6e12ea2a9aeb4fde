// Merges what the hosts report of a scenario's workloads.
#include <map>

#include "apps/fabric/workloads.hpp"

namespace spindrift::apps {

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
            const auto* stream = std::get_if<StreamKeys>(&workloads[parts[part]].kind);
            const auto operation = stream != nullptr ? static_cast<rnic::Operation>(stream->messages.op)
                                                     : rnic::Operation::write;
            const bool is_ring =
                std::holds_alternative<rnic::workload::RingSettings>(plan.hosts[source].settings[part].kind);
            for (MessageRow& row : reports[parts[part]].add(snapshots[source]->workloads[part])) {
                const std::uint32_t destination = indexes.at(row.message.to);
                row.source_host = plan.hosts[source].number;
                row.destination_host = plan.hosts[destination].number;
                row.ideal = ideal(source, destination, row.message.bytes, operation, is_ring);
            }
        }
    }
    std::ranges::for_each(reports, &WorkloadReport::finish);
    return reports;
}

}  // namespace spindrift::apps
