// A broadcast as its root knows it.
#pragma once

#include "apps/workload/part.hpp"

namespace spindrift::apps::workload {

enum class Algorithm : std::uint8_t { multicast, unicast, chain, tree };

constexpr std::array<std::string_view, 4> enum_names(Algorithm /*unused*/) {
    return {"multicast", "unicast", "chain", "tree"};
}

/// The root of a broadcast. Its receivers need no settings.
struct BroadcastSettings {
    /// Fewer than `max_group_members`, all different, in the order of a chain.
    std::vector<wire::IpAddress> to;
    Algorithm algorithm = Algorithm::multicast;
    /// Not `read`.
    Op op = Op::write;
    Bytes size = kibibytes(64);
    std::uint64_t count = 1;
    std::uint32_t depth = 128;
    /// How many pieces a chain cuts a message into. By default, as many as make it fastest.
    std::optional<std::uint32_t> slices;
    /// From when a relay has a piece until it passes that on.
    Duration host_latency;
    /// A group that the switches know already. Its members are the root and `to`.
    std::optional<MulticastGroup> declared;
    /// Of the group that it registers otherwise. By default a random one in `default_group_prefix`.
    std::optional<wire::IpAddress> group_address;
    /// Whether it goes on by unicast if multicast cannot.
    bool fallback = true;
    /// A goodput that is reason enough for that.
    std::optional<Rate> fallback_below;
    bool verify = true;

    std::unique_ptr<Workload> start(const Workload::Context& context) const;
    Profile profile() const;
    void list_loads(const LoadSink& offer) const;
    void report(Judge& judge) const;
};

}  // namespace spindrift::apps::workload
