// Measures the link time that a shaped port loses because its lcore comes too late.
#pragma once

#include "common/core/packet.hpp"
#include "common/net/shaper.hpp"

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
        if (!departed.empty()) {
            most_made_up_ = std::max(most_made_up_, now - start);
            for (const Packet packet : departed) {
                link_.send(start, packet.length());
            }
            busy_ += link_.free_at() - start;
        }
        due_ = departed.empty() ? std::max(next_departure, now) : next_departure;
    }

    /// For good, beyond the slack.
    Duration lost() const { return lost_; }
    /// With the most that it was behind and had to make up, which is what distorts a short run.
    Duration behind() const { return lost_ + most_made_up_; }
    /// The link time of all that it sent.
    Duration busy() const { return busy_; }

private:
    Shaper link_;
    Duration slack_;
    Time due_ = Time::never();
    Duration lost_;
    Duration most_made_up_;
    Duration busy_;
};

}  // namespace spindrift::dpdk
