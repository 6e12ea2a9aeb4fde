// What a run left in its folder, and the means over a combination's seeds.
#pragma once

#include <array>
#include <optional>

#include <nlohmann/json_fwd.hpp>

#include "apps/batch/runs.hpp"

namespace spindrift::apps::batch {

struct Measure {
    /// In compare.csv.
    std::string_view column;
    /// A JSON pointer into a workload's results, or else into the whole summary. An object counts as its sum.
    std::string_view pointer;
    /// In the table, which shows only those that have one.
    std::string_view heading;
};

inline constexpr auto measures = std::to_array<Measure>({
    {"messages", "/messages"},
    {"completed", "/completed"},
    {"failed", "/failed"},
    {"bytes", "/bytes"},
    {"corrupt_bytes", "/corrupt_bytes"},
    {"completion_us", "/completion_us", "completion (us)"},
    {"goodput_gbps", "/goodput_gbps", "goodput (Gb/s)"},
    {"messages_per_s", "/messages_per_s"},
    {"fct_mean_us", "/fct_us/mean"},
    {"fct_p50_us", "/fct_us/p50"},
    {"fct_p95_us", "/fct_us/p95"},
    {"fct_p99_us", "/fct_us/p99"},
    {"fct_p999_us", "/fct_us/p999"},
    {"fct_max_us", "/fct_us/max"},
    {"slowdown_mean", "/slowdown/mean", "mean slowdown"},
    {"slowdown_p50", "/slowdown/p50"},
    {"slowdown_p95", "/slowdown/p95"},
    {"slowdown_p99", "/slowdown/p99", "p99 slowdown"},
    {"slowdown_p999", "/slowdown/p999"},
    {"slowdown_max", "/slowdown/max"},
    {"run_retransmitted_packets", "/rnic/retransmitted_packets"},
    {"run_naks_sent", "/rnic/naks_sent"},
    {"run_timeouts", "/rnic/timeouts"},
    {"run_cnps_sent", "/rnic/cnps_sent"},
    {"run_ecn_marked_packets", "/switch/ecn_marked"},
    {"run_pause_frames", "/switch/pause_frames"},
    {"run_dropped_packets", "/switch/drops"},
    {"run_data_packets", "/rnic/data_packets"},
    {"run_recovery_state_bytes", "/rnic/recovery_state_bytes"},
    {"run_recovery_pool_exhausted", "/rnic/recovery_pool_exhausted"},
    {"run_pcie_misses", "/rnic/pcie_misses"},
    {"run_switch_paused_ns", "/switch/paused_ns"},
    {"run_rnic_paused_ns", "/rnic/paused_ns"},
    {"run_reroutes", "/switch/reroutes"},
    {"run_hold_timeouts", "/switch/hold_timeouts"},
    {"timed_out_us", "/timed_out_us"},
    {"run_stalled_us", "/stalled_us"},
});

/// The others follow the `folder` column, so that no column ever changes its place.
inline constexpr std::size_t measures_before_folder = 27;
static_assert(measures[measures_before_folder - 1].column == "run_dropped_packets");

struct WorkloadResult {
    std::string name;
    std::array<std::optional<double>, measures.size()> values;
};

struct Result {
    /// `stale` results are of another config, input or build, and are not read.
    enum class Status : std::uint8_t { ok, failed, partial, crashed, stale, missing };

    Status status = Status::missing;
    std::vector<WorkloadResult> workloads;
    bool has_stalled = false;
    bool is_mostly_timeouts = false;

    /// A failure is a result too: the same run would fail again.
    bool is_finished() const { return status == Status::ok || status == Status::failed; }
};

std::string_view to_string(Result::Status status);

/// As in "2 stalled, 1 mostly timeouts", or empty. Runs that failed do not count.
std::string slowness_of(std::span<const Result> results);

/// Without its `nodes`. Not an object if the file is absent or damaged.
nlohmann::ordered_json read_summary(const Run& run);

Result read_result(const Run& run);

/// Every seed of a combination has the same workloads, in the same order, unless it has none.
const std::vector<WorkloadResult>& workloads_of(std::span<const Result> seeds);

struct OverSeeds {
    std::size_t count = 0;
    double mean = 0;
    double low = 0;
    double high = 0;
};

/// Empty if there are no values.
std::optional<OverSeeds> over_seeds(std::span<const double> values);

/// One measure of one workload, over the seeds that succeeded. Empty if none of them has it.
std::optional<OverSeeds> over_seeds(std::span<const Result> seeds, std::size_t workload, std::size_t measure);

}  // namespace spindrift::apps::batch
