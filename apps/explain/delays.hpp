// Where a message's time went: along its requester's timeline to the packet that decided its end, with that
// packet to the responder, and back with the answer. docs/guides/explain.md has the rules.
#pragma once

#include "apps/explain/trace.hpp"

namespace spindrift::apps::explain {

enum class Cause : std::uint8_t { queued, paused, rate_limited, waiting_for_nic, recovery, longer_path };

inline constexpr auto cause_names = std::to_array<std::string_view>(
    {"queued", "paused", "rate_limited", "waiting_for_nic", "recovery", "longer_path"});

/// In the order of their causes.
enum class Reason : std::uint8_t {
    queue,
    pause,
    paced,
    congestion_window,
    window,
    other_traffic,
    own_traffic,
    scheduler,
    unposted,
    receive_buffer,
    nvlink,
    resending,
    recovering,
    faulty_link,
    longer_path,
};

struct Delay {
    Reason reason;
    /// Where it waited.
    CableEnd port;
    /// For a pause, the port that started it. Otherwise the same.
    CableEnd root = port;
    /// It held up the ACK, and not the data.
    bool is_of_ack = false;

    Cause cause() const;
    auto operator<=>(const Delay&) const = default;
};

/// In microseconds.
using Delays = std::map<Delay, double>;

using DelayVisit = std::function<void(Time begin, Time end, const Delay& delay)>;

/// A part of a flow's time, and the QP that it was up to then.
struct Stage {
    const Trace* trace = nullptr;
    Time begin;
    Time end;
    /// The packet that it goes back from. Without one, all its time is at the sender.
    const Journey* packet = nullptr;
    bool has_completed = true;
};

/// The one stage of a message on a single QP.
Stage stage_of(const Trace& trace, Time end, bool has_completed = true);

/// For each stretch in which the message was held up.
void visit_delays(const Stage& stage, const PauseLog& pauses, const DelayVisit& visit);

/// Makes them add up to `excess_us`. The ideal time has some waits already: at a slower link, and for a job's
/// message its turn. And a path can be slower than the ideal's.
void fit_to(Delays& delays, double excess_us, bool is_of_job, CableEnd source);

}  // namespace spindrift::apps::explain
