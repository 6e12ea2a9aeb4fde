// What a scheme remembers of each flow, or of each destination. It is bounded, and forgets the silent.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/core/random.hpp"
#include "common/core/ring_queue.hpp"
#include "switch/forwarding/transit.hpp"

namespace spindrift::switching {

using FlowKey = std::uint64_t;

[[gnu::always_inline]] inline std::uint64_t address_key(const wire::IpAddress& address) {
    return mix(address.word(1) + address.word(0) * 0x9e3779b97f4a7c15);
}

/// One direction of a QP, in one traffic class. Every switch gives it the same key.
[[gnu::always_inline]] inline FlowKey flow_key(const wire::Frame& frame) {
    const std::uint64_t hosts =
        frame.is_ipv4() ? wire::load<std::uint64_t>(&frame.ipv4().source)
                        : address_key(frame.ipv6().source) * 3 + address_key(frame.ipv6().destination);
    return mix(hosts * 0x9e3779b97f4a7c15 +
               (std::uint64_t{frame.bth().destination_qpn()} << 6 | frame.dscp()));
}

/// Stands for the ToR that an address is below: its route's prefix, or its /24 or /64 if that is longer.
inline FlowKey rack_key(const wire::IpAddress& address, std::uint8_t route_length) {
    if (address.is_v4()) {
        return mix(address.v4().get() >> (32 - std::max<int>(route_length, 24)));
    }
    return address_key(wire::IpPrefix{address, std::max<std::uint8_t>(route_length, 64)}.network());
}

/// `State` has a `Time last_seen`. Adding an entry moves the others.
template <typename State>
class FlowTable {
public:
    FlowTable(std::uint32_t capacity, Duration lifetime) : capacity_(capacity), lifetime_(lifetime) {}

    [[gnu::always_inline]] State* find(FlowKey key) {
        const auto found = states_.find(key);
        return found != states_.end() ? &found->second : nullptr;
    }

    /// For a key that is not there. Null if there is no room. `forget(state)` sees the entries that make way.
    State* add(Time now, FlowKey key, auto forget) {
        // Looking at two for each that comes keeps up with any rate.
        for (int looks = 0; looks < 2 && !ages_.empty() && ages_.front().check_at <= now; ++looks) {
            const auto oldest = states_.find(ages_.pop_front().key);
            if (oldest->second.last_seen + lifetime_ > now) {
                ages_.push_back({now + lifetime_, oldest->first});
            } else {
                forget(oldest->second);
                states_.erase(oldest);
            }
        }
        if (states_.size() >= capacity_) {
            refused_until_ = now + lifetime_;
            return nullptr;
        }
        ages_.push_back({now + lifetime_, key});
        State& state = states_[key];
        state.last_seen = now;
        return &state;
    }
    State* add(Time now, FlowKey key) {
        return add(now, key, [](State& /*state*/) {});
    }

    State* find_or_add(Time now, FlowKey key) {
        State* state = find(key);
        state = state != nullptr ? state : add(now, key);
        if (state != nullptr) {
            state->last_seen = now;
        }
        return state;
    }

    /// A flow that seems new may then have packets on the path that it took without an entry.
    bool has_refused_lately(Time now) const { return now < refused_until_; }

private:
    struct Age {
        Time check_at;
        FlowKey key;
    };

    boost::unordered_flat_map<FlowKey, State, Unhashed> states_;
    RingQueue<Age> ages_;
    std::uint32_t capacity_;
    Duration lifetime_;
    Time refused_until_;
};

}  // namespace spindrift::switching
