#include "rnic_emu/transport/early_responses.hpp"

namespace spindrift::rnic::recovery {
namespace {

Room enter_answered(Scheme& scheme, Transport& transport, QueuePair& qp, Sequence end) {
    const Psn base{qp.requester.acknowledged};
    if (!transport.recovery.open(transport.now, qp, Gap::responses, base)) {
        return Room::exhausted;
    }
    const GapOf gap{qp, Gap::responses};
    Room room = Room::enough;
    for (Sequence from = 0; room == Room::enough && (from = qp.sequence_of(scheme.end(gap))) < end;) {
        const SendEntry& entry = qp.request_at(from);
        const Sequence until = std::min(entry.end, end);
        if (entry.fetches()) {
            room = scheme.extend(gap, base, Psn{until}, 0);
        } else {
            room = scheme.extend(gap, base, Psn{from}, static_cast<std::uint32_t>(until - from));
        }
    }
    if (room != Room::exhausted) {
        wait_or_refetch(transport, qp);
    }
    return room;
}

/// Only the oldest READ is placed early, and never its last packet: as in order, its last byte comes last.
bool can_place(const QueuePair& qp, Sequence sequence, const Arrival& response) {
    const SendEntry& entry = qp.send_queue[0];
    return entry.operation == Operation::read && response.traits.kind == wire::PacketKind::read_response &&
           sequence + 1 < entry.end && response.length == qp.mtu();
}

Room keep(Scheme& scheme, Transport& transport, QueuePair& qp, Sequence sequence, const Arrival& response) {
    const GapOf gap{qp, Gap::responses};
    const bool is_newest = response.psn - scheme.end(gap) >= 0;
    if (!is_newest && scheme.next_missing(gap, response.psn) != response.psn) {
        ++transport.counters.duplicate_packets;
        return Room::enough;
    }
    ReorderBuffer& buffer = transport.recovery.reorder_buffer();
    const bool places = can_place(qp, sequence, response);
    if (!places && !buffer.has_room(qp.slot(), Gap::responses)) {
        ++transport.counters.reorder_buffer_full;
        if (scheme.traits.goes_back_when_full) {
            transport.recovery.close(qp, Gap::responses);
        }
        return Room::out_of_reach;
    }
    const Room room = is_newest ? scheme.extend(gap, Psn{qp.requester.acknowledged}, response.psn, 1)
                                : scheme.fill(gap, response.psn);
    if (room != Room::enough) {
        return room;
    }
    if (!is_newest) {
        scheme.on_filled(transport.now, gap, response.frame.bth());
        if (wire::attempt_of(response.frame.bth()) != wire::Attempt::first) {
            scheme.on_refetched(qp, response.psn);
        }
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
    return qp.recovery.gaps.has(Gap::responses)
               ? qp.sequence_of(transport.recovery.of(qp).end({qp, Gap::responses}))
               : qp.requester.acknowledged;
}

void wait_or_refetch(Transport& transport, QueuePair& qp) {
    Scheme& scheme = transport.recovery.of(qp);
    const GapOf gap{qp, Gap::responses};
    transport.recovery.begin_wait(transport.now, qp, gap.gap);
    if (scheme.lost_below(gap) - scheme.next_missing(gap, scheme.cursor(gap)) > 0) {
        qp.recovery.repairs.add(Repair::holes);
    }
}

bool note_answered(Transport& transport, QueuePair& qp, Sequence end) {
    return can_go_on(transport, qp, enter_answered(transport.recovery.of(qp), transport, qp, end));
}

bool keep_early_response(Transport& transport, QueuePair& qp, Sequence sequence, const Arrival& response) {
    return can_go_on(transport, qp, keep(transport.recovery.of(qp), transport, qp, sequence, response)) &&
           (qp.recovery.gaps.has(Gap::responses) || qp.state == QpState::error);
}

Sequence first_missing_response(Transport& transport, QueuePair& qp) {
    Scheme& scheme = transport.recovery.of(qp);
    const GapOf gap{qp, Gap::responses};
    const Psn base{qp.requester.acknowledged};
    if (scheme.end(gap) - base <= 0) {
        transport.recovery.close(qp, Gap::responses);
        return qp.requester.acknowledged;
    }
    scheme.drop_before(gap, base);
    const Psn missing = scheme.next_missing(gap, base);
    if (missing != base) {
        transport.recovery.note_lookup(scheme, Pipeline::receive);
    }
    return qp.sequence_of(missing);
}

}  // namespace spindrift::rnic::recovery
