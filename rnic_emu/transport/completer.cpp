#include "rnic_emu/transport/completer.hpp"

#include <utility>

#include "rnic_emu/recovery/go_back_n.hpp"

namespace spindrift::rnic {
namespace {

using wire::PacketKind;
using wire::Syndrome;

class Completer {
public:
    Completer(Transport& transport, QueuePair& qp) : transport_(transport), qp_(qp), state_(qp.requester) {}

    void receive(const Arrival& response) {
        const std::int32_t distance = response.psn - Psn{state_.acknowledged};
        if (distance < 0) {
            transport_.counters.duplicate_packets +=
                response.traits.kind == PacketKind::read_response ? 1 : 0;
            return;
        }
        const Sequence sequence = state_.acknowledged + static_cast<Sequence>(distance);
        const Syndrome syndrome =
            response.traits.aeth ? response.frame.extension<wire::Aeth>().syndrome() : Syndrome::ack;
        if (sequence >= state_.sent || !is_known(syndrome)) [[unlikely]] {
            ++transport_.counters.senseless_responses;
        } else if (!wire::is_ack(syndrome)) [[unlikely]] {
            on_nak(sequence, syndrome);
        } else if (response.traits.kind == PacketKind::acknowledge) {
            acknowledge_before(sequence + 1);
        } else if (acknowledge_before(sequence)) {
            on_fetched(response);
        } else {
            ++transport_.counters.out_of_sequence_packets;
        }
    }

    /// A QP that has asked for nothing, because it waits for its turn, has no reason to resend.
    void on_timer(bool is_cut_off) {
        const bool was_waiting = std::exchange(state_.waiting_for_rnr, false);
        if (was_waiting || qp_.send_queue.empty() || (state_.awaited <= state_.acknowledged && !is_cut_off)) {
            transport_.restart_ack_timer(qp_);
        } else {
            ++transport_.counters.timeouts;
            retry();
        }
    }

private:
    static bool is_known(Syndrome syndrome) {
        return wire::is_ack(syndrome) || wire::is_rnr_nak(syndrome) ||
               (syndrome >= Syndrome::sequence_error && syndrome <= Syndrome::remote_operational_error);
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
        if (state_.acknowledged < end && !state_.went_back) {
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
            fits = entry.operation == Operation::read &&
                   length == std::min(entry.length - offset, qp_.mtu()) &&
                   response.traits.last == (state_.acknowledged + 1 == entry.end);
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

    void on_nak(Sequence sequence, Syndrome syndrome) {
        const bool is_rnr = wire::is_rnr_nak(syndrome);
        ++(is_rnr ? transport_.counters.rnr_naks_received : transport_.counters.naks_received);
        if (!acknowledge_before(sequence)) {
            return;
        }
        if (is_rnr) {
            wait_for_receiver(static_cast<std::uint8_t>(syndrome));
        } else if (syndrome != Syndrome::sequence_error) {
            transport_.fail_requester(qp_, status_of(syndrome));
        } else if (!state_.heard_rnr) {
            // Linux follows an RNR NAK with a sequence NAK for the same PSN, which reports no loss.
            retry();
        }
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

void receive_response(Transport& transport, QueuePair& qp, const Arrival& response) {
    Completer{transport, qp}.receive(response);
}

void expire_timer(Transport& transport, QueuePair& qp, bool is_cut_off) {
    Completer{transport, qp}.on_timer(is_cut_off);
}

}  // namespace spindrift::rnic
