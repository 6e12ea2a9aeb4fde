// Merges what the hosts report of a scenario's workloads.
#include <map>

#include "apps/workload/plan.hpp"

namespace spindrift::apps {

namespace {

using workload::Arrivals;
using workload::Result;

struct Run {
    const WorkloadPlan& plan;
    std::span<const workload::HostResults* const> results;
    const IdealTimeOf& ideal;
    std::map<wire::IpAddress, std::uint32_t> indexes;
};

class PartJudge final : public workload::Judge {
public:
    PartJudge(const Run& run, std::uint32_t source, std::uint32_t part, WorkloadReport& report)
        : run_(run),
          source_(source),
          part_(part),
          profile_(run.plan.hosts[source].settings[part].part->profile()),
          report_(report) {}

    const Result& result() const override { return run_.results[source_]->workloads[part_]; }

    const Arrivals* arrivals_at(const wire::IpAddress& receiver) const override {
        const workload::HostResults* host = run_.results[run_.indexes.at(receiver)];
        const Arrivals* found = nullptr;
        for (const Arrivals& each :
             host != nullptr ? std::span{host->served.arrivals} : std::span<const Arrivals>{}) {
            if (each.root == run_.plan.hosts[source_].address && each.workload == part_ &&
                !each.times.empty()) {
                found = &each;
            }
        }
        return found;
    }

    Duration ideal(const wire::IpAddress& peer, std::uint64_t bytes, bool is_one_way) const override {
        return on_idle_fabric(peer, bytes, profile_.has_immediate, is_one_way);
    }

    void add(const Result& result, std::optional<std::pair<wire::IpAddress, Duration>> farthest) override {
        for (MessageRow& row : report_.add(result)) {
            row.source_host = run_.plan.hosts[source_].number;
            row.destination_host =
                run_.plan.hosts[run_.indexes.at(farthest ? farthest->first : row.message.to)].number;
            if (farthest) {
                row.ideal = farthest->second;
            } else if (!takes_years(row.message)) {
                row.ideal = ideal_of(row.message);
            }
        }
    }

private:
    Duration on_idle_fabric(const wire::IpAddress& peer, std::uint64_t bytes, bool has_immediate,
                            bool is_one_way) const {
        return run_.ideal(source_, run_.indexes.at(peer), bytes, static_cast<rnic::Operation>(profile_.op),
                          has_immediate, is_one_way);
    }

    /// Messages that share a NIC need not all wait for the last, so a turn never makes it better than real.
    Duration ideal_of(const workload::MessageRecord& message) const {
        const Duration alone = message.is_over_nvlink
                                   ? run_.plan.nvlink.idle_time(message.bytes)
                                   : on_idle_fabric(message.to, message.bytes,
                                                    profile_.has_immediate && !message.is_plain, false);
        const Duration in_turn = alone + message.turn;
        return message.is_completed() ? std::max(alone, std::min(in_turn, message.completion_time)) : in_turn;
    }

    /// A flow that is meant never to end can need more time than a `Duration` holds.
    bool takes_years(const workload::MessageRecord& flow) const {
        constexpr double year = 365 * 86400.0;
        constexpr std::uint64_t longest = rnic::max_message_length;
        return flow.bytes > longest &&
               ideal(flow.to, longest, false).seconds() * static_cast<double>(flow.bytes) / longest > year;
    }

    const Run& run_;
    std::uint32_t source_;
    std::uint32_t part_;
    workload::Profile profile_;
    WorkloadReport& report_;
};

/// A run's memory is at its peak here, and a vector that doubles would hold its rows up to three times.
void reserve_rows(const Run& run, std::span<WorkloadReport> reports) {
    std::vector<std::size_t> counts(reports.size());
    for (std::size_t source = 0; source < run.plan.hosts.size(); ++source) {
        const std::vector<std::uint32_t>& parts = run.plan.hosts[source].workloads;
        for (std::size_t part = 0; part < parts.size(); ++part) {
            counts[parts[part]] += run.results[source]->workloads[part].records.size();
        }
    }
    for (std::size_t index = 0; index < reports.size(); ++index) {
        reports[index].rows.reserve(counts[index]);
    }
}

}  // namespace

std::vector<WorkloadReport> merge_results(std::span<const WorkloadKeys> workloads, const WorkloadPlan& plan,
                                          std::span<const workload::HostResults* const> results,
                                          const IdealTimeOf& ideal) {
    std::vector<WorkloadReport> reports;
    for (const WorkloadKeys& keys : workloads) {
        reports.push_back({.kind = keys.kind, .totals = {.name = keys.name}});
    }
    Run run{plan, results, ideal};
    for (const WorkloadPlan::Host& host : plan.hosts) {
        run.indexes.emplace(host.address, run.indexes.size());
    }
    reserve_rows(run, reports);
    for (std::uint32_t source = 0; source < plan.hosts.size(); ++source) {
        const WorkloadPlan::Host& host = plan.hosts[source];
        for (std::uint32_t part = 0; part < host.settings.size(); ++part) {
            PartJudge judge{run, source, part, reports[host.workloads[part]]};
            host.settings[part].part->report(judge);
        }
    }
    std::ranges::for_each(reports, &WorkloadReport::finish);
    for (const auto& [index, conclude] : plan.conclusions) {
        conclude(reports[index]);
    }
    return reports;
}

}  // namespace spindrift::apps
