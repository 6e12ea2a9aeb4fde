// Section numbers are those of the InfiniBand Architecture Specification, volume 1.
#include "rnic_emu/transport/completer.hpp"

#include <utility>

#include "rnic_emu/transport/early_responses.hpp"
#include "rnic_emu/transport/repairs.hpp"

namespace spindrift::rnic {
namespace {

using Phase = RequesterState::Phase;
using recovery::Gap;
using wire::PacketKind;
using wire::Syndrome;

class Completer {
public:
    Completer(Transport& transport, QueuePair& qp) : transport_(transport), qp_(qp), state_(qp.requester) {}

    bool receive(const Arrival& response) {
        const std::int32_t distance = response.psn - Psn{state_.acknowledged};
        if (distance < 0) {
            transport_.counters.duplicate_packets +=
                response.traits.kind == PacketKind::read_response ? 1 : 0;
            return false;
        }
        const Sequence sequence = state_.acknowledged + static_cast<Sequence>(distance);
        const Syndrome syndrome =
            response.traits.aeth ? response.frame.extension<wire::Aeth>().syndrome() : Syndrome::ack;
        // IBA 9.7.6.1.1 and C9-120: an answer to what was never sent, or with a reserved code, is dropped.
        if (sequence >= state_.sent || !is_known(syndrome) ||
            (syndrome == Syndrome::sequence_error && !is_sensible_report(response))) [[unlikely]] {
            ++transport_.counters.senseless_responses;
            return false;
        }
        if (!wire::is_ack(syndrome)) [[unlikely]] {
            on_nak(sequence, syndrome, response);
        } else if (response.traits.kind == PacketKind::acknowledge) {
            acknowledge_before(sequence + 1);
        } else if (acknowledge_before(sequence)) {
            if (qp_.recovery.gaps.has(Gap::responses)) [[unlikely]] {
                transport_.recovery.of(qp_).on_filled(transport_.now, {qp_, Gap::responses},
                                                      response.frame.bth());
            }
            on_fetched(response);
        } else {
            on_early_response(sequence, response);
        }
        if (!qp_.recovery.gaps.empty()) [[unlikely]] {
            catch_up();
        }
        assert(has_failed() || state_.is_in_order());
        return syndrome == Syndrome::sequence_error;
    }

    /// A QP that has asked for nothing, because it waits for its turn, has no reason to resend.
    bool on_timer(bool is_cut_off) {
        const bool was_waiting = state_.phase == Phase::rnr_waiting;
        state_.phase = std::min(state_.phase, Phase::rnr_resending);
        if (was_waiting || qp_.send_queue.empty() || (!state_.awaits_answer() && !is_cut_off)) {
            transport_.restart_ack_timer(qp_);
            return false;
        }
        if (state_.timer == RequesterState::Timer::recovery_scheme) {
            return recovery::on_early_timeout(transport_, qp_);
        }
        transport_.count_timeout(qp_, qp_.full_timeout());
        retry();
        return true;
    }

private:
    static const wire::SackEth& sack_of(const Arrival& nak) {
        return wire::view_as<wire::SackEth>(nak.frame.payload());
    }

    /// A plain NAK is. An extended one must have been agreed on, and must tell of a packet that was sent.
    bool is_sensible_report(const Arrival& nak) const {
        if (nak.length == 0) {
            return true;
        }
        if (qp_.attributes.resends != Resends::reported || nak.traits.kind != PacketKind::acknowledge ||
            nak.length != sizeof(wire::SackEth) || nak.packet.stored().size() < nak.frame.icrc_offset()) {
            return false;
        }
        const wire::SackEth& sack = sack_of(nak);
        return sack.newest() - nak.psn > 0 && qp_.sequence_of(sack.newest()) < state_.sent &&
               (sack.arrived.get() & 1) != 0;
    }

    /// Any response confirms the SENDs and WRITEs before it (IBA 9.7.5.1.2). False if it also skips a READ or
    /// an atomic, whose response must then be lost, or if the QP failed.
    bool acknowledge_before(Sequence end) {
        const Sequence before = state_.acknowledged;
        retire_run(end);
        while (state_.acknowledged < end && !has_failed() && !qp_.send_queue.front().fetches()) {
            advance_to(std::min(end, qp_.send_queue.front().end));
        }
        if (has_failed()) [[unlikely]] {
            return false;
        }
        if (state_.acknowledged != before) {
            note_progress();
        }
        // Everything that was in flight behind the lost response tells of the same gap.
        if (state_.acknowledged < end && !has_gone_back() &&
            !(qp_.attributes.resends_selectively() && recovery::note_answered(transport_, qp_, end))) {
            retry();
        }
        return state_.acknowledged == end;
    }

    /// What `advance_to` does for each, for the oldest requests that end before `end` and need no further
    /// thought. The last of those is left to it.
    void retire_run(Sequence end) {
        WorkQueue<SendEntry>& queue = qp_.send_queue;
        CompletionQueue& cq = *qp_.send_cq;
        if (state_.cursor < 2 || queue.front().end >= end || transport_.delivery.holds_completions()) {
            return;
        }
        const std::uint32_t most = std::min(state_.cursor - 1, cq.room());
        const std::uint64_t context = qp_.context;
        const Qpn qpn = qp_.qpn;
        std::uint32_t count = 0;
        std::uint64_t bytes = 0;
        for (; count < most && queue[count].end < end && !queue[count].fetches() &&
               queue[count + 1].status == Status::success;
             ++count) {
            const SendEntry& entry = queue[count];
            bytes += entry.length;
            if (entry.signalled) {
                fill_in(cq.entries.grow_back(), entry.id, context, qpn, entry.length, Status::success,
                        entry.operation);
            }
        }
        state_.acknowledged = std::max(state_.acknowledged, queue[count].first);
        state_.completed_bytes += bytes;
        state_.cursor -= count;
        queue.drop_front(count);
        transport_.delivery.has_news |= count > 0;
    }

    /// `end` lies within the oldest request, or at its end.
    void advance_to(Sequence end) {
        assert(end > state_.acknowledged && end <= qp_.send_queue.front().end);
        state_.acknowledged = end;
        // After a rewind, answers to the earlier round can overtake the resends.
        state_.next = std::max(state_.next, end);
        const SendEntry& entry = qp_.send_queue.front();
        if (end < entry.end) {
            return;
        }
        if (state_.cursor > 0) {
            --state_.cursor;
            state_.fetches_in_flight -= entry.fetches() ? 1 : 0;
        }
        state_.completed_bytes += entry.length;
        transport_.complete_send(qp_, Status::success);
        if (!qp_.send_queue.empty() && qp_.send_queue.front().status != Status::success) [[unlikely]] {
            transport_.fail_requester(qp_, qp_.send_queue.front().status);
        }
    }

    void note_progress() {
        state_.retries = state_.rnr_retries = 0;
        state_.phase = Phase::advancing;
        qp_.recovery.repairs.take(recovery::Repair::expected);
        transport_.restart_ack_timer(qp_);
    }

    void on_fetched(const Arrival& response) {
        const SendEntry& entry = qp_.send_queue.front();
        const std::uint32_t offset = qp_.offset_of(entry, state_.acknowledged);
        std::byte* data = response.payload;
        std::uint32_t length = response.length;
        bool fits = false;
        if (response.traits.kind == PacketKind::read_response) {
            // Whether it is a FIRST says nothing: Linux answers a resumed READ (IBA 9.4.4) with a MIDDLE,
            // others do not. A part that was asked for again has a LAST of its own.
            fits = entry.operation == Operation::read &&
                   length == std::min(entry.length - offset, qp_.mtu()) &&
                   (response.traits.last == (state_.acknowledged + 1 == entry.end) ||
                    qp_.attributes.resends_selectively());
        } else {
            fits = entry.fetches() && entry.operation != Operation::read;
            // The value goes to memory in host order, straight from the frame.
            wire::Be64& original = response.frame.extension<wire::AtomicAckEth>().original;
            original.set_raw(original.get());
            data = data != nullptr ? reinterpret_cast<std::byte*>(&original) : nullptr;
            length = sizeof original;
        }
        if (!fits) [[unlikely]] {
            transport_.fail_requester(qp_, Status::bad_response);
            return;
        }
        if (!transport_.scatter(qp_.send_queue, entry, offset, data, length,
                                {&qp_, response.psn, Payload::of_response})) [[unlikely]] {
            transport_.fail_requester(qp_, Status::local_protection_error);
            return;
        }
        transport_.counters.received_bytes += response.length;
        advance_to(state_.acknowledged + 1);
        if (!has_failed()) {
            note_progress();
        }
    }

    void on_early_response(Sequence sequence, const Arrival& response) {
        ++transport_.counters.out_of_sequence_packets;
        if (qp_.recovery.gaps.has(Gap::responses) &&
            !recovery::keep_early_response(transport_, qp_, sequence, response)) {
            retry();
        }
    }

    /// Completes what no longer has a missing response before it.
    void catch_up() {
        for (Sequence until = 0;
             qp_.recovery.gaps.has(Gap::responses) &&
             (until = recovery::first_missing_response(transport_, qp_)) > state_.acknowledged;) {
            while (state_.acknowledged < until && !has_failed()) {
                pass_arrived(until);
            }
            if (!has_failed()) {
                note_progress();
            }
        }
        if (qp_.recovery.gaps.has(Gap::reported)) {
            recovery::follow_responder(transport_, qp_);
        }
    }

    void pass_arrived(Sequence until) {
        const SendEntry& entry = qp_.send_queue.front();
        if (!entry.fetches()) {
            advance_to(std::min(until, entry.end));
        } else if (const Packet packet = transport_.recovery.reorder_buffer().take(
                       qp_.slot(), Gap::responses, Psn{state_.acknowledged})) {
            wire::Frame frame;
            packet.parse(frame);
            on_fetched(Arrival::of(qp_, packet, frame));
        } else {
            transport_.counters.received_bytes += qp_.mtu();  // It was placed when it came.
            advance_to(state_.acknowledged + 1);
        }
    }

    /// IBA 9.7.6.1.2.
    void on_nak(Sequence sequence, Syndrome syndrome, const Arrival& nak) {
        const bool is_rnr = wire::is_rnr_nak(syndrome);
        ++(is_rnr ? transport_.counters.rnr_naks_received : transport_.counters.naks_received);
        const bool is_oldest = acknowledge_before(sequence);
        if (syndrome == Syndrome::sequence_error) {
            // Linux follows an RNR NAK with a sequence NAK for the same PSN, which reports no loss.
            if (state_.phase < Phase::rnr_resending && !has_failed() && (is_oldest || !has_gone_back())) {
                on_gap(sequence, nak);
            }
        } else if (is_oldest && is_rnr) {
            wait_for_receiver(static_cast<std::uint8_t>(syndrome));
        } else if (is_oldest) {
            transport_.fail_requester(qp_, status_of(syndrome));
        }
    }

    void on_gap(Sequence sequence, const Arrival& nak) {
        // Where reports are agreed on, a plain NAK means that the responder has kept nothing.
        if (!qp_.attributes.resends_selectively() ||
            (qp_.attributes.resends == Resends::reported && nak.length == 0)) {
            if (!has_only_just_gone_back()) {
                retry();
            }
            return;
        }
        if (sequence != recovery::answered(transport_, qp_)) {
            return;
        }
        const bool is_going_back = has_gone_back() || state_.next < state_.sent;
        if (nak.length == 0) {
            qp_.recovery.repairs.add(recovery::Repair::expected);
        } else if (!is_going_back && !recovery::take_report(transport_, qp_, nak.psn, sack_of(nak))) {
            retry();
        }
    }

    /// It takes two packets to show a responder a gap, so a NAK that comes now is a copy of the last.
    bool has_only_just_gone_back() const {
        return has_gone_back() && state_.next < state_.sent && state_.next <= state_.acknowledged + 1;
    }

    /// IBA 9.7.5.2.8: it waits for at least the time that the RNR NAK names.
    void wait_for_receiver(std::uint8_t timer_code) {
        if (state_.phase == Phase::rnr_waiting) {
            return;
        }
        const std::uint8_t allowed = qp_.attributes.rnr_retry_count;
        if (allowed != endless_rnr_retries && state_.rnr_retries++ == allowed) {
            transport_.fail_requester(qp_, Status::rnr_retry_exceeded);
            return;
        }
        rewind();
        state_.retries = 0;
        state_.phase = Phase::rnr_waiting;
        transport_.timers.set(qp_.slot(),
                              transport_.now + microseconds(wire::rnr_wait_microseconds(timer_code)));
    }

    /// Go-back-N: makes the oldest unacknowledged packet the next to send.
    void rewind() {
        state_.next = state_.awaited = state_.acknowledged;
        state_.cursor = 0;
        state_.fetches_in_flight = 0;
        state_.phase = std::max(state_.phase, Phase::went_back);
        transport_.recovery.close_requester(qp_);
        transport_.restart_ack_timer(qp_);
    }

    bool has_gone_back() const { return state_.phase != Phase::advancing; }

    /// IBA 9.7.6.1.3: timeouts, sequence NAKs and skipped responses use up one count of retries.
    void retry() {
        if (state_.retries++ == qp_.attributes.retry_count) {
            transport_.fail_requester(qp_, Status::retry_exceeded);
        } else {
            rewind();
        }
    }

    bool has_failed() const { return qp_.state == QpState::error; }

    Transport& transport_;
    QueuePair& qp_;
    RequesterState& state_;
};

}  // namespace

bool receive_response(Transport& transport, QueuePair& qp, const Arrival& response) {
    return Completer{transport, qp}.receive(response);
}

bool expire_timer(Transport& transport, QueuePair& qp, bool is_cut_off) {
    return Completer{transport, qp}.on_timer(is_cut_off);
}

}  // namespace spindrift::rnic
