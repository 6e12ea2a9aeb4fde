// Tells a lost tail from a late one. While a move has no answer, its source sends empty packets of the flow
// after the tail. They queue behind it, so one that arrives first shows that it will never come.
#pragma once

#include "common/wire/path_tag.hpp"
#include "common/wire/roce_path.hpp"
#include "switch/balance/rerouting.hpp"

namespace spindrift::switching::gemma {

class TailProbes {
public:
    struct Probe {
        Time due;
        FlowKey flow = 0;
        /// All that any switch hashes.
        wire::RoceAddressing addressing;
        wire::Qpn qpn = 0;
        PortId old_port = no_port;
        Priority priority = 0;
        std::uint8_t tier = 0;
        std::uint8_t phase = 0;
    };

    explicit TailProbes(const SchemeSetup& setup);

    /// For a tail whose path has been chosen.
    void follow(Time now, const Transit& tail, std::uint8_t tier, std::uint8_t phase);

    /// The next that is due, or null.
    const Probe* front() const { return waiting_.empty() ? nullptr : &waiting_.front(); }
    /// Its move has ended.
    void drop_front() { waiting_.drop_front(); }
    /// It goes by `new_port` if the old one no longer leads there, and is due again later.
    void send_front(Time now, const wire::PathTag& tag, PortId new_port);

    Time next_deadline() const { return waiting_.empty() ? Time::never() : waiting_.front().due; }

private:
    Context& context_;
    Router& router_;
    Duration interval_;
    /// In the order of their times.
    RingQueue<Probe> waiting_;
};

}  // namespace spindrift::switching::gemma
