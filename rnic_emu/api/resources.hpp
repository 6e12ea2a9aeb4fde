// How protection domains, memory regions, completion queues and queue pairs are described to the device.
#pragma once

#include <optional>
#include <vector>

#include "common/core/ring_queue.hpp"
#include "common/core/time.hpp"
#include "common/wire/address.hpp"
#include "rnic_emu/api/share.hpp"
#include "rnic_emu/api/work_request.hpp"

namespace spindrift::rnic {

enum class PdId : std::uint32_t {};
enum class CqId : std::uint32_t {};
enum class SrqId : std::uint32_t {};

/// A QPN is its QP's slot, with a generation above it.
inline constexpr unsigned qpn_slot_bits = 18;

/// Which of a port's lanes has a QP.
constexpr std::size_t lane_of(std::uint32_t qpn, std::size_t lane_count) {
    return (qpn >> qpn_slot_bits) % lane_count;
}

namespace limits {
inline constexpr std::uint32_t queue_pairs = (1U << 18) - 16;
inline constexpr std::uint32_t memory_regions = 1U << 20;
inline constexpr std::uint32_t protection_domains = 1U << 16;
inline constexpr std::uint32_t completion_queues = 1U << 18;
inline constexpr std::uint32_t shared_receive_queues = 1U << 16;
inline constexpr std::uint32_t completions = 1U << 30;
inline constexpr std::uint32_t work_requests = 1U << 15;
inline constexpr std::uint32_t sges = 32;
inline constexpr std::uint32_t group_attachments = 4096;
/// READs and atomics in flight on one QP, in each direction.
inline constexpr std::uint8_t reads = 128;
}  // namespace limits

enum class Access : std::uint8_t {
    local_read = 0,
    local_write = 1,
    remote_write = 2,
    remote_read = 4,
    remote_atomic = 8,
    all = 15,
};

constexpr Access operator|(Access left, Access right) {
    return static_cast<Access>(static_cast<std::uint8_t>(left) | static_cast<std::uint8_t>(right));
}
constexpr bool allows(Access granted, Access wanted) {
    return (granted | wanted) == granted;
}

struct RegionInit {
    PdId pd{};
    /// In the domain's `HostMemory`.
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    Access access = Access::local_read;
    /// The address by which work requests and peers know the first byte, if it is not `address`.
    std::optional<std::uint64_t> iova;
    /// Handed to the `HostMemory` with each transfer.
    std::uint32_t tag = 0;
    /// For a peer that was told the key beforehand.
    std::optional<Key> key;
    /// If not 0, it is a memory window of type 2: only this QP's peer can use it, and can invalidate it.
    Qpn window_of = 0;
};

/// What happens to a queue outside any request.
struct AsyncEvent {
    enum class Kind : std::uint8_t {
        /// The first packet has reached a QP that is only ready to receive.
        established,
        // A responder has refused a request, and failed.
        access_error,
        invalid_request,
        fatal,
        /// A QP in the error state will draw no more on its shared receive queue.
        last_receive_reached,
        srq_limit_reached,
    };

    Kind kind = Kind::fatal;
    std::uint64_t context = 0;
};

/// It must outlive the queues that report to it.
using AsyncEvents = RingQueue<AsyncEvent>;

struct SrqInit {
    PdId pd{};
    std::uint32_t max_requests = 128;
    std::uint32_t max_sges = 1;
    std::uint64_t context = 0;
    AsyncEvents* events = nullptr;
    /// The peers of the XRC QPs in this domain can name it. Its completions go where theirs go.
    std::optional<PdId> xrc_domain;
};

struct SrqStatus {
    std::uint32_t posted = 0;
    std::uint32_t limit = 0;
};

enum class Service : std::uint8_t {
    reliable_connection,
    extended_connection,
    unreliable_connection,
    unreliable_datagram
};

struct QpInit {
    PdId pd{};
    CqId send_cq{};
    CqId receive_cq{};
    std::uint32_t max_send_requests = 128;
    std::uint32_t max_receive_requests = 128;
    std::uint32_t max_sges = 1;
    /// Comes back in each completion.
    std::uint64_t context = 0;
    /// For a peer that was told the number beforehand.
    std::optional<Qpn> qpn;
    Share share;
    Service service = Service::reliable_connection;
    /// In the QP's domain. It takes the place of the QP's own receive queue.
    std::optional<SrqId> srq;
    AsyncEvents* events = nullptr;
    /// For an owner that polls its memory: a WRITE's last packet is never placed before the others.
    bool places_last_byte_last = false;
    /// The process that has made it, if a program has.
    std::int32_t owner = 0;
};

enum class QpState : std::uint8_t { reset, init, ready_to_receive, ready_to_send, error };

/// Where a QP's packets go, like an address handle. The device finds the source address and the next hop.
struct Path {
    wire::IpAddress destination{};
    /// DSCP and ECN, as in the IP header.
    std::uint8_t traffic_class = 0;
    std::uint8_t hop_limit = 64;
    /// Decides the UDP source port. With 0 it is derived from the two QPNs.
    std::uint32_t flow_label = 0;
    /// One of the port's addresses. By default, the one that suits the destination.
    std::optional<wire::IpAddress> source;
};

struct Destination {
    Path path;
    Qpn qpn = 0;
    std::uint32_t queue_key = 0;
};

inline constexpr std::uint8_t endless_rnr_retries = 7;

constexpr bool is_path_mtu(std::uint32_t bytes) {
    return bytes >= 256 && bytes <= 4096 && (bytes & (bytes - 1)) == 0;
}

/// A transition and its attributes. As in verbs, each transition requires some and refuses the others.
struct QpChange {
    std::optional<QpState> state;

    // Required for `init`, and changeable later.
    std::optional<Access> access;

    // Required for `ready_to_receive`. The last is changeable later.
    std::optional<Path> path;
    std::optional<std::uint32_t> path_mtu;
    std::optional<Qpn> remote_qpn;
    std::optional<Psn> receive_psn;
    std::optional<std::uint8_t> responder_resources;
    std::optional<std::uint8_t> rnr_timer_code;

    // Required for `ready_to_send`.
    std::optional<Psn> send_psn;
    std::optional<Duration> ack_timeout;  ///< Zero waits for ever.
    std::optional<std::uint8_t> retry_count;
    std::optional<std::uint8_t> rnr_retry_count;
    std::optional<std::uint8_t> initiator_depth;

    /// Goes with `path`, whose traffic class decides the QP's loss recovery. CM finds out whether the peer's
    /// is the same; without CM, the two configs must see to that.
    bool peer_has_recovery = true;
    /// The same for receipts. If it is not known, the QP's first packets find out.
    std::optional<bool> peer_has_receipts;

    /// A datagram QP requires this for `init` and `send_psn` for `ready_to_send`, and takes nothing else.
    std::optional<std::uint32_t> queue_key;
};

/// Why a QP went to the error state. A responder gives the status that its NAK causes at the requester.
struct QpFailure {
    Status status = Status::flushed;
    Psn psn;
};

struct QpStatus {
    QpState state = QpState::reset;
    Qpn remote_qpn = 0;
    Psn expected_psn;
    /// The payload of sent requests that the peer has confirmed, parts of messages included.
    std::uint64_t acknowledged_bytes = 0;
    std::optional<QpFailure> failure;
    /// Its requests that went out again.
    std::uint64_t resent_packets = 0;
    Share share;
    Service service = Service::reliable_connection;
    wire::IpAddress peer{};
    Psn next_psn;
    std::uint32_t outstanding_sends = 0;
    /// The sum of the timeouts that have run out.
    Duration timed_out;
    /// Some of what is posted has never been sent.
    bool has_unsent = false;
    std::int32_t owner = 0;
};

/// UDP, which a host's own stack would take beside a real RNIC.
struct Datagram {
    wire::IpAddress source{};
    std::vector<std::byte> payload;
};

using DatagramQueue = std::vector<Datagram>;

}  // namespace spindrift::rnic
