// `[tenant.NAME]` and `[change.NAME]`, which mean the same to a daemon and to a scenario.
#pragma once

#include "apps/host/policy.hpp"
#include "apps/workload/plan.hpp"

namespace spindrift::apps {

void describe_policy(config::Section& root, rnic::Settings& settings,
                     std::vector<workload::PlannedChange>& changes);

/// Refuses names that lead nowhere, and warns of what the scheduler ignores. Throws `config::Error`.
void check_policy(const rnic::Settings& settings, std::span<const WorkloadKeys> workloads,
                  std::span<const workload::PlannedChange> changes, config::Document& document);

/// About how long the scheduler can keep a READ's responses waiting, if all these workloads meet at one port.
Duration longest_read_wait(const rnic::Settings& settings, Rate line_rate,
                           std::span<const WorkloadKeys> workloads, const WorkloadPlan& plan,
                           std::span<const workload::PlannedChange> changes);
void warn_of_read_wait(const rnic::Settings& settings, Duration wait, config::Document& document);

}  // namespace spindrift::apps
