#include "rnic_emu/transport/early_requests.hpp"

#include "rnic_emu/transport/responder.hpp"
#include "rnic_emu/transport/responses.hpp"

namespace spindrift::rnic::recovery {
namespace {

using wire::Opcode;
using wire::PacketKind;

/// Only the WRITE in progress can be placed early: nothing before it is unfinished, so no order is at stake.
std::optional<Transfer> early_transfer(const Transport& transport, const QueuePair& qp,
                                       const Arrival& request, bool may_be_last) {
    const ResponderState& state = qp.responder;
    const Opcode opcode = request.frame.bth().opcode;
    if (state.message != PacketKind::write) {
        return std::nullopt;
    }
    const std::uint64_t offset = state.placed + std::uint64_t{qp.mtu()} * (request.psn - state.expected_psn);
    const bool fits = opcode == Opcode::write_middle
                          ? request.length == qp.mtu() && offset + request.length < state.write_length
                          : may_be_last && opcode == Opcode::write_last && request.length > 0 &&
                                request.length <= qp.mtu() && offset + request.length == state.write_length;
    if (!fits || !allows(qp.attributes.access, Access::remote_write)) {
        return std::nullopt;
    }
    const std::uint64_t address = state.write_address + offset;
    const Region* region =
        transport.regions.check(state.write_rkey, qp.pd, address, request.length, Access::remote_write);
    return region != nullptr ? std::optional{region->transfer(address, request.payload, request.length)}
                             : std::nullopt;
}

std::uint32_t psns_of(const QueuePair& qp, const Arrival& request) {
    if (request.traits.kind != PacketKind::read_request) {
        return 1;
    }
    const auto room = Psn::half_space - static_cast<std::uint32_t>(request.psn - qp.responder.expected_psn);
    return std::clamp(room - 1, 1U, qp.packets_for(request.frame.extension<wire::Reth>().length.get()));
}

/// False if the responder has to fall back to go-back-N.
bool keep(Scheme& scheme, Transport& transport, QueuePair& qp, const Arrival& request) {
    Recovery& recovery = transport.recovery;
    const Psn expected = qp.responder.expected_psn;
    const std::optional<Transfer> transfer = early_transfer(
        transport, qp, request, scheme.traits.places_last_packet_early && !qp.places_last_byte_last);
    if (!transfer && !recovery.reorder_buffer().has_room(qp.slot(), Gap::requests)) {
        ++transport.counters.reorder_buffer_full;
        if (scheme.traits.goes_back_when_full) {
            recovery.close(qp, Gap::requests);
        }
        return qp.recovery.gaps.has(Gap::requests);
    }
    if (!recovery.open(transport.now, qp, Gap::requests, expected)) {
        recovery.on_exhausted(transport.now, qp, Gap::requests);
        return false;
    }
    const GapOf gap{qp, Gap::requests};
    const Psn old_end = scheme.end(gap);
    const bool is_newest = request.psn - old_end >= 0;
    if (!is_newest && scheme.next_missing(gap, request.psn) != request.psn) {
        ++transport.counters.duplicate_packets;
        return true;
    }
    const std::uint32_t count = psns_of(qp, request);
    const Room room =
        is_newest ? scheme.extend(gap, expected, request.psn, count) : scheme.fill(gap, request.psn);
    if (room == Room::exhausted) {
        recovery.on_exhausted(transport.now, qp, Gap::requests);
    }
    if (room != Room::enough) {
        return room == Room::out_of_reach;
    }
    scheme.on_early_request(qp, old_end, request.psn, count);
    if (!is_newest) {
        scheme.on_filled(transport.now, gap, request.frame.bth());
    }
    if (!transfer) {
        recovery.reorder_buffer().hold(qp.slot(), Gap::requests, request.psn, request.packet);
    } else if (request.payload != nullptr) {
        transport.delivery.place(*transfer, {&qp, request.psn, Payload::of_write});
    }
    return true;
}

void run_next(Transport& transport, QueuePair& qp) {
    ResponderState& state = qp.responder;
    if (const Packet packet =
            transport.recovery.reorder_buffer().take(qp.slot(), Gap::requests, state.expected_psn)) {
        wire::Frame frame;
        packet.parse(frame);
        execute_request(transport, qp, Arrival::of(qp, packet, frame));
    } else if (state.message == PacketKind::write) {
        pass_placed_packet(transport, qp);
    } else {
        // Only a peer whose requests overlap in their PSNs gets here.
        transport.recovery.close(qp, Gap::requests);
    }
}

}  // namespace

void receive_early_request(Transport& transport, QueuePair& qp, const Arrival& request) {
    ++transport.counters.out_of_sequence_packets;
    Scheme* scheme = transport.recovery.find(qp);
    const bool reports = scheme != nullptr && scheme->traits.extends_wire;
    // After a plain NAK the requester goes back, unless that NAK is all that the scheme ever sends.
    const bool may_keep =
        reports ? qp.responder.nak_state == ResponderState::NakState::none : scheme != nullptr;
    if (may_keep && keep(*scheme, transport, qp, request) && reports) {
        wait_or_report(transport, qp);
    } else {
        qp.responder.nak_gap();
    }
}

void wait_or_report(Transport& transport, QueuePair& qp) {
    transport.recovery.begin_wait(transport.now, qp, Gap::requests);
    qp.responder.owes_ack |=
        transport.recovery.of(qp).lost_below({qp, Gap::requests}) - qp.responder.expected_psn > 0;
}

void catch_up_requests(Transport& transport, QueuePair& qp, const Arrival& filler) {
    ResponderState& state = qp.responder;
    const Psn before = state.expected_psn;
    Scheme& scheme = transport.recovery.of(qp);
    scheme.on_filled(transport.now, {qp, Gap::requests}, filler.frame.bth());
    transport.recovery.note_lookup(scheme, Pipeline::receive);
    state.owes_ack |= scheme.traits.extends_wire;
    while (qp.recovery.gaps.has(Gap::requests)) {
        const GapOf gap{qp, Gap::requests};
        if (scheme.end(gap) - state.expected_psn <= 0) {
            transport.recovery.close(qp, Gap::requests);
            break;
        }
        scheme.drop_before(gap, state.expected_psn);
        const Psn until = scheme.next_missing(gap, state.expected_psn);
        if (until == state.expected_psn) {
            break;
        }
        while (until - state.expected_psn > 0 && qp.recovery.gaps.has(Gap::requests)) {
            run_next(transport, qp);
        }
    }
    if (state.expected_psn != before && state.unacknowledged > 0) {
        // One ACK serves for all of them.
        state.unacknowledged = 1;
        state.owes_ack = true;
    }
}

bool send_report(Transport& transport, QueuePair& qp, BurstWriter& writer) {
    Scheme& scheme = transport.recovery.of(qp);
    const std::optional<wire::SackEth> sack = scheme.report(qp);
    if (!sack) {
        return false;
    }
    ResponderState& state = qp.responder;
    const bool has_more = scheme.has_news(qp);
    if (std::byte* extension = writer.add(qp, acknowledgement(qp, state.expected_psn), 0, sizeof *sack)) {
        wire::store(extension, wire::Aeth::make(wire::Syndrome::sequence_error, state.msn));
        wire::store(extension + sizeof(wire::Aeth), *sack);
        ++transport.counters.naks_sent;
        ++transport.counters.selective_naks_sent;
        state.owes_ack = has_more;
        state.unacknowledged = 0;
    }
    return true;
}

}  // namespace spindrift::rnic::recovery
