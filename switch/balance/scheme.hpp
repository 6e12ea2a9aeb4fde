// What a load-balancing scheme is given, and what it has to be. `schemes.hpp` lists them.
#pragma once

#include <string_view>

#include "common/core/random.hpp"
#include "switch/egress.hpp"
#include "switch/forwarding/transit.hpp"

namespace spindrift::switching {

/// A scheme may keep `context` and `egress`, but not `settings`.
struct SchemeSetup {
    const Settings& settings;
    Context& context;
    Egress& egress;

    /// The same on all shards of a switch, and different on every switch.
    std::uint64_t salt() const { return mix(mix(settings.seed) ^ settings.mac.word()); }
};

/// Each shard has one object of each scheme in use. `choose(now, ingress, transits)` sees all routed packets
/// of its traffic classes, in order, and sets the `egress` of each to one of its live paths.
template <typename T>
concept Scheme = std::constructible_from<T, const SchemeSetup&> &&
                 requires(T scheme, Time now, PortId ingress, std::span<Transit> transits) {
                     { T::name } -> std::convertible_to<std::string_view>;
                     scheme.choose(now, ingress, transits);
                 };

}  // namespace spindrift::switching
