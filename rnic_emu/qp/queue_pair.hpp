// The state of one queue pair. The requester, the completer and the responder act on it.
#pragma once

#include <cassert>

#include "common/net/traffic_class.hpp"
#include "common/wire/roce_path.hpp"
#include "rnic_emu/qp/completion_queue.hpp"
#include "rnic_emu/qp/flight.hpp"
#include "rnic_emu/qp/gaps.hpp"
#include "rnic_emu/qp/work_queue.hpp"

namespace spindrift::rnic {

/// A PSN that does not wrap: its low 24 bits go on the wire. A send queue can span far more than 2^24
/// packets.
using Sequence = std::uint64_t;

struct SendEntry {
    Sequence first;
    Sequence end;  ///< A READ takes one for each packet of its response.
    std::uint64_t id;
    std::uint64_t remote_address;
    std::uint64_t compare;
    std::uint64_t swap_or_add;
    SgeRange sges;
    Key rkey;
    std::uint32_t length;
    std::uint32_t immediate;
    std::uint32_t remote_srq;
    Operation operation;
    /// A local error is found when the request is sent, and reported when those before it have completed.
    Status status;
    bool has_immediate;
    bool signalled;
    bool fenced;
    bool solicited;
    bool invalidates;

    /// A READ or an atomic, which only its own response completes.
    bool fetches() const { return operation >= Operation::read; }
};

struct ReceiveEntry {
    std::uint64_t id;
    SgeRange sges;
    std::uint32_t length;
};

struct RequesterState {
    /// What has happened since the last progress, from the least to the most serious.
    enum class Phase : std::uint8_t {
        advancing,
        went_back,      ///< It resends from the oldest packet.
        rnr_resending,  ///< The same, after an RNR wait.
        rnr_waiting,    ///< The peer had no receive, and nothing is sent until the timer ends.
    };
    /// Whose timeout runs, outside an RNR wait.
    enum class Timer : std::uint8_t { ack_timeout, recovery_scheme };

    Sequence acknowledged = 0;  ///< The oldest packet that is not.
    Sequence next = 0;          ///< The packet to send next.
    Sequence sent = 0;          ///< The first packet that has never been sent.
    Sequence posted = 0;        ///< Where the next request will begin.
    /// One past the last packet that the peer must answer. Only while this is ahead is silence its fault.
    Sequence awaited = 0;
    std::uint64_t completed_bytes = 0;
    std::uint64_t resent_packets = 0;
    /// The sum of the timeouts that have run out.
    Duration timed_out;
    std::uint32_t cursor = 0;  ///< The index of the request that holds `next`.
    std::uint32_t fetches_in_flight = 0;
    // Since the last progress:
    std::uint8_t retries = 0;
    std::uint8_t rnr_retries = 0;
    std::uint8_t silences = 0;
    Phase phase = Phase::advancing;
    Timer timer = Timer::ack_timeout;
    /// A request is in flight whose receipt has not come.
    bool awaits_receipt = false;

    bool awaits_answer() const { return awaited > acknowledged || awaits_receipt; }
    bool is_in_order() const { return acknowledged <= next && next <= sent && sent <= posted; }
};

/// The answer to a READ or an atomic, or what is left of it.
struct Response {
    Psn psn;
    std::uint32_t packets;
    std::uint32_t msn;
    std::uint32_t length;
    std::uint64_t address_or_original;
    Key rkey;
    bool is_atomic;
    bool is_duplicate;
    bool has_begun;
};

struct ResponderState {
    /// The NAK for `expected_psn`. Once there is one, the packets behind it get no other.
    enum class NakState : std::uint8_t { none, owed, sent };

    Psn expected_psn;
    std::uint32_t msn = 0;

    // The message in progress, if any.
    wire::PacketKind message = wire::PacketKind::unknown;
    std::uint32_t placed = 0;
    std::uint32_t write_length = 0;
    Key write_rkey = 0;
    std::uint64_t write_address = 0;

    /// Bit n is set if the packet n before the latest ended a message, so that a late ACK has its own MSN.
    std::uint64_t message_ends = 0;
    std::uint32_t unacknowledged = 0;
    bool owes_ack = false;
    /// Its flight has some that are `owed`.
    bool owes_receipt = false;
    bool has_served_fetches = false;
    NakState nak_state = NakState::none;
    wire::Syndrome nak = wire::Syndrome::sequence_error;

    Time next_cnp_at;

    RingQueue<Response> responses;
    /// The latest atomics, because a duplicate must not be executed again.
    RingQueue<Response> atomics;

    /// Go-back-N's answer to a request behind a gap. Only the first gets a NAK.
    void nak_gap() {
        if (nak_state == NakState::none) {
            nak_state = NakState::owed;
            nak = wire::Syndrome::sequence_error;
        }
    }
};

/// What a requester sends again when it hears of a hole.
enum class Resends : std::uint8_t {
    all_from_it,  ///< Go-back-N.
    named,        ///< The peer keeps what follows, so the packet that a plain NAK names.
    reported,     ///< The peer also says what it has kept, so those that are missing.
};

/// Whether the two ends confirm each packet to each other.
enum class Receipts : std::uint8_t {
    off,
    offered,  ///< Nothing is known of the peer. It is plain RoCEv2 until that shows that it has them too.
    agreed,
    with_telemetry,
};

struct QpAttributes {
    static constexpr std::uint8_t own_dscp = 0xff;

    Access access = Access::local_read;
    std::uint8_t mtu_shift = 0;
    std::uint8_t responder_resources = 0;
    std::uint8_t initiator_depth = 0;
    std::uint8_t retry_count = 0;
    std::uint8_t rnr_retry_count = 0;
    std::uint8_t rnr_timer_code = 0;
    /// Their places among the schemes that the device uses.
    std::uint8_t recovery = 0;
    std::uint8_t congestion_control = 0;
    Resends resends = Resends::all_from_it;
    Receipts receipts = Receipts::off;
    std::uint8_t ack_dscp = own_dscp;
    /// Its packets have different source ports.
    bool sprays = false;
    bool marks_attempts = false;
    bool slows_down_on_nak = false;
    Qpn remote_qpn = 0;
    /// The most packets that it has unacknowledged; 0 until it is connected.
    std::uint32_t window = 0;
    Duration ack_timeout;
    /// Zero if the recovery scheme has no timer.
    Duration early_timeout;
    wire::IpAddress peer{};

    bool resends_selectively() const { return resends != Resends::all_from_it; }
    bool has_receipts() const { return receipts >= Receipts::agreed; }
    /// What lies before the payload of each of its packets.
    std::uint32_t telemetry_length() const {
        return receipts == Receipts::with_telemetry ? sizeof(wire::Telemetry) : 0;
    }
};

struct DatagramRoute {
    wire::RoceAddressing addressing;
    Qpn qpn;
    std::uint32_t queue_key;
    /// It completes in its turn, but nothing is sent.
    bool is_oversized;
};

struct DatagramState {
    std::uint32_t queue_key = 0;
    /// For the requests from the cursor on.
    RingQueue<DatagramRoute> unsent;
    /// Since when the first of them has waited for its next hop.
    Time waiting_since = Time::never();
};

struct SharedReceiveQueue;

struct QueuePair {
    static constexpr unsigned slot_bits = qpn_slot_bits;

    /// A QPN is the QP's slot, below bits that change when the slot is reused.
    static std::uint32_t slot_of(Qpn qpn) { return qpn & ((1U << slot_bits) - 1); }

    enum class Pacing : std::uint8_t {
        free,  ///< Congestion control does not look at its packets.
        paced,
        waiting,  ///< Its next packet is not yet due.
    };

    Qpn qpn = 0;
    QpState state = QpState::reset;
    Service service = Service::reliable_connection;
    bool is_scheduled = false;
    bool is_in_ack_queue = false;
    bool is_in_repair_queue = false;
    bool is_touched = false;
    bool waits_for_neighbour = false;
    Pacing pacing = Pacing::free;
    /// Congestion control allows no more bytes in flight.
    bool is_window_full = false;
    Priority priority = 0;
    /// Requests and READ responses take turns.
    bool responds_next = false;
    /// A transfer of this burst failed, so the later ones are skipped.
    bool memory_failed = false;
    rnic::recovery::Flags recovery;
    /// The port's neighbour epoch when `path` got its destination MAC; 0 if it has none.
    std::uint32_t neighbour_epoch = 0;
    ProtectionDomain* pd = nullptr;
    CompletionQueue* send_cq = nullptr;
    CompletionQueue* receive_cq = nullptr;
    std::uint64_t context = 0;
    QpAttributes attributes;

    RequesterState requester;
    WorkQueue<SendEntry> send_queue;
    wire::RocePath path;
    std::uint32_t max_sges = 0;
    Share share;

    ResponderState responder;
    WorkQueue<ReceiveEntry> receive_queue;

    std::optional<QpFailure> failure;
    SharedReceiveQueue* shared_receives = nullptr;
    /// If `is_datagram`.
    std::unique_ptr<DatagramState> datagrams;
    /// If it `has_receipts`.
    std::unique_ptr<Flight> flight;
    AsyncEvents* events = nullptr;
    /// The one that it was made in. `pd` differs only in an XRC QP, which works in that of the latest SRQ.
    ProtectionDomain* home = nullptr;
    std::uint32_t latest_srq = 0;
    std::int32_t owner = 0;
    bool places_last_byte_last = false;
    bool has_heard_peer = false;

    void report(AsyncEvent::Kind kind) const {
        if (events != nullptr) {
            events->push_back({kind, context});
        }
    }

    bool is_datagram() const { return service == Service::unreliable_datagram; }
    bool is_plain() const { return service == Service::reliable_connection; }
    /// Nothing answers its packets.
    bool is_unreliable() const { return service >= Service::unreliable_connection; }
    wire::OpcodeFamily family() const {
        if (is_plain()) {
            return wire::OpcodeFamily::rc;
        }
        return is_unreliable() ? wire::OpcodeFamily::uc : wire::OpcodeFamily::xrc;
    }
    bool is_paced() const { return pacing != Pacing::free; }
    std::uint32_t slot() const { return slot_of(qpn); }
    std::uint32_t mtu() const { return 1U << attributes.mtu_shift; }

    /// It doubles with each retry up to four times its value, as the standard allows.
    Duration full_timeout() const {
        return attributes.ack_timeout * (1 << std::min<int>(requester.retries, 2));
    }

    /// An empty message still takes one.
    std::uint32_t packets_for(std::uint32_t length) const {
        return length == 0 ? 1 : ((length - 1) >> attributes.mtu_shift) + 1;
    }

    /// For a PSN of the requester's that is not yet acknowledged.
    Sequence sequence_of(Psn psn) const {
        return requester.acknowledged + ((psn.value() - requester.acknowledged) & Psn::mask);
    }

    /// The request that holds a packet which is posted and not yet acknowledged.
    SendEntry& request_at(Sequence packet) {
        assert(packet >= requester.acknowledged && packet < requester.posted);
        std::uint32_t first = 0;
        for (std::uint32_t count = send_queue.size(); count > 1; count -= count / 2) {
            first += send_queue[first + count / 2].first <= packet ? count / 2 : 0;
        }
        return send_queue[first];
    }

    /// Where a packet of a request begins in its message.
    std::uint32_t offset_of(const SendEntry& entry, Sequence packet) const {
        return static_cast<std::uint32_t>((packet - entry.first) << attributes.mtu_shift);
    }
};

}  // namespace spindrift::rnic
