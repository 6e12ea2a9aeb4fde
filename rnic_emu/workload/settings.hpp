// One host's part in each workload, with every file read and every peer's address known.
#pragma once

#include <memory>
#include <string>
#include <variant>

#include "common/core/multicast_group.hpp"
#include "rnic_emu/api/work_request.hpp"
#include "rnic_emu/settings.hpp"
#include "rnic_emu/workload/size_distribution.hpp"

namespace spindrift::rnic::workload {

enum class Op : std::uint8_t { send, write, read };

constexpr std::array<std::string_view, 3> enum_names(Op /*unused*/) {
    return {"send", "write", "read"};
}

static_assert(static_cast<Operation>(Op::read) == Operation::read &&
              static_cast<Operation>(Op::send) == Operation::send);

struct StreamSettings {
    static constexpr std::string_view kind = "stream";

    wire::IpAddress to{};
    Op op = Op::write;
    Bytes size = kibibytes(64);
    /// At least one of these two is set. The first to be reached ends the stream.
    std::optional<std::uint64_t> count;
    std::optional<Duration> duration;
    std::uint32_t qps = 1;
    std::uint32_t depth = 128;
    bool verify = true;
};

/// Flow files write 10^12 bytes or more for a flow that is to last as long as the run.
inline constexpr std::uint64_t max_flow_length = std::uint64_t{1} << 60;

/// One WRITE on a QP of its own, or several if it is longer than a message can be.
struct PlannedFlow {
    wire::IpAddress to{};
    /// From the workload's start.
    Duration due;
    std::uint64_t bytes = 0;
    /// Unless it is zero, the flow is cut off this long after it is due.
    Duration lifetime;
};

struct FlowListSettings {
    static constexpr std::string_view kind = "flows";

    /// In the order of their times.
    std::vector<PlannedFlow> flows;
    bool verify = true;
    /// The whole schedule waits if its first flow is not connected in time, since that peer may not run yet.
    bool waits_for_peer = true;
};

struct PoissonSettings {
    static constexpr std::string_view kind = "poisson";

    /// Each is as likely as the others. All hosts can share one list, in which `own_index` is passed over.
    std::shared_ptr<const std::vector<wire::IpAddress>> peers;
    std::optional<std::size_t> own_index;
    std::shared_ptr<const SizeDistribution> sizes;
    double flows_per_second = 0;
    Duration warmup;
    Duration duration;
    std::uint64_t seed = 0;
    bool verify = true;
    /// As for a list.
    bool waits_for_peer = true;
};

/// A member of a ring collective. In step `s` it sends chunk `rank - s` of its buffer.
struct RingSettings {
    static constexpr std::string_view kind = "ring";

    wire::IpAddress predecessor{};
    wire::IpAddress successor{};
    /// Not 0, the same for all members, and different for each ring that a host is in.
    std::uint32_t channel = 0;
    std::uint32_t members = 0;
    std::uint32_t rank = 0;
    std::uint32_t steps = 0;
    Bytes size;
    bool verify = true;
};

/// The length of one of the `members` chunks of a buffer. They differ by a byte at most.
constexpr std::uint64_t chunk_length(Bytes buffer, std::uint32_t members, std::uint32_t chunk) {
    return buffer.count / members + (chunk < buffer.count % members ? 1 : 0);
}

enum class Algorithm : std::uint8_t { multicast, unicast, chain, tree };

constexpr std::array<std::string_view, 4> enum_names(Algorithm /*unused*/) {
    return {"multicast", "unicast", "chain", "tree"};
}

/// The root of a broadcast. Its receivers need no settings.
struct BroadcastSettings {
    static constexpr std::string_view kind = "broadcast";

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
    /// A group that the switches know already. Its members are the root and `to`.
    std::optional<MulticastGroup> declared;
    /// Of the group that it registers otherwise. By default a random one in `default_group_prefix`.
    std::optional<wire::IpAddress> group_address;
    /// Whether it goes on by unicast if multicast cannot.
    bool fallback = true;
    /// A goodput that is reason enough for that.
    std::optional<Rate> fallback_below;
    bool verify = true;
};

struct Settings {
    using Kind =
        std::variant<StreamSettings, FlowListSettings, PoissonSettings, RingSettings, BroadcastSettings>;

    std::string name;
    Kind kind;
    Duration start;
    /// The name of a `TrafficClass`.
    std::optional<std::string> traffic_class;
    /// One of the RNIC's tenants, and the place of each of the workload's QPs in it.
    std::optional<std::string> tenant;
    std::int32_t weight = 1;
    bool is_latency_sensitive = false;
};

}  // namespace spindrift::rnic::workload
