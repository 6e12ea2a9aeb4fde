// All that lies outside the engines: the cables between them, and their ways to the world.
#pragma once

#include <filesystem>

#include "common/core/engine.hpp"
#include "common/driver/fault.hpp"

namespace spindrift {

/// An engine. Dense, from 0.
using NodeId = std::uint32_t;

struct CableEnd {
    NodeId node = 0;
    PortId port = 0;

    auto operator<=>(const CableEnd&) const = default;
};

struct Cable {
    CableEnd a;
    CableEnd b;
    /// Both engines must shape their ports to it.
    Rate rate;
    Duration delay;
    /// A `down` or `rate` fault in either list acts on both directions.
    std::vector<Fault> a_to_b;
    std::vector<Fault> b_to_a;
    /// They get the frames of both directions as they arrive. Several cables may name one file.
    std::vector<std::filesystem::path> captures;

    std::vector<Fault> faults_into_a() const { return with_link_wide(b_to_a, a_to_b); }
    std::vector<Fault> faults_into_b() const { return with_link_wide(a_to_b, b_to_a); }
};

/// The seed of the faults on the way into a port.
constexpr std::uint64_t fault_seed(std::uint64_t seed, CableEnd end) {
    return mix(seed) ^ mix((std::uint64_t{end.node} << 16 | end.port) + 1);
}

/// A port that leads to a device, or to pcap files.
struct Outlet {
    struct Way {
        /// A `down` or `rate` fault belongs in the way `in`, from where it reaches the engine.
        std::vector<Fault> faults;
        /// They get the frames that are through the faults.
        std::vector<std::filesystem::path> captures;
    };

    CableEnd end;
    Way in;
    Way out;
    std::uint64_t seed = 0;
    /// What the engine shapes the port to.
    std::optional<Rate> rate;
    /// Set if the driver plays a cable on the way, which needs a `rate`.
    std::optional<Duration> delay;
    /// The port's lanes after the first, which is `end`. Only the live driver has any.
    std::vector<CableEnd> more_ends;

    /// The cable as that end of it sees it.
    static Outlet of(const Cable& cable, CableEnd end, std::uint64_t seed) {
        Way into_a{cable.faults_into_a(), cable.captures};
        Way into_b{cable.faults_into_b(), cable.captures};
        const bool is_a = end == cable.a;
        return {end,        is_a ? into_a : into_b, is_a ? into_b : into_a, fault_seed(seed, end), cable.rate,
                cable.delay};
    }
};

struct Layout {
    /// For the faults of the cables.
    std::uint64_t seed = 1;
    std::vector<Cable> cables;
    std::vector<Outlet> outlets;
    /// Between the shards of one engine. They take no time, lose nothing, and keep a packet's note.
    std::vector<std::pair<CableEnd, CableEnd>> joints;
};

}  // namespace spindrift
