// What an entropy scheme hears, and what it says. It gives each packet a value, which goes into the UDP
// source port, and which ECMP switches hash to a path. schemes/list.cpp lists them.
#pragma once

#include "common/core/random.hpp"
#include "common/core/units.hpp"
#include "common/scheme/scenario.hpp"
#include "rnic_emu/config/registries.hpp"

namespace spindrift::rnic::entropy {

using Value = std::uint16_t;

/// RoCEv2's source ports have 14 bits to choose.
inline constexpr std::uint32_t max_values = 1U << 14;

struct Setup {
    std::uint64_t seed = 1;
};

/// Each RNIC has one object of each scheme in use, and a `State` for each QP. A scheme may have what
/// common/scheme/plugin.hpp lists, and:
///
///     Value next(State&)                                             required; below `max_values`
///     void on_receipt(State&, Time now, Value, bool is_congested)    the path of that value has answered
///     void on_timeout(State&, Time now)                              a packet is lost without a word
template <typename T>
concept Scheme = requires(T scheme, typename T::State state) {
    { scheme.next(state) } -> std::convertible_to<Value>;
};

/// A scheme with the states of its QPs, by their slots.
class AnySource : public scheme::Instance {
public:
    virtual void start(std::uint32_t slot) = 0;
    virtual Value next(std::uint32_t slot) = 0;
    virtual void on_receipt(std::uint32_t slot, Time now, Value value, bool is_congested) = 0;
    virtual void on_timeout(std::uint32_t slot, Time now) = 0;
};

}  // namespace spindrift::rnic::entropy
