// `[tenant.NAME]` and `[change.NAME]`, which mean the same to a daemon and to a scenario.
#pragma once

#include "apps/daemon/workload_keys.hpp"
#include "rnic_emu/policy.hpp"

namespace spindrift::apps {

void describe_policy(config::Section& root, rnic::Settings& settings,
                     std::vector<rnic::PlannedChange>& changes);

/// Refuses names that lead nowhere, and warns of what the scheduler ignores. Throws `config::Error`.
void check_policy(const rnic::Settings& settings, std::span<const WorkloadKeys> workloads,
                  std::span<const rnic::PlannedChange> changes, config::Document& document);

/// A workload's demand on a scheduler.
struct Claim {
    const WorkloadKeys* keys = nullptr;
    /// Null unless it is a stream.
    const rnic::workload::StreamSettings* stream = nullptr;
    /// For any other: the most QPs that it has at one host.
    std::size_t flows = 1;
};

/// About how long the scheduler can keep a READ's responses waiting, if all these workloads meet at one port.
Duration longest_read_wait(const rnic::Settings& settings, Rate line_rate, std::span<const Claim> claims,
                           std::span<const rnic::PlannedChange> changes);
void warn_of_read_wait(const rnic::Settings& settings, Duration wait, config::Document& document);

}  // namespace spindrift::apps
