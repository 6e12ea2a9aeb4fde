// What the QPs of one device share, and how a QP completes its requests or fails.
#pragma once

#include "common/core/timer_queue.hpp"
#include "rnic_emu/api/counters.hpp"
#include "rnic_emu/qp/shared_receive_queue.hpp"
#include "rnic_emu/recovery/recovery.hpp"
#include "rnic_emu/transport/delivery.hpp"

namespace spindrift::rnic {

class Siblings;

struct Transport {
    Transport(const Settings& settings, Rate line_rate, std::span<const TrafficClass> classes,
              std::uint64_t seed, PacketPool& pool)
        : ack_every(settings.ack_every), recovery(settings, line_rate, classes, seed, pool, counters) {}

    Time now;
    /// The most packets that one ACK covers.
    std::uint32_t ack_every;
    Counters counters;
    RegionTable regions;
    /// By QP slot: the ACK timeout, the recovery scheme's or the RNR wait.
    TimerQueue timers;
    Delivery delivery;
    rnic::recovery::Recovery recovery;
    Siblings* siblings = nullptr;

    /// Beside receipts, ACKs only complete messages and free the send queue.
    std::uint32_t ack_interval(const QueuePair& qp) const {
        return qp.attributes.has_receipts() ? std::max(ack_every, 16U) : ack_every;
    }

    /// The recovery scheme's timer runs first, while the peer owes an answer.
    void restart_ack_timer(QueuePair& qp) {
        const Duration early = qp.attributes.early_timeout;
        if (early > Duration{} && early < qp.attributes.ack_timeout && qp.requester.awaits_answer()) {
            qp.requester.timer = RequesterState::Timer::recovery_scheme;
            qp.requester.silences = 0;
            timers.set(qp.slot(), now + early);
        } else {
            start_full_timeout(qp);
        }
    }

    /// It runs while the send queue holds anything.
    void start_full_timeout(QueuePair& qp) {
        qp.requester.timer = RequesterState::Timer::ack_timeout;
        if (qp.attributes.ack_timeout == Duration{} || qp.send_queue.empty()) {
            timers.cancel(qp.slot());
        } else {
            timers.set(qp.slot(), now + qp.full_timeout());
        }
    }

    void count_timeout(QueuePair& qp, Duration waited);

    /// Takes the oldest request off the send queue.
    void complete_send(QueuePair& qp, Status status) {
        assert(!qp.send_queue.empty());
        const SendEntry& entry = qp.send_queue.front();
        if (Completion* place =
                delivery.place_for(qp, entry.operation, entry.signalled || status != Status::success)) {
            fill_in(*place, entry.id, qp.context, qp.qpn, entry.length, status, entry.operation);
        }
        qp.send_queue.drop_front();
    }

    void fail_receive(QueuePair& qp, Status status);

    /// Enters the error state, where every request is flushed.
    void flush_queues(QueuePair& qp);

    void fail(QueuePair& qp, QpFailure failure);
    /// The oldest request fails with `status`, and the QP with it.
    void fail_requester(QueuePair& qp, Status status);

    /// Sends a fatal NAK for `psn`, behind the responses to earlier requests, and fails the QP.
    void fail_responder(QueuePair& qp, wire::Syndrome nak, Psn psn);

    /// Its completion queue had no room for this one. A message that nobody can receive is not acknowledged.
    void fail_by_overrun(QueuePair& qp, const Completion& lost);

    /// Queues a range of a request's scatter list for placement. False, and nothing queued, if a key refuses
    /// it.
    template <typename Entry>
    bool scatter(const WorkQueue<Entry>& queue, const Entry& entry, std::uint32_t offset, std::byte* payload,
                 std::uint32_t length, const Placement& placement) {
        const auto check = [&](Key key, std::uint64_t address, std::uint32_t piece) {
            return regions.check(key, placement.qp->pd, address, piece, Access::local_write);
        };
        if (entry.sges.count > 1 && !queue.for_each_piece(entry, offset, length, check)) {
            return false;
        }
        return queue.for_each_piece(
            entry, offset, length, [&](Key key, std::uint64_t address, std::uint32_t piece) {
                const Region* region = check(key, address, piece);
                if (region != nullptr && payload != nullptr) {
                    delivery.place(region->transfer(address, payload, piece), placement);
                    payload += piece;
                }
                return region != nullptr;
            });
    }

    /// Places what is queued, and fails the QPs whose memory refused it.
    void finish_placements();

    void list_hot(HotLines& hot) const {
        hot.add_between(now, delivery);
        recovery.list_hot(hot);
        timers.list_hot(hot);
    }
};

/// A received RC packet whose ICRC was right.
struct Arrival {
    const wire::Frame& frame;
    wire::OpcodeTraits traits;
    Psn psn;
    std::uint32_t length;
    std::byte* payload;  ///< Null if it is elided.
    Packet packet;

    static Arrival of(const QueuePair& qp, Packet packet, const wire::Frame& frame) {
        const wire::Bth& bth = frame.bth();
        const std::uint32_t skipped =
            telemetry_in(qp, packet, frame) != nullptr ? sizeof(wire::Telemetry) : 0;
        return {frame,
                wire::traits(bth.opcode),
                bth.psn(),
                frame.payload_length() - skipped,
                packet.is_elided() ? nullptr : frame.payload() + skipped,
                packet};
    }

    static const wire::Telemetry* telemetry_in(const QueuePair& qp, Packet packet, const wire::Frame& frame) {
        if (qp.attributes.receipts == Receipts::off) [[likely]] {
            return nullptr;
        }
        return wire::Telemetry::in(frame, packet.stored().size());
    }
};

/// The status that a fatal NAK gives the request that caused it.
Status status_of(wire::Syndrome nak);

}  // namespace spindrift::rnic
