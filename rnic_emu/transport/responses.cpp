#include "rnic_emu/transport/responses.hpp"

#include "rnic_emu/transport/early_requests.hpp"

namespace spindrift::rnic {
namespace {

using wire::Aeth;
using wire::Bth;
using wire::Opcode;
using wire::Syndrome;

bool send_aeth(QueuePair& qp, BurstWriter& writer, Psn psn, Aeth aeth) {
    std::byte* extension = writer.add(qp, acknowledgement(qp, psn));
    if (extension != nullptr) {
        wire::view_as<Aeth>(extension) = aeth;
    }
    return extension != nullptr;
}

void send_atomic_result(Transport& transport, QueuePair& qp, BurstWriter& writer) {
    const Response& response = qp.responder.responses.front();
    if (std::byte* extension =
            writer.add(qp, Bth::make(Opcode::atomic_acknowledge, qp.attributes.remote_qpn, response.psn))) {
        wire::view_as<wire::AtomicAckEth>(extension) = {Aeth::make(Syndrome::ack, response.msn),
                                                        wire::Be64{response.address_or_original}};
        ++transport.counters.acks_sent;
        qp.responder.responses.drop_front();
    }
}

/// The region is gone. A duplicate may be stale, and its owner may rightly have deregistered since, so that
/// NAK leaves the QP alone: a requester that still waits fails on it, and any other ignores it.
void refuse_read(Transport& transport, QueuePair& qp, BurstWriter& writer) {
    const Response& response = qp.responder.responses.front();
    if (!response.is_duplicate) {
        transport.fail_responder(qp, Syndrome::remote_access_error, response.psn);
    } else if (send_aeth(qp, writer, response.psn, Aeth::make(Syndrome::remote_access_error, response.msn))) {
        ++transport.counters.naks_sent;
        qp.responder.responses.drop_front();
    }
}

void send_read_response(Transport& transport, QueuePair& qp, BurstWriter& writer) {
    Response& response = qp.responder.responses.front();
    const std::uint64_t address = response.address_or_original;
    const Region* region =
        transport.regions.check(response.rkey, qp.pd, address, response.length, Access::remote_read);
    if (region == nullptr && response.length > 0) [[unlikely]] {
        refuse_read(transport, qp, writer);
        return;
    }
    const std::uint32_t length = std::min(response.length, qp.mtu());
    const Opcode opcode = wire::read_response_opcode(!response.has_begun, response.packets == 1);
    Bth bth = Bth::make(opcode, qp.attributes.remote_qpn, response.psn, wire::padding_for(length));
    if (qp.attributes.marks_attempts) {
        bth = wire::with_attempt(bth, response.is_duplicate ? wire::Attempt::repair : wire::Attempt::first);
    }
    std::byte* extension = writer.add(qp, bth, length, qp.attributes.telemetry_length());
    if (extension == nullptr) [[unlikely]] {
        return;
    }
    if (wire::traits(opcode).aeth) {
        wire::view_as<Aeth>(extension) = Aeth::make(Syndrome::ack, response.msn);
    }
    if (length > 0) {
        writer.gather(*region, address, length);
    }
    ++transport.counters.data_packets;
    transport.counters.retransmitted_packets += response.is_duplicate ? 1 : 0;

    response.has_begun = true;
    response.psn += 1;
    response.address_or_original += length;
    response.length -= length;
    if (--response.packets == 0) {
        qp.responder.responses.drop_front();
    }
}

/// Where QPs spray, it takes its packet's source port. So does an ACK that follows, and no one path is vital.
void send_receipt(Transport& transport, QueuePair& qp, BurstWriter& writer) {
    RingQueue<Flight::Receipt>& owed = qp.flight->owed;
    const Flight::Receipt& receipt = owed.front();
    if (qp.attributes.sprays) {
        qp.path.set_source_port(receipt.source_port);
    }
    Bth bth = Bth::make(Opcode::receipt, qp.attributes.remote_qpn, receipt.psn);
    wire::set_bits(bth, receipt.telemetry ? wire::bth_bit::has_telemetry : 0);
    if (std::byte* extension = writer.add(qp, bth, 0, receipt.telemetry ? sizeof(wire::Telemetry) : 0)) {
        wire::store(extension, receipt.header);
        if (receipt.telemetry) {
            wire::store(extension + sizeof receipt.header, *receipt.telemetry);
        }
        ++transport.counters.receipts_sent;
        owed.drop_front();
        qp.responder.owes_receipt = !owed.empty();
    }
}

}  // namespace

void send_response(Transport& transport, QueuePair& qp, BurstWriter& writer) {
    if (qp.responder.responses.front().is_atomic) {
        send_atomic_result(transport, qp, writer);
    } else {
        send_read_response(transport, qp, writer);
    }
}

void send_ack(Transport& transport, QueuePair& qp, BurstWriter& writer) {
    assert(can_send_ack(transport, qp));
    ResponderState& responder = qp.responder;
    if (responder.owes_receipt) {
        send_receipt(transport, qp, writer);
        return;
    }
    if (responder.nak_state == ResponderState::NakState::owed) {
        if (send_aeth(qp, writer, responder.expected_psn, Aeth::make(responder.nak, responder.msn))) {
            ++(wire::is_rnr_nak(responder.nak) ? transport.counters.rnr_naks_sent
                                               : transport.counters.naks_sent);
            responder.nak_state = ResponderState::NakState::sent;
            responder.owes_ack = false;
            responder.unacknowledged = 0;
        }
        return;
    }
    if (qp.recovery.gaps.has(recovery::Gap::requests) && recovery::send_report(transport, qp, writer))
        [[unlikely]] {
        return;
    }
    // A backlog beyond one burst means that the port was blocked, and then one ACK serves for all of it.
    std::uint32_t left =
        responder.unacknowledged - std::min(responder.unacknowledged, transport.ack_interval(qp));
    left = left < max_burst ? left : 0;
    const auto later_messages = std::popcount(responder.message_ends & ((std::uint64_t{1} << left) - 1));
    if (send_aeth(qp, writer, responder.expected_psn - 1 - left,
                  Aeth::make(Syndrome::ack, responder.msn - later_messages))) {
        ++transport.counters.acks_sent;
        responder.unacknowledged = left;
        responder.owes_ack &= left > 0;
    }
}

}  // namespace spindrift::rnic
