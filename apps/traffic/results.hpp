// What workloads report.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "apps/traffic/rank_record.hpp"
#include "common/core/histogram.hpp"
#include "common/core/time.hpp"
#include "common/wire/address.hpp"

namespace spindrift::apps::workload {

/// Keeps the first few different ones: a thousand QPs that fail together have one cause.
inline void add_error(std::vector<std::string>& errors, const std::string& error) {
    constexpr std::size_t most = 8;
    if (errors.size() < most && std::ranges::find(errors, error) == errors.end()) {
        errors.push_back(error);
    }
}

enum class Outcome : std::uint8_t {
    ok,
    corrupt,     ///< It completed, but its receiver found wrong or missing bytes.
    failed,      ///< Its QP failed, or could not be connected.
    stuck,       ///< It could make no progress, or waited for a message that never came.
    unfinished,  ///< The run ended first, or its stop time came.
};

/// One row of flows.csv.
struct MessageRecord {
    wire::IpAddress to{};
    Time posted = Time::never();
    /// Only if it completed.
    Duration completion_time;
    std::uint64_t bytes = 0;
    Outcome outcome = Outcome::unfinished;
    bool is_over_nvlink = false;
    /// It carries no immediate, although other messages of its workload do.
    bool is_plain = false;
    /// What its rank had to send beside it or before it would take this long at line rate.
    Duration turn;

    bool is_completed() const { return outcome <= Outcome::corrupt; }
};

/// A stream has no bound of its own, so only its first messages are recorded.
inline constexpr std::size_t max_stream_records = 100'000;

/// Whether a result comes with its records, which take time to copy.
enum class Detail : std::uint8_t { totals, messages };

struct Progress {
    /// The messages that have ended, with or without success.
    std::uint64_t done = 0;
    /// 0 for a stream that only its duration ends.
    std::uint64_t planned = 0;
    /// Parts of messages and the warm-up included. It falls when a half-sent message fails.
    std::uint64_t acknowledged_bytes = 0;
    /// What that will come to, as far as bytes decide when it ends. Otherwise a duration does, at this time.
    double planned_bytes = 0;
    Time planned_end;
    /// It can go on by itself.
    bool is_active = false;
    /// Only another host can make it go on. `heard` counts what has come from them.
    bool is_waiting = false;
    std::uint64_t heard = 0;

    void add(const Progress& other) {
        done += other.done;
        planned += other.planned;
        acknowledged_bytes += other.acknowledged_bytes;
        planned_bytes += other.planned_bytes;
        planned_end = std::max(planned_end, other.planned_end);
        is_active |= other.is_active;
        is_waiting |= other.is_waiting;
        heard += other.heard;
    }
};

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
    /// What NVLink has carried for it.
    std::uint64_t nvlink_bytes = 0;
    /// Wrong or missing at the receiver. Empty unless some are known of, or all `bytes` have been verified.
    std::optional<std::uint64_t> corrupt_bytes;
    /// It was stopped before its end.
    bool is_partial = false;

    std::optional<Time> first_post;
    Time last_completion;
    /// A stream's times from post to completion, in ticks. Other workloads record every message instead.
    Histogram completion_times;
    std::vector<MessageRecord> records;
    /// With the records, of a workload that runs as a graph.
    std::optional<RankRecord> rank;
    /// The messages that were posted after their time, because their QP was still connecting.
    std::uint64_t late = 0;

    /// The most time that one of its QPs spent waiting out timeouts.
    Duration timed_out;
    /// The sum over all of them, in seconds.
    double all_timed_out = 0;

    /// For a workload with a duration: what was acknowledged within it.
    struct Window {
        Duration length;
        std::uint64_t bytes = 0;
        std::uint64_t messages = 0;
    };
    std::optional<Window> window;

    std::vector<std::string> errors;
    /// Why a broadcast went on by unicast, if it did.
    std::optional<std::string> fallback;

    bool ok() const { return failed == 0 && corrupt_bytes.value_or(0) == 0 && errors.empty(); }

    /// From the first post to the last completion, where compute counts as both. These three are empty if
    /// nothing completed.
    std::optional<Duration> completion_time() const;
    std::optional<double> goodput_gbps() const;
    std::optional<double> messages_per_second() const;
};

/// When the messages of a workload with many receivers had arrived at one of them.
struct Arrivals {
    wire::IpAddress root{};
    /// The workload's index in the root's settings.
    std::uint32_t workload = 0;
    /// Of the messages that the root has records of.
    std::vector<Time> times;
    Time last;
};

/// What an RNIC did for its peers' workloads.
struct ServedResult {
    std::uint64_t flows = 0;
    std::uint64_t failed_flows = 0;
    /// For `rnic.serve` or `rnic.serve_memory`.
    std::uint64_t refused_flows = 0;
    /// What is taken of the latter now.
    std::uint64_t memory_bytes = 0;
    /// Of the flows that their senders have closed.
    std::uint64_t bytes = 0;
    /// Empty if no flow's data was compared here.
    std::optional<std::uint64_t> corrupt_bytes;
    std::vector<std::string> errors;
    /// Only where `HostSettings::records_arrivals`, and with `Detail::messages`.
    std::vector<Arrivals> arrivals;

    void merge(const ServedResult& other);
};

struct HostResults {
    /// In the order of its settings.
    std::vector<Result> workloads;
    ServedResult served;
};

}  // namespace spindrift::apps::workload
