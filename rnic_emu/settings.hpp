// Everything that an RNIC is told before it starts.
#pragma once

#include <optional>
#include <vector>

#include "common/core/traffic_class.hpp"
#include "common/core/units.hpp"

namespace spindrift::config {
class Section;
}

namespace spindrift::rnic {

/// The `[rnic]` table.
struct Settings {
    std::uint32_t ack_every = 16;
    /// In packets. 0 leaves only the limit of the PSN space.
    std::uint32_t window = 256;

    // For the QPs of workloads. Other clients choose their own.
    std::uint32_t path_mtu = 1024;
    Duration ack_timeout = nanoseconds(4096 << 14);
    std::uint8_t retry_count = 7;
    std::uint8_t read_depth = 16;
    Duration connect_timeout = seconds(10);
};

struct StaticNeighbour {
    wire::IpAddress address{};
    wire::MacAddress mac{};
};

/// The RNIC's one port.
struct PortSettings {
    wire::MacAddress mac{};
    std::vector<wire::IpPrefix> addresses;
    /// At most one for each IP version.
    std::vector<wire::IpAddress> gateways;
    std::optional<std::uint16_t> vlan;
    /// Without it the port is not shaped.
    std::optional<Rate> rate;
    std::uint32_t mtu = 9000;
    std::vector<StaticNeighbour> neighbours;

    /// The address itself if it is on the link, else the gateway for it, if there is one.
    std::optional<wire::IpAddress> next_hop(const wire::IpAddress& destination) const;

    /// The largest path MTU that the port carries to this destination; 0 if it carries none.
    std::uint32_t max_path_mtu(const wire::IpAddress& destination) const;
};

/// What an RNIC has to know about its driver.
struct Environment {
    /// Decides QPNs, first PSNs and connection ids. A daemon must draw a new one at each start, or its
    /// peers take its requests for repeats.
    std::uint64_t seed = 1;
    /// See `Shaper`.
    Duration shaper_slack;
    /// CM messages are repeated no sooner than this. A process can stall for far longer than a round trip.
    Duration min_cm_interval = milliseconds(100);
    /// RC packets hold their headers only, and no memory is read or written.
    bool elides_payloads = false;
};

void describe(config::Section& section, Settings& settings);

/// The keys of `[port.NAME]` that are not the driver's: `address`, `gateway` and `vlan`.
void describe(config::Section& section, PortSettings& port);

}  // namespace spindrift::rnic
