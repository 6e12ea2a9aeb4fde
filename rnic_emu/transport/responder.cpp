// Section numbers are those of the InfiniBand Architecture Specification, volume 1.
#include "rnic_emu/transport/responder.hpp"

#include "rnic_emu/api/siblings.hpp"
#include "rnic_emu/transport/early_requests.hpp"
#include "rnic_emu/transport/response_queue.hpp"

namespace spindrift::rnic {
namespace {

using wire::PacketKind;
using wire::Syndrome;

void advance(ResponderState& state, std::uint32_t packets) {
    state.expected_psn += packets;
    state.nak_state = ResponderState::NakState::none;
}

void accept_data(Transport& transport, ResponderState& state, PacketKind kind, std::uint32_t length,
                 bool last) {
    transport.counters.received_bytes += length;
    state.placed = last ? 0 : state.placed + length;
    state.message = last ? PacketKind::unknown : kind;
    state.message_ends = state.message_ends << 1 | (last ? 1 : 0);
    state.msn += last ? 1 : 0;
    transport.counters.received_messages += last ? 1 : 0;
    ++state.unacknowledged;
    advance(state, 1);
}

class Responder {
public:
    Responder(Transport& transport, QueuePair& qp, const Arrival& request)
        : transport_(transport), qp_(qp), state_(qp.responder), request_(request) {}

    void receive() {
        if (const Syndrome verdict = execute(); verdict == Syndrome::rnr_nak) [[unlikely]] {
            state_.nak_state = ResponderState::NakState::owed;
            state_.nak = wire::rnr_nak(qp_.attributes.rnr_timer_code);
            transport_.recovery.close(qp_, recovery::Gap::requests);
        } else if (verdict != Syndrome::ack) [[unlikely]] {
            if (state_.message == PacketKind::send && !qp_.receive_queue.empty()) {
                transport_.fail_receive(qp_, status_of(verdict));
            }
            transport_.fail_responder(qp_, verdict, request_.psn);
        }
    }

    /// IBA 9.8.2.2: whatever is amiss costs that message, and the next one that begins is taken.
    bool receive_unreliably() {
        const bool follows = request_.psn == std::exchange(state_.expected_psn, request_.psn);
        transport_.counters.out_of_sequence_packets += follows ? 0 : 1;
        if (!follows || request_.traits.first) {
            abandon_message();
        }
        const Syndrome verdict = execute();
        if (verdict != Syndrome::ack) {
            abandon_message();
            state_.expected_psn += 1;
        }
        state_.owes_ack = false;
        state_.unacknowledged = 0;
        return verdict != Syndrome::rnr_nak;
    }

private:
    void abandon_message() {
        state_.message = PacketKind::unknown;
        state_.placed = 0;
    }

    /// Changes nothing unless it gives `ack`, except to fail the receive that was at fault.
    /// The checks are those of IBA 9.7.4.1.
    Syndrome execute() {
        if (!is_in_order() || !has_valid_length()) [[unlikely]] {
            return Syndrome::invalid_request;
        }
        switch (request_.traits.kind) {
            case PacketKind::write:
                return execute_write();
            case PacketKind::send:
                return execute_send();
            case PacketKind::read_request:
                return execute_read();
            case PacketKind::atomic:
                return execute_atomic();
            default:
                return Syndrome::invalid_request;
        }
    }

    bool is_in_order() const {
        return state_.message == (request_.traits.first ? PacketKind::unknown : request_.traits.kind);
    }

    /// Every packet of a message but its last is full, and only a message's one packet may be empty.
    bool has_valid_length() const {
        if (!request_.traits.last) {
            return request_.length == qp_.mtu() && request_.frame.bth().padding() == 0;
        }
        return request_.length <= qp_.mtu() && (request_.length > 0 || request_.traits.first);
    }

    /// IBA 9.7.4.1.5.
    const Region* check_remote(Key rkey, std::uint64_t address, std::uint64_t length, Access access) const {
        const Region* region = transport_.regions.check(rkey, qp_.pd, address, length, access);
        return region != nullptr && (region->window_of == 0 || region->window_of == qp_.qpn) ? region
                                                                                             : nullptr;
    }

    Syndrome execute_write() {
        Key rkey = state_.write_rkey;
        std::uint64_t address = state_.write_address;
        std::uint32_t length = state_.write_length;
        if (request_.traits.first) {
            const auto& reth = request_.frame.extension<wire::Reth>();
            rkey = reth.rkey.get();
            address = reth.address.get();
            length = reth.length.get();
        }
        const std::uint32_t left = length - state_.placed;
        if (length > max_message_length ||
            (request_.traits.last ? left != request_.length : left <= request_.length)) [[unlikely]] {
            return Syndrome::invalid_request;
        }
        // The whole rest is checked, so that a message that overruns its region writes nothing.
        // An empty WRITE has no region: its rkey is not looked at.
        const Region* region = check_remote(rkey, address + state_.placed, left, Access::remote_write);
        if (!allows(qp_.attributes.access, Access::remote_write) || (region == nullptr && length > 0))
            [[unlikely]] {
            return Syndrome::remote_access_error;
        }
        if (request_.traits.immediate && !has_receive(qp_)) [[unlikely]] {
            return Syndrome::rnr_nak;
        }
        if (length > 0 && request_.payload != nullptr) {
            transport_.delivery.place(
                region->transfer(address + state_.placed, request_.payload, request_.length),
                {&qp_, request_.psn, Payload::of_write});
        }
        state_.write_rkey = rkey;
        state_.write_address = address;
        state_.write_length = length;
        if (request_.traits.immediate) {
            complete_receive(Operation::receive_write_immediate);
        }
        return accept();
    }

    Syndrome execute_send() {
        if (!has_receive(qp_)) [[unlikely]] {
            return Syndrome::rnr_nak;
        }
        const ReceiveEntry& entry = qp_.receive_queue.front();
        if (request_.length > entry.length - state_.placed) [[unlikely]] {
            return refuse_send(Status::local_length_error, Syndrome::invalid_request);
        }
        if (request_.traits.invalidates &&
            !transport_.regions.invalidate(request_.frame.immediate().get(), qp_.qpn)) [[unlikely]] {
            return Syndrome::invalid_request;
        }
        if (!transport_.scatter(qp_.receive_queue, entry, state_.placed, request_.payload, request_.length,
                                {&qp_, request_.psn, Payload::of_send})) [[unlikely]] {
            return refuse_send(Status::local_protection_error, Syndrome::remote_operational_error);
        }
        if (request_.traits.last) {
            complete_receive(Operation::receive);
        }
        return accept();
    }

    Syndrome refuse_send(Status status, Syndrome nak) {
        transport_.fail_receive(qp_, status);
        state_.message = PacketKind::unknown;
        return nak;
    }

    void complete_receive(Operation operation) {
        Completion& completion = *transport_.delivery.place_for(qp_, operation, true);
        fill_in(completion, qp_.receive_queue.front().id, qp_.context, qp_.qpn,
                state_.placed + request_.length, Status::success, operation);
        completion.has_immediate = request_.traits.immediate;
        completion.has_invalidated = request_.traits.invalidates;
        completion.source_qpn = qp_.latest_srq;
        completion.immediate =
            request_.traits.immediate || request_.traits.invalidates ? request_.frame.immediate().get() : 0;
        completion.solicited = request_.frame.bth().solicited();
        completion.psn = request_.psn;
        qp_.receive_queue.drop_front();
    }

    Syndrome accept() {
        state_.owes_ack |= request_.frame.bth().ack_request();
        accept_data(transport_, state_, request_.traits.kind, request_.length, request_.traits.last);
        return Syndrome::ack;
    }

    [[gnu::noinline]] Syndrome execute_read() {
        const Response read = read_response(qp_, request_);
        if (request_.length != 0 || read.length > max_message_length || !make_room_for_response(qp_)) {
            return Syndrome::invalid_request;
        }
        if (!allows(qp_.attributes.access, Access::remote_read) ||
            (read.length > 0 && check_remote(read.rkey, read.address_or_original, read.length,
                                             Access::remote_read) == nullptr)) {
            return Syndrome::remote_access_error;
        }
        return accept_fetch(read);
    }

    [[gnu::noinline]] Syndrome execute_atomic() {
        const auto& header = request_.frame.extension<wire::AtomicEth>();
        const std::uint64_t address = header.address.get();
        if (request_.length != 0 || address % sizeof(std::uint64_t) != 0 || !make_room_for_response(qp_)) {
            return Syndrome::invalid_request;
        }
        const Region* region =
            check_remote(header.rkey.get(), address, sizeof(std::uint64_t), Access::remote_atomic);
        if (!allows(qp_.attributes.access, Access::remote_atomic) || region == nullptr) {
            return Syndrome::remote_access_error;
        }
        // It must see the WRITEs before it. If one of those fails, its NAK is the one to send.
        transport_.finish_placements();
        if (qp_.state == QpState::error) {
            return Syndrome::ack;
        }

        Siblings* siblings = transport_.siblings;
        if (siblings != nullptr) {
            siblings->begin_atomic();
        }
        const std::optional<std::uint64_t> original = modify(*region, header);
        if (siblings != nullptr) {
            siblings->end_atomic();
        }
        if (!original) {
            return Syndrome::remote_operational_error;
        }

        accept_fetch(
            {.psn = request_.psn, .packets = 1, .address_or_original = *original, .is_atomic = true});
        if (state_.atomics.size() == qp_.attributes.responder_resources) {
            state_.atomics.drop_front();
        }
        state_.atomics.push_back(state_.responses.back());
        return Syndrome::ack;
    }

    /// Gives the word as it was, unless the memory is gone.
    std::optional<std::uint64_t> modify(const Region& region, const wire::AtomicEth& header) {
        std::uint64_t value = 0;
        const Transfer transfer =
            region.transfer(header.address.get(), reinterpret_cast<std::byte*>(&value), sizeof value);
        HostMemory& memory = *qp_.pd->memory;
        if (memory.gather({&transfer, 1}) == 0) {
            return std::nullopt;
        }
        const std::uint64_t original = value;
        const bool adds = request_.frame.bth().opcode == wire::Opcode::fetch_add;
        value = header.swap_or_add.get() + (adds ? original : 0);
        if ((adds || original == header.compare.get()) && memory.scatter({&transfer, 1}) == 0) {
            return std::nullopt;
        }
        return original;
    }

    /// The response acknowledges everything before it.
    Syndrome accept_fetch(const Response& response) {
        state_.responses.push_back(response).msn = ++state_.msn;
        state_.unacknowledged = 0;
        state_.owes_ack = false;
        state_.has_served_fetches = true;
        ++transport_.counters.received_messages;
        advance(state_, response.packets);
        return Syndrome::ack;
    }

    Transport& transport_;
    QueuePair& qp_;
    ResponderState& state_;
    const Arrival& request_;
};

}  // namespace

std::errc post_receive(Transport& transport, QueuePair& qp, const ReceiveRequest& request) {
    if (qp.state == QpState::reset || request.sges.size() > qp.max_sges || qp.shared_receives != nullptr) {
        return std::errc::invalid_argument;
    }
    if (qp.receive_queue.full()) {
        return std::errc::not_enough_memory;
    }
    push_receive(qp.receive_queue, request);
    if (qp.state == QpState::error) {
        transport.flush_queues(qp);
    }
    return {};
}

void execute_request(Transport& transport, QueuePair& qp, const Arrival& request) {
    assert(request.psn == qp.responder.expected_psn);
    Responder{transport, qp, request}.receive();
}

bool receive_unreliably(Transport& transport, QueuePair& qp, const Arrival& request) {
    return Responder{transport, qp, request}.receive_unreliably();
}

void pass_placed_packet(Transport& transport, QueuePair& qp) {
    const std::uint32_t left = qp.responder.write_length - qp.responder.placed;
    accept_data(transport, qp.responder, PacketKind::write, std::min(left, qp.mtu()), left <= qp.mtu());
}

/// IBA 9.7.4.1.2: a PSN is the expected one, a duplicate, or out of sequence.
[[gnu::flatten]] void receive_request(Transport& transport, QueuePair& qp, const Arrival& request) {
    const std::int32_t distance = request.psn - qp.responder.expected_psn;
    if (distance > 0) [[unlikely]] {
        recovery::receive_early_request(transport, qp, request);
    } else if (distance < 0) [[unlikely]] {
        ++transport.counters.duplicate_packets;
        answer_duplicate(qp, request);
    } else {
        execute_request(transport, qp, request);
        if (qp.recovery.gaps.has(recovery::Gap::requests)) [[unlikely]] {
            recovery::catch_up_requests(transport, qp, request);
        }
    }
}

}  // namespace spindrift::rnic
