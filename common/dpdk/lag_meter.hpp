// Measures the link time that a shaped port loses because its lcore comes too late.
#pragma once

#include "common/core/packet.hpp"
#include "common/core/shaper.hpp"

namespace spindrift::dpdk {

/// Follows a link that is never late, and that sends each frame as soon as the engine has one due.
class LagMeter {
public:
    /// The port makes up for `slack` by itself.
    LagMeter(Rate rate, Duration slack) : link_(rate, {}), slack_(slack) {}

    void set_rate(std::optional<Rate> rate) { link_.set_rate(rate); }

    /// Follows each call of `Engine::transmit`, with what it gave and the port's next departure after it.
    void note(Time now, std::span<const Packet> departed, Time next_departure) {
        Time start = std::max(std::min(due_, now), link_.free_at());
        if (!departed.empty() && now > start + slack_) {
            const Duration late = now - start - slack_;
            lost_ += late;
            start += late;
        }
        for (const Packet packet : departed) {
            link_.send(start, packet.length());
        }
        due_ = departed.empty() ? std::max(next_departure, now) : next_departure;
    }

    Duration lost() const { return lost_; }

private:
    Shaper link_;
    Duration slack_;
    Time due_ = Time::never();
    Duration lost_;
};

}  // namespace spindrift::dpdk
