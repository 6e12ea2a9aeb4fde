// What the schemes that move whole flows have in common: which packets are a flow's, and how timers scale.
#pragma once

#include "switch/balance/ecmp.hpp"
#include "switch/balance/flow_table.hpp"
#include "switch/balance/spraying.hpp"

namespace spindrift::switching {

/// Published timers are for 100 Gb/s and a round trip of at most 10 us. This stretches one to the switch's
/// fabric.
inline Duration scaled_timer(const Settings& settings, Duration published) {
    std::uint64_t fastest = 0;
    for (const PortSettings& port : settings.ports) {
        fastest = std::max(fastest, port.line_rate().value_or(gbps(100)).bits_per_second);
    }
    const double factor = std::max({1.0, 100e9 / static_cast<double>(std::max<std::uint64_t>(fastest, 1)),
                                    settings.fabric.round_trip_or_default().seconds() / 10e-6});
    return {static_cast<std::int64_t>(static_cast<double>(published.ticks) * std::min(factor, 1e5))};
}

/// Requests and responses with data are a flow's own. An ACK joins the flow only if that has responses, which
/// it must not overtake; any other keeps to its ECMP path.
class FlowMembership {
public:
    enum class Role : std::uint8_t { outsider, data, ack };

    [[gnu::always_inline]] Role role_of(const wire::Frame& frame) {
        if (is_rc_request(frame)) [[likely]] {
            return Role::data;
        }
        if (!frame.is_roce || !wire::traits(frame.bth().opcode).is_response()) {
            return Role::outsider;
        }
        if (frame.bth().opcode != wire::Opcode::acknowledge) {
            has_seen_responses_ = true;
            return Role::data;
        }
        return has_seen_responses_ ? Role::ack : Role::outsider;
    }

    /// The entry of a packet's flow, or null if it is to go by ECMP. `start(state)` fills in a new one.
    /// `State` has a `bool has_responses`.
    template <typename State>
    [[gnu::always_inline]] State* flow_of(Time now, const wire::Frame& frame, FlowTable<State>& table,
                                          auto start) {
        const Role role = role_of(frame);
        if (role == Role::outsider) {
            return nullptr;
        }
        const FlowKey key = flow_key(frame);
        State* state = table.find(key);
        if (role == Role::ack) {
            return state != nullptr && state->has_responses ? state : nullptr;
        }
        if (state == nullptr) [[unlikely]] {
            state = table.add(now, key);
            if (state == nullptr) {
                return nullptr;
            }
            start(*state);
        }
        if (!is_rc_request(frame)) {
            state->has_responses = true;
        }
        return state;
    }

private:
    bool has_seen_responses_ = false;
};

[[gnu::always_inline]] inline bool goes_up(const std::vector<Port>& ports, const Transit& transit) {
    return !transit.is_last_hop && ports[transit.paths->live.front()].is_uplink;
}

}  // namespace spindrift::switching
