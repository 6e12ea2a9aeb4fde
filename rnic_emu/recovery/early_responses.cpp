#include "rnic_emu/recovery/early_responses.hpp"

namespace spindrift::rnic::recovery {
namespace {

template <Scheme S>
Room enter_answered(S& scheme, Transport& transport, QueuePair& qp, Sequence end) {
    const Psn base{qp.requester.acknowledged};
    if (!transport.recovery.open(scheme, transport.now, qp, Gap::responses, base)) {
        return Room::exhausted;
    }
    const auto holes = scheme.store().holes(qp, Gap::responses);
    Room room = Room::enough;
    for (Sequence from = 0; room == Room::enough && (from = qp.sequence_of(holes.end())) < end;) {
        const SendEntry& entry = qp.request_at(from);
        const Sequence until = std::min(entry.end, end);
        if (entry.fetches()) {
            room = holes.extend(base, Psn{until}, 0);
            qp.recovery.repairs.add(Repair::holes);
        } else {
            room = holes.extend(base, Psn{from}, static_cast<std::uint32_t>(until - from));
        }
    }
    return room;
}

/// Only the oldest READ is placed early, and never its last packet: as in order, its last byte comes last.
bool can_place(const QueuePair& qp, Sequence sequence, const Arrival& response) {
    const SendEntry& entry = qp.send_queue[0];
    return entry.operation == Operation::read && response.traits.kind == wire::PacketKind::read_response &&
           sequence + 1 < entry.end && response.length == qp.mtu();
}

template <Scheme S>
Room keep(S& scheme, Transport& transport, QueuePair& qp, Sequence sequence, const Arrival& response) {
    const auto holes = scheme.store().holes(qp, Gap::responses);
    const bool is_newest = response.psn - holes.end() >= 0;
    if (!is_newest && holes.next_missing(response.psn) != response.psn) {
        ++transport.counters.duplicate_packets;
        return Room::enough;
    }
    ReorderBuffer& buffer = transport.recovery.reorder_buffer();
    const bool places = can_place(qp, sequence, response);
    if (!places && !buffer.has_room(qp.slot(), Gap::responses)) {
        ++transport.counters.reorder_buffer_full;
        if (S::goes_back_when_full) {
            transport.recovery.close(qp, Gap::responses);
        }
        return Room::out_of_reach;
    }
    const Room room =
        is_newest ? holes.extend(Psn{qp.requester.acknowledged}, response.psn, 1) : holes.fill(response.psn);
    if (room != Room::enough) {
        return room;
    }
    if (!is_newest) {
        scheme.on_refetched(qp, response.psn);
    }
    const SendEntry& entry = qp.send_queue[0];
    if (!places) {
        buffer.hold(qp.slot(), Gap::responses, response.psn, response.packet);
    } else if (!transport.scatter(qp.send_queue, entry, qp.offset_of(entry, sequence), response.payload,
                                  response.length, {&qp, response.psn, Payload::of_response})) {
        transport.fail_requester(qp, Status::local_protection_error);
    }
    return Room::enough;
}

bool can_go_on(Transport& transport, QueuePair& qp, Room room) {
    if (room == Room::exhausted) {
        transport.recovery.on_exhausted(transport.now, qp, Gap::responses);
    }
    return room != Room::exhausted;
}

}  // namespace

Sequence answered(Transport& transport, const QueuePair& qp) {
    Sequence end = qp.requester.acknowledged;
    if (qp.recovery.gaps.has(Gap::responses)) {
        transport.recovery.visit(
            qp, [&](auto& scheme) { end = qp.sequence_of(scheme.store().holes(qp, Gap::responses).end()); });
    }
    return end;
}

bool note_answered(Transport& transport, QueuePair& qp, Sequence end) {
    Room room = Room::enough;
    transport.recovery.visit(qp, [&](auto& scheme) { room = enter_answered(scheme, transport, qp, end); });
    return can_go_on(transport, qp, room);
}

bool keep_early_response(Transport& transport, QueuePair& qp, Sequence sequence, const Arrival& response) {
    Room room = Room::enough;
    transport.recovery.visit(qp,
                             [&](auto& scheme) { room = keep(scheme, transport, qp, sequence, response); });
    return can_go_on(transport, qp, room) &&
           (qp.recovery.gaps.has(Gap::responses) || qp.state == QpState::error);
}

Sequence first_missing_response(Transport& transport, QueuePair& qp) {
    const Psn base{qp.requester.acknowledged};
    Psn missing = base;
    transport.recovery.visit(qp, [&](auto& scheme) {
        const auto holes = scheme.store().holes(qp, Gap::responses);
        if (holes.end() - base <= 0) {
            transport.recovery.close(qp, Gap::responses);
            return;
        }
        holes.drop_before(base);
        missing = holes.next_missing(base);
        if (missing != base) {
            transport.recovery.note_lookup(scheme, Pipeline::receive);
        }
    });
    return qp.sequence_of(missing);
}

}  // namespace spindrift::rnic::recovery
