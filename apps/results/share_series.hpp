// shares.csv: the goodput and share of each tenant and of each stream's QPs over time, in bounded memory.
#pragma once

#include "apps/results/tenant_report.hpp"

namespace spindrift::apps::workload {
class Host;
struct Profile;
}  // namespace spindrift::apps::workload

namespace spindrift::apps {

/// Samples are running totals, so that when there are too many, every other one can simply be left out.
class ShareSeries {
public:
    /// Further QPs count for their tenants, but have no rows.
    static constexpr std::size_t max_qps = 16384;

    struct Sample {
        Time time;
        /// Acknowledged: by tenant, and then by QP.
        std::vector<std::uint64_t> bytes;
    };

    ShareSeries() = default;
    ShareSeries(Tenancy tenancy, std::span<const workload::Profile> workloads, Duration interval);

    /// False for a run without tenants, which is never sampled.
    bool is_wanted() const { return !tenancy_.members.empty(); }
    bool is_due(Time now) const { return is_wanted() && now >= next_due_; }

    /// Adds a host's part in a workload to the sample that is being taken. Call it on the host's thread.
    /// `first_qp` counts the workload's QPs on other shards before it.
    void add(std::size_t workload, const workload::Host& host, std::size_t part, std::size_t first_qp = 0);
    void end_sample(Time now);

    const Tenancy& tenancy() const { return tenancy_; }
    const std::vector<Sample>& samples() const { return samples_; }

    std::string csv() const;

private:
    Tenancy tenancy_;
    /// Where each workload's QPs begin in a sample, and where the last one's end.
    std::vector<std::size_t> first_qp_;
    Duration interval_;
    Time next_due_;
    std::size_t max_samples_ = 0;
    std::vector<std::uint64_t> taking_;
    std::vector<Sample> samples_;
};

}  // namespace spindrift::apps
