// What a load-balancing scheme is given, and what it has to be. schemes/list.cpp lists them.
#pragma once

#include <string_view>

#include "common/core/random.hpp"
#include "common/scheme/scenario.hpp"
#include "common/wire/path_tag.hpp"
#include "switch/forwarding/transit.hpp"
#include "switch/queueing/egress.hpp"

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
/// also have what common/scheme/plugin.hpp lists, any other function of `AnyScheme`, and these constants:
///
///     bool sprays             it sends the packets of one QP over several paths at once
///     bool moves_flows        it needs `[switch.fabric]`, and to know the uplinks in every tier
///     PathTag::Kind tag_kind  it sets path tags, so fabric ports need room for one
///     control_kinds           an array of the `ControlBody::Kind`s that it sends
template <typename T>
concept Scheme = requires(T scheme, Time now, PortId ingress, std::span<Transit> transits) {
    scheme.choose(now, ingress, transits);
};

/// A scheme as the pipeline calls it, a burst at a time.
class AnyScheme : public scheme::Instance {
public:
    virtual void choose(Time now, PortId ingress, std::span<Transit> transits) = 0;

    /// Sees the routed packets of every class before any path is chosen, and gives back those that go on, in
    /// the front of the span.
    virtual std::span<Transit> screen(Time now, PortId ingress, std::span<Transit> transits) = 0;

    /// Takes the packets of its classes that come by an uplink and go down, on the shard of the port that
    /// they leave by. They are finished and charged to the buffer. It passes each to `Egress::land`, now or
    /// later.
    virtual void land(Time now, std::span<Transit> transits) = 0;

    /// Sees the control frames that end at this switch, on every shard.
    virtual void on_control(Time now, PortId ingress, const Control& control) = 0;

    virtual void advance(Time now) = 0;
    virtual Time next_deadline() const = 0;
};

}  // namespace spindrift::switching
