// All that the program of a rank can do: send, receive, compute and wait. Collectives, traces and training
// jobs are coroutines over it, so their graphs unfold as they run. runner.hpp runs one on a host, and
// rehearsal.hpp runs all of them beforehand, in no time.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "apps/graph/future.hpp"
#include "apps/traffic/rank_record.hpp"
#include "common/core/units.hpp"

namespace spindrift::apps::graph {

using workload::Activity;
using RankId = std::uint32_t;
using Tag = std::uint32_t;

inline constexpr RankId any_rank = UINT32_MAX;
inline constexpr Bytes max_message_size{std::uint64_t{1} << 40};

/// One row of flows.csv. It may be sent in pieces, and each piece takes a receive.
struct Message {
    /// A QP that only this message uses.
    static constexpr std::uint32_t own_lane = UINT32_MAX;

    RankId to = 0;
    /// Without one it is a plain WRITE, of which its receiver learns nothing.
    std::optional<Tag> tag;
    std::uint64_t bytes = 0;
    /// Which of the lasting QPs to that rank it takes. Each keeps its messages in order.
    std::uint32_t lane = 0;
    /// Its first hop, over NVLink, to the GPU whose NIC sends it. That has no row.
    bool is_handed_over = false;

    // For `Rank::send`.
    std::optional<std::uint64_t> sent;
    std::uint32_t row = 0;
};

class Rank : public Scheduler {
public:
    RankId id() const { return id_; }
    virtual Time time() const = 0;

    /// Sends its next bytes. The future is complete when they are acknowledged.
    virtual Future send_piece(Message& message, std::uint64_t bytes) = 0;
    Future send(Message message) { return send_piece(message, message.bytes); }
    void send_to_self(Tag tag) { on_arrival(id_, tag); }
    /// How many pieces this many bytes make.
    virtual std::uint64_t pieces(std::uint64_t bytes, Bytes chunk) const = 0;

    /// Matches as MPI does: by source and tag, in order, whether the message comes earlier or later. `what`
    /// names the node that waits, and lasts as long as the plan.
    Future receive(RankId from, std::optional<Tag> tag, std::string_view what);

    /// A dependency on another rank, with no message and in no time.
    virtual void signal(RankId to, Tag tag) = 0;
    Future await_signal(Tag tag, std::string_view what) { return receive(signaller, tag, what); }

    virtual Future sleep_until(Time end) = 0;

    /// For the results.
    virtual void record(const workload::Span& /*span*/) {}
    virtual void mark(std::uint32_t /*number*/) {}

    struct Wait {
        /// Empty for a signal.
        std::optional<RankId> from;
        /// Such as `rank 3 waits at "l4" for a message from rank 1`.
        std::string sentence;
    };

    /// The oldest of its receives that is not matched.
    std::optional<Wait> oldest_wait() const;

protected:
    static constexpr RankId signaller = any_rank - 1;

    explicit Rank(RankId id) : id_(id) {}

    void on_arrival(RankId from, Tag tag);

private:
    using Key = std::pair<RankId, std::optional<Tag>>;

    struct Receive {
        std::uint64_t number;
        std::string_view what;
        Future matched;
    };

    RankId id_;
    /// Receives and arrivals are numbered in their order.
    std::uint64_t count_ = 0;
    std::multimap<Key, Receive> receives_;
    std::multimap<Key, std::uint64_t> unexpected_;
};

/// Waits for `work`, and records that as a span.
Future spend(Rank& rank, Activity activity, std::string_view name, Future work);

inline Future compute(Rank& rank, std::string_view name, Duration length) {
    return spend(rank, Activity::compute, name, rank.sleep_until(rank.time() + length));
}

}  // namespace spindrift::apps::graph
