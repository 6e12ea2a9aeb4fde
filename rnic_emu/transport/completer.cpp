#include "rnic_emu/transport/completer.hpp"

#include <utility>

#include "rnic_emu/recovery/early_responses.hpp"
#include "rnic_emu/recovery/go_back_n.hpp"
#include "rnic_emu/recovery/repairs.hpp"

namespace spindrift::rnic {
namespace {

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
            on_fetched(response);
        } else {
            on_early_response(sequence, response);
        }
        if (!qp_.recovery.gaps.empty()) [[unlikely]] {
            catch_up();
        }
        return syndrome == Syndrome::sequence_error && qp_.attributes.slows_down_on_nak;
    }

    /// A QP that has asked for nothing, because it waits for its turn, has no reason to resend.
    void on_timer(bool is_cut_off) {
        const bool was_waiting = std::exchange(state_.waiting_for_rnr, false);
        if (was_waiting || qp_.send_queue.empty() || (state_.awaited <= state_.acknowledged && !is_cut_off)) {
            transport_.restart_ack_timer(qp_);
        } else if (state_.is_timer_early) {
            recovery::on_early_timeout(transport_, qp_);
        } else {
            transport_.count_timeout(qp_, qp_.full_timeout());
            retry();
        }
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
        if (!qp_.attributes.takes_reports || nak.traits.kind != PacketKind::acknowledge ||
            nak.length != sizeof(wire::SackEth) || nak.packet.stored().size() < nak.frame.icrc_offset()) {
            return false;
        }
        const wire::SackEth& sack = sack_of(nak);
        return sack.newest() - nak.psn > 0 && qp_.sequence_of(sack.newest()) < state_.sent &&
               (sack.arrived.get() & 1) != 0;
    }

    /// Any response confirms the SENDs and WRITEs before it. False if it also skips a READ or an atomic,
    /// whose response must then be lost, or if the QP failed.
    bool acknowledge_before(Sequence end) {
        const Sequence before = state_.acknowledged;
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
        if (state_.acknowledged < end && !state_.went_back &&
            !(qp_.attributes.resends_selectively && recovery::note_answered(transport_, qp_, end))) {
            retry();
        }
        return state_.acknowledged == end;
    }

    /// `end` lies within the oldest request, or at its end.
    void advance_to(Sequence end) {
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
        state_.went_back = state_.heard_rnr = state_.waiting_for_rnr = false;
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
            // Whether it is a FIRST says nothing: Linux answers a resumed READ with a MIDDLE, others do not.
            // A part that was asked for again has a LAST of its own.
            fits = entry.operation == Operation::read &&
                   length == std::min(entry.length - offset, qp_.mtu()) &&
                   (response.traits.last == (state_.acknowledged + 1 == entry.end) ||
                    qp_.attributes.resends_selectively);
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
            on_fetched(Arrival::of(packet, frame));
        } else {
            transport_.counters.received_bytes += qp_.mtu();  // It was placed when it came.
            advance_to(state_.acknowledged + 1);
        }
    }

    void on_nak(Sequence sequence, Syndrome syndrome, const Arrival& nak) {
        const bool is_rnr = wire::is_rnr_nak(syndrome);
        ++(is_rnr ? transport_.counters.rnr_naks_received : transport_.counters.naks_received);
        const bool is_oldest = acknowledge_before(sequence);
        if (syndrome == Syndrome::sequence_error) {
            // Linux follows an RNR NAK with a sequence NAK for the same PSN, which reports no loss.
            if (!state_.heard_rnr && !has_failed() && (is_oldest || !state_.went_back)) {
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
        if (!qp_.attributes.resends_selectively || (qp_.attributes.takes_reports && nak.length == 0)) {
            if (!has_only_just_gone_back()) {
                retry();
            }
            return;
        }
        if (sequence != recovery::answered(transport_, qp_)) {
            return;
        }
        const bool is_going_back = state_.went_back || state_.next < state_.sent;
        if (nak.length == 0) {
            qp_.recovery.repairs.add(recovery::Repair::expected);
        } else if (!is_going_back && !recovery::take_report(transport_, qp_, nak.psn, sack_of(nak))) {
            retry();
        }
    }

    /// It takes two packets to show a responder a gap, so a NAK that comes now is a copy of the last.
    bool has_only_just_gone_back() const {
        return state_.went_back && state_.next < state_.sent && state_.next <= state_.acknowledged + 1;
    }

    void wait_for_receiver(std::uint8_t timer_code) {
        if (state_.waiting_for_rnr) {
            return;
        }
        const std::uint8_t allowed = qp_.attributes.rnr_retry_count;
        if (allowed != endless_rnr_retries && state_.rnr_retries++ == allowed) {
            transport_.fail_requester(qp_, Status::rnr_retry_exceeded);
            return;
        }
        go_back_n::rewind(transport_, qp_);
        state_.retries = 0;
        state_.heard_rnr = state_.waiting_for_rnr = true;
        transport_.timers.set(qp_.slot(),
                              transport_.now + microseconds(wire::rnr_wait_microseconds(timer_code)));
    }

    void retry() {
        if (state_.retries++ == qp_.attributes.retry_count) {
            transport_.fail_requester(qp_, Status::retry_exceeded);
        } else {
            go_back_n::rewind(transport_, qp_);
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

void expire_timer(Transport& transport, QueuePair& qp, bool is_cut_off) {
    Completer{transport, qp}.on_timer(is_cut_off);
}

}  // namespace spindrift::rnic
