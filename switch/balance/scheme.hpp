// What a load-balancing scheme is given, and what it has to be. `schemes.hpp` lists them.
#pragma once

#include <string_view>

#include "common/core/random.hpp"
#include "switch/egress.hpp"
#include "switch/forwarding/transit.hpp"

namespace spindrift::switching {

class Router;

/// A scheme may keep all but `settings`.
struct SchemeSetup {
    const Settings& settings;
    Context& context;
    Egress& egress;
    /// For the frames that a scheme makes itself.
    Router* router = nullptr;

    /// The same on all shards of a switch, and different on every switch.
    std::uint64_t salt() const { return mix(mix(settings.seed) ^ settings.mac.word()); }
};

/// Each shard has one object of each scheme in use. `choose(now, ingress, transits)` sees all routed packets
/// of its traffic classes, in order, and sets the `egress` of each to one of its live paths. A scheme may
/// also have a `Settings` for `[switch.NAME]`, and any of what follows.
template <typename T>
concept Scheme = std::constructible_from<T, const SchemeSetup&> &&
                 requires(T scheme, Time now, PortId ingress, std::span<Transit> transits) {
                     { T::name } -> std::convertible_to<std::string_view>;
                     scheme.choose(now, ingress, transits);
                 };

/// It sends the packets of one QP over several paths at once, which go-back-N cannot bear.
template <typename T>
concept Sprays = T::sprays;

/// It sees the routed packets of every class before any path is chosen, and gives back those that go on, in
/// the front of the span.
template <typename T>
concept Screens = requires(T scheme, Time now, PortId ingress, std::span<Transit> transits) {
    { scheme.screen(now, ingress, transits) } -> std::same_as<std::span<Transit>>;
};

/// It takes the packets of its classes that come by an uplink and go down, on the shard of the port that they
/// leave by. They are finished and charged to the buffer, and it passes each to `Egress::land`, now or later.
template <typename T>
concept WatchesLastHop =
    requires(T scheme, Time now, std::span<Transit> transits) { scheme.land(now, transits); };

/// It sets path tags, so fabric ports need room for one.
template <typename T>
concept Tags = T::tags;

/// It sees the control frames that end at this switch, on every shard.
template <typename T>
concept TakesControl = requires(T scheme, Time now, PortId ingress, const Control& control) {
    scheme.on_control(now, ingress, control);
};

template <typename T>
concept HasTimers = requires(T scheme, Time now) {
    scheme.advance(now);
    { scheme.next_deadline() } -> std::same_as<Time>;
};

}  // namespace spindrift::switching
