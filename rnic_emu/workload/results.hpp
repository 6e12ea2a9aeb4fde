// What workloads report.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "common/core/histogram.hpp"
#include "common/core/time.hpp"

namespace spindrift::rnic::workload {

/// Keeps the first few different ones: a thousand QPs that fail together have one cause.
inline void add_error(std::vector<std::string>& errors, const std::string& error) {
    constexpr std::size_t most = 8;
    if (errors.size() < most && std::ranges::find(errors, error) == errors.end()) {
        errors.push_back(error);
    }
}

struct Result {
    std::string name;
    /// What it was to send: its count, or all that it began within its duration.
    std::uint64_t messages = 0;
    std::uint64_t completed = 0;
    std::uint64_t failed = 0;
    /// The payload of the completed messages.
    std::uint64_t bytes = 0;
    /// That, and the acknowledged parts of the messages in progress.
    std::uint64_t acknowledged_bytes = 0;
    /// Wrong or missing at the receiver. Empty unless some are known of, or all `bytes` have been verified.
    std::optional<std::uint64_t> corrupt_bytes;
    /// It was stopped before its end.
    bool is_partial = false;

    std::optional<Time> first_post;
    Time last_completion;
    /// From each message's post to its completion, in ticks.
    Histogram completion_times;

    /// For a workload with a duration: what was acknowledged within it.
    struct Window {
        Duration length;
        std::uint64_t bytes = 0;
        std::uint64_t messages = 0;
    };
    std::optional<Window> window;

    std::vector<std::string> errors;

    bool ok() const { return failed == 0 && corrupt_bytes.value_or(0) == 0 && errors.empty(); }

    /// From the first post to the last completion. These three are empty if nothing completed.
    std::optional<Duration> completion_time() const;
    std::optional<double> goodput_gbps() const;
    std::optional<double> messages_per_second() const;
};

/// What an RNIC did for its peers' workloads.
struct ServedResult {
    std::uint64_t flows = 0;
    std::uint64_t failed_flows = 0;
    /// Of the flows that their senders have closed.
    std::uint64_t bytes = 0;
    /// Empty if no flow's data was compared here.
    std::optional<std::uint64_t> corrupt_bytes;
    std::vector<std::string> errors;
};

}  // namespace spindrift::rnic::workload
