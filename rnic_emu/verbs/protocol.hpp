// What the verbs library asks of an RNIC, over a socket that keeps message boundaries. A command has only
// fields of which every value is harmless, because the RNIC does not trust it.
#pragma once

#include <string>
#include <tuple>

#include "rnic_emu/api/counters.hpp"
#include "rnic_emu/verbs/rings.hpp"

namespace spindrift::rnic::verbs {

/// Both sides come from one build, so this only has to tell a mismatch.
inline constexpr std::uint32_t protocol_version = 4;

/// Each port of an RNIC is a device, whose name is this and its number.
inline constexpr const char* device_stem = "spindrift";
inline constexpr std::size_t max_devices = 32;

/// Each lane of each device has a socket, beside that of the first of all.
inline std::string socket_of(const std::string& first, std::size_t device, std::size_t lane = 0) {
    return device + lane == 0 ? first : first + '.' + std::to_string(device) + '-' + std::to_string(lane);
}

/// How `spindrift exec` instructs the library.
namespace variable {
inline constexpr const char* socket = "SPINDRIFT_VERBS_SOCKET";
inline constexpr const char* sysfs = "SPINDRIFT_VERBS_SYSFS";
inline constexpr const char* tenant = "SPINDRIFT_VERBS_TENANT";
inline constexpr const char* weight = "SPINDRIFT_VERBS_WEIGHT";
inline constexpr const char* latency_sensitive = "SPINDRIFT_VERBS_LATENCY_SENSITIVE";
inline constexpr const char* first_qpn = "SPINDRIFT_VERBS_FIRST_QPN";
// Only for a scenario's workload: its host's address, its own number, and what replaces chance.
inline constexpr const char* address = "SPINDRIFT_VERBS_ADDRESS";
inline constexpr const char* program = "SPINDRIFT_VERBS_PROGRAM";
inline constexpr const char* seed = "SPINDRIFT_VERBS_SEED";
}  // namespace variable

using Handle = std::uint32_t;
inline constexpr Handle no_handle = UINT32_MAX;

/// The library's name for a queue in its events. It is never used twice.
using Cookie = std::uint64_t;

/// An object uses only those of earlier kinds.
enum class Kind : std::uint8_t { pd, region, window, channel, cq, srq, qp, cm_id };

struct Nothing {};

/// The command's `Reply`, unless it says otherwise, is `Nothing`.
struct Created {
    Handle handle;
};

struct Description {
    wire::MacAddress mac;
    std::uint8_t is_up;
    /// A scenario's fabric carries only IPv4.
    std::uint8_t is_in_scenario;
    std::uint8_t ack_timeout_code;
    std::uint32_t path_mtu;
    std::uint32_t max_path_mtu;
    std::uint64_t bits_per_second;
    std::array<std::uint8_t, 8> guid;
    std::uint32_t gid_count;
    std::array<wire::IpPrefix, caps::gids> gids;
    /// The tap's name, if there is one.
    std::array<char, 16> interface;
    /// Of its RNIC.
    std::uint32_t device_count;
    std::uint32_t lane_count;
    /// How often the device is open on the lane that answers.
    std::uint32_t sessions;
    /// The clock of its timestamps.
    std::int64_t now_ns;
};

/// Those of the lane that answers.
struct ReadCounters {
    using Reply = Counters;
};

struct Describe {
    using Reply = Description;
};

/// Why not, if not.
using Reason = std::array<char, 400>;

/// What only the processes that have an opened device know of it.
using Secret = std::uint64_t;

/// It, `Join` or `StandBy` comes before all but `Describe` and `ReadCounters`. The doorbells and the channel
/// of asynchronous events come back with it.
struct Open {
    struct Reply {
        Reason refusal;
        Secret secret;
    };

    std::array<char, 256> tenant;
    std::int64_t weight;
    /// Of eight bytes, by which the RNIC sees whether it can reach the program's memory.
    std::uint64_t probe_address;
    Qpn first_qpn;
    std::uint32_t program;
    std::uint8_t is_latency_sensitive;
};

/// A forked child takes part in the device that it has inherited, through a socket of its own.
struct Join {
    using Reply = Reason;
    Secret secret;
    std::uint64_t probe_address;
};

/// A child that has just been forked offers to take over the regions of a process that ends, since a daemon
/// that is only a target may never call the library. It does not wait for the answer.
struct StandBy {
    Secret secret;
    /// `Doorbells::forks()` with its own fork.
    std::uint32_t fork;
};

struct FindSource {
    using Reply = wire::IpAddress;
    PathFields path;
};

struct AllocatePd {
    static constexpr Kind makes = Kind::pd;
    using Reply = Created;
};

/// A word in a program's memory. Only a child that was forked after it was set, and has not called `exec`,
/// has it too.
struct Mark {
    std::uint64_t address;
    Cookie value;
};

struct RegisterMemory {
    using Reply = Created;  ///< Its key.
    Handle pd;
    Access access;
    std::uint64_t address;
    std::uint64_t length;
    std::uint64_t iova;
    /// If not 0, the region whose place and key it takes.
    Key replaced;
    /// All of it is in shared mappings.
    std::uint8_t is_shared;
    Mark mark;
    std::uint8_t takes_windows;
};

/// The reply is its first key. Binding changes only a key's low byte.
struct AllocateWindow {
    static constexpr Kind makes = Kind::window;
    using Reply = Created;
    Handle pd;
    /// Type 2, which is bound to a QP.
    std::uint8_t is_for_one_qp;
};

/// Gives a key for a forked child's own copy of the region, which takes the region's place once the process
/// that has the region has ended.
struct InheritMemory {
    static constexpr Kind makes = Kind::region;
    struct Reply {
        Handle handle;
        /// Peers reach the region in the private memory of another process.
        std::uint8_t is_reached_elsewhere;
    };

    Key key;
};

// These bring back a descriptor: the channel's, or the rings'.
struct CreateChannel {
    static constexpr Kind makes = Kind::channel;
    using Reply = Created;
};

struct CreateCq {
    static constexpr Kind makes = Kind::cq;
    using Reply = Created;
    Cookie cookie;
    std::uint32_t capacity;
    Handle channel;
};

struct ResizeCq {
    Handle cq;
    std::uint32_t capacity;
};

struct CreateSrq {
    static constexpr Kind makes = Kind::srq;
    struct Reply {
        Handle handle;
        /// By which the peers of XRC QPs name it.
        std::uint32_t number;
    };

    Cookie cookie;
    Handle pd;
    std::uint32_t capacity;
    std::uint32_t sges;
    // For XRC, whose domains are protection domains to the RNIC.
    Handle xrc_domain = no_handle;
    Handle cq = no_handle;
};

/// The send ring comes first in its memory. An XRC QP has no receive queue, and no CQ at all if it only
/// receives.
struct CreateQp {
    static constexpr Kind makes = Kind::qp;
    struct Reply {
        Handle handle;
        Qpn qpn;
    };

    Cookie cookie;
    Handle pd;
    Handle send_cq;
    Handle receive_cq;
    Handle srq;
    std::uint32_t sends;
    std::uint32_t receives;
    std::uint32_t send_sges;
    std::uint32_t receive_sges;
    std::uint32_t inline_bytes;
    Service service;

    RingShape send_shape() const { return RingShape::of_sends(sends, send_sges, inline_bytes); }
    RingShape receive_shape() const { return RingShape::of_receives(receives, receive_sges); }
};

struct Destroy {
    Kind kind;
    Handle handle;
};

struct ArmSrq {
    Handle srq;
    std::uint32_t limit;
};

struct QuerySrq {
    using Reply = SrqStatus;
    Handle srq;
};

/// As `QpChange`.
struct ModifyQp {
    /// Bits of `given`.
    enum Part : std::uint8_t {
        with_access = 1,
        with_receiving = 2,
        with_rnr_timer = 4,
        with_send_psn = 8,
        with_retries = 16,
        with_queue_key = 32,
    };

    Handle qp;
    std::uint8_t given;
    QpState state;
    Access access;
    std::uint8_t rnr_timer_code;
    std::uint32_t queue_key;
    // with_receiving:
    PathFields path;
    std::uint32_t path_mtu;
    Qpn remote_qpn;
    std::uint32_t receive_psn;
    std::uint8_t responder_resources;
    // with_retries:
    std::uint8_t ack_timeout_code;
    std::uint8_t retry_count;
    std::uint8_t rnr_retry_count;
    std::uint8_t initiator_depth;
    std::uint32_t send_psn;
};

/// To or from a multicast address.
struct AttachQp {
    Handle qp;
    wire::IpAddress group;
    std::uint8_t attaches;
};

struct QueryQp {
    struct Reply {
        QpState state;
        std::uint32_t receive_psn;
        std::uint32_t send_psn;
    };

    Handle qp;
};

/// What the channel of asynchronous events carries. A completion channel carries bare cookies.
struct Notice {
    enum class What : std::uint8_t { queue_event, cq_overrun, srq_error, port_up, port_down };

    What what;
    AsyncEvent::Kind kind;
    Cookie cookie;
};

/// One side's part of a connection.
struct CmOffer {
    Qpn qpn;
    std::uint32_t psn;
    std::uint8_t responder_resources;
    std::uint8_t initiator_depth;
    std::uint8_t rnr_retry_count;
    std::uint8_t private_length;
    std::array<std::byte, 196> private_data;
    /// Of a datagram service's QP.
    std::uint32_t queue_key;
};

/// What the connecting side decides for both.
struct CmRoute {
    PathFields path;
    std::uint32_t path_mtu;
    std::uint16_t local_port;
    std::uint16_t remote_port;
    std::uint8_t ack_timeout_code;
    std::uint8_t retry_count;
};

/// What a CM channel carries.
struct CmNotice {
    enum class What : std::uint8_t {
        address_resolved,
        address_error,
        route_resolved,
        requested,
        replied,
        established,
        rejected,
        unreachable,
        disconnected,
        time_wait_over,
        joined,
    };

    What what;
    Handle id;
    Handle listener;
    std::int32_t status;
    CmRoute route;
    CmOffer offer;
};

/// One command for all that is done to a CM id.
struct CmCall {
    enum class Verb : std::uint8_t {
        create,
        migrate,
        bind,     ///< To `route.path.source` and `route.local_port`, or to any port if that is 0.
        listen,   ///< `status` is the backlog.
        take,     ///< The program has read this id's request, which no longer counts against the backlog.
        resolve,  ///< Finds the next hop of `route.path`, within `status` milliseconds.
        echo,     ///< Puts a notice of the library's own into the channel.
        connect,
        accept,
        reject,
        establish,
        disconnect,
    };
    /// The new id, or the port.
    using Reply = Created;

    Verb verb;
    CmNotice::What echoed;
    /// For `create`: the id is of the UDP port space.
    std::uint8_t is_datagram;
    /// For `bind` to an unspecified address: it stands for those of both IP versions.
    std::uint8_t has_both_versions;
    Handle id;
    Handle channel;
    std::int32_t status;
    CmRoute route;
    CmOffer offer;
};

using Commands = std::tuple<Describe, Open, FindSource, AllocatePd, RegisterMemory, CreateChannel, CreateCq,
                            ResizeCq, CreateSrq, CreateQp, Destroy, ArmSrq, QuerySrq, ModifyQp, QueryQp,
                            CmCall, Join, InheritMemory, StandBy, AllocateWindow, AttachQp, ReadCounters>;

template <typename Command, std::uint32_t Index = 0>
constexpr std::uint32_t code_of() {
    if constexpr (std::is_same_v<Command, std::tuple_element_t<Index, Commands>>) {
        return Index;
    } else {
        return code_of<Command, Index + 1>();
    }
}

template <typename Command>
struct ReplyTo {
    using Type = Nothing;
};
template <typename Command>
    requires requires { typename Command::Reply; }
struct ReplyTo<Command> {
    using Type = typename Command::Reply;
};

struct RequestHeader {
    std::uint32_t version = protocol_version;
    std::uint32_t code = 0;
};

template <typename Command>
struct Request {
    RequestHeader header{.code = code_of<Command>()};
    Command command;
};

template <typename Command>
struct Response {
    std::int32_t error;  ///< An errno value.
    typename ReplyTo<Command>::Type reply;
};

}  // namespace spindrift::rnic::verbs
