// Everything that an RNIC is told before it starts.
#pragma once

#include <optional>
#include <vector>

#include "common/net/link.hpp"
#include "common/net/traffic_class.hpp"
#include "rnic_emu/api/share.hpp"
#include "rnic_emu/config/registries.hpp"

namespace spindrift::wire {
struct CmMessage;
}

namespace spindrift::rnic {

class Siblings;

struct PfcSettings {
    bool enabled = true;
    /// Zero turns the watchdog off.
    std::optional<Duration> watchdog;
};

/// What the QPs of one class use, with the RNIC's choice where the class makes none.
struct Profile {
    /// Null for all traffic that is in no class.
    const TrafficClass* traffic_class;
    const congestion::Kind* control;
    const entropy::Kind* entropy;
    const recovery::Kind* recovery;
    bool is_trimmed;
    std::optional<std::uint8_t> ack_dscp;

    bool sprays() const { return entropy->make != nullptr; }
    bool is_selective() const { return recovery->make != nullptr; }
    bool needs_receipts() const {
        return control->follows_packets || sprays() || (is_trimmed && is_selective());
    }

    /// Enters `value` for the DSCPs that it covers, if the profiles come in their order.
    template <typename T>
    void enter(std::array<T, 64>& by_dscp, const T& value) const {
        traffic_class != nullptr ? void(by_dscp[traffic_class->dscp] = value) : by_dscp.fill(value);
    }
};

/// The `[rnic]` table.
struct Settings {
    /// Between two polling processes, with their queues.
    static constexpr Duration software_round_trip = microseconds(100);
    static constexpr std::uint32_t max_reorder_packets = 1U << 20;

    std::uint32_t ack_every = 16;
    std::optional<std::uint8_t> ack_dscp;
    /// In packets. 0 leaves only the limit of the PSN space.
    std::uint32_t window = 256;

    std::string congestion_control = congestion::kinds().default_name();
    std::string entropy = rnic::entropy::kinds().default_name();
    std::vector<Priority> trimmed_priorities;
    std::optional<Duration> receipt_timeout;
    PfcSettings pfc;
    /// Empty, or one for each priority; see `PriorityArbiter`.
    std::vector<std::uint32_t> priority_weights;
    /// How fast the host takes packets, if that is a limit.
    std::optional<Rate> host_rate;
    Bytes receive_buffer = kibibytes(256);

    // For the QPs of workloads. Other clients choose their own.
    std::uint32_t path_mtu = 1024;
    Duration ack_timeout = nanoseconds(4096 << 14);
    std::uint8_t retry_count = 7;
    std::uint8_t read_depth = 16;
    std::optional<std::uint32_t> first_psn;
    Duration connect_timeout = seconds(10);

    // For the workloads of peers.
    std::vector<wire::IpPrefix> serve{*wire::IpPrefix::parse("0.0.0.0/0"), *wire::IpPrefix::parse("::/0")};
    Bytes serve_memory = mebibytes(512);

    std::string recovery = rnic::recovery::kinds().default_name();
    std::optional<Duration> round_trip;
    std::optional<std::uint32_t> reorder_packets;
    std::optional<Bytes> on_chip_memory;
    Bytes qp_context{256};
    Duration pcie_round_trip = nanoseconds(1100);

    std::string scheduler = rnic::scheduler::kinds().default_name();
    /// The `[tenant.NAME]` tables, which the config has beside `[rnic]`.
    std::vector<TenantSettings> tenants;
    scheme::Settings schemes;

    /// For the traffic in no class, and then for each class.
    std::vector<Profile> profiles(std::span<const TrafficClass> classes) const;
    /// The most that a scheme adds to a packet.
    std::uint32_t extension_length(std::span<const TrafficClass> classes) const;
    /// The BDP.
    std::uint32_t packets_per_round_trip(Rate line_rate) const;
    std::uint32_t reorder_capacity(Rate line_rate) const;
    /// Whether any traffic recovers otherwise than by go-back-N.
    bool is_selective(std::span<const TrafficClass> classes) const;
    /// Whether any traffic has a scheme that follows from `round_trip`.
    bool needs_round_trip(std::span<const TrafficClass> classes) const;
    /// Whether weights, rate limits and the latency class have an effect.
    bool is_weighted() const { return rnic::scheduler::kinds()[scheduler].weighted_turn != nullptr; }
    /// Whether arriving packets can have to wait for the host or for PCIe.
    bool may_stall() const;
    /// The most packets that an RNIC keeps, beside its control frames.
    std::uint32_t packets_kept(std::span<const TrafficClass> classes, Rate line_rate) const;
};

struct StaticNeighbour {
    wire::IpAddress address{};
    wire::MacAddress mac{};
};

/// A `Device` has one port.
struct PortSettings {
    wire::MacAddress mac{};
    std::vector<wire::IpPrefix> addresses;
    /// At most one for each IP version.
    std::vector<wire::IpAddress> gateways;
    std::optional<std::uint16_t> vlan;
    /// Without it the port is shaped only to a NIC's link.
    std::optional<Rate> rate;
    std::uint32_t mtu = 9000;
    std::vector<StaticNeighbour> neighbours;
    LinkProperties link;
    /// `Settings::extension_length`, for which its MTU must have room.
    std::uint32_t extension_length = 0;

    /// Empty on a virtual port that is not shaped.
    std::optional<Rate> line_rate() const { return link.line_rate(rate); }
    /// What congestion control starts from, and the BDP follows from.
    Rate nominal_rate() const { return line_rate().value_or(gbps(100)); }

    /// The address itself if it is on the link, else the gateway for it, if there is one.
    std::optional<wire::IpAddress> next_hop(const wire::IpAddress& destination) const;

    /// The largest path MTU that the port carries to this destination; 0 if it carries none.
    std::uint32_t max_path_mtu(const wire::IpAddress& destination) const;
};

/// A control plane that takes CM messages in place of the wire, as the TCP connection of perftest or NCCL
/// does.
class CmCarrier {
public:
    virtual ~CmCarrier() = default;

    /// The longest that a handshake takes. One that begins at time zero takes none.
    virtual Duration handshake_time() const { return {}; }

    /// It must not call back into the sender.
    virtual void carry(const wire::IpAddress& source, const wire::IpAddress& destination,
                       const wire::CmMessage& message) = 0;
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
    CmCarrier* cm_carrier = nullptr;
    /// Null unless it is one of several lanes of its port.
    Siblings* siblings = nullptr;
    std::uint8_t lane = 0;
};

/// The counters of all the RNIC's schemes, at zero.
Counts all_scheme_counts();

void describe(config::Section& section, Settings& settings);
void describe(config::Section& section, TenantSettings& tenant);

/// The keys of `[port.NAME]` that are not the driver's: `address`, `gateway` and `vlan`.
void describe(config::Section& section, PortSettings& port);

}  // namespace spindrift::rnic
