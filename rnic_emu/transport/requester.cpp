#include "rnic_emu/transport/requester.hpp"

#include <utility>

namespace spindrift::rnic {
namespace {

using wire::Attempt;
using wire::Opcode;

void fail_locally(Transport& transport, QueuePair& qp, SendEntry& entry) {
    entry.status = Status::local_protection_error;
    if (&entry == &qp.send_queue.front()) {
        transport.fail_requester(qp, entry.status);
    }
}

/// Some responders acknowledge only when asked, so a long message asks now and then, and so does the
/// packet that fills the window.
bool asks_for_ack(const QueuePair& qp) {
    constexpr Sequence interval = 64;
    const RequesterState& requester = qp.requester;
    const std::uint32_t window = qp.attributes.window;
    const Sequence after = requester.next + 1;
    const Sequence unasked = after - std::max(requester.awaited, requester.acknowledged);
    return unasked >= std::min<Sequence>(interval, window / 2) ||
           (after - requester.acknowledged >= window && requester.awaited <= requester.acknowledged);
}

void await(Transport& transport, QueuePair& qp, Sequence end) {
    RequesterState& requester = qp.requester;
    if (std::exchange(requester.awaited, std::max(requester.awaited, end)) <= requester.acknowledged) {
        transport.restart_ack_timer(qp);
    }
}

void count_as_sent(Transport& transport, QueuePair& qp, Sequence end, bool is_awaited) {
    RequesterState& requester = qp.requester;
    ++transport.counters.data_packets;
    if (requester.next < requester.sent) [[unlikely]] {
        ++transport.counters.retransmitted_packets;
        ++requester.resent_packets;
    }
    if (is_awaited) {
        await(transport, qp, end);
    }
    requester.next = end;
    requester.sent = std::max(requester.sent, end);
    assert(requester.is_in_order());
}

void count_as_resent(Transport& transport, QueuePair& qp, Sequence end) {
    ++transport.counters.data_packets;
    ++transport.counters.retransmitted_packets;
    ++qp.requester.resent_packets;
    await(transport, qp, end);
}

wire::Reth reth_of(const SendEntry& entry, std::uint32_t offset, std::uint32_t end) {
    return {wire::Be64{entry.remote_address + offset}, wire::Be32{entry.rkey}, wire::Be32{end - offset}};
}

[[gnu::always_inline]] inline wire::Bth marked(const QueuePair& qp, const wire::Bth& bth, Attempt attempt) {
    return wire::with_attempt(bth, qp.attributes.marks_attempts ? attempt : Attempt::unmarked);
}

/// Adds a request to the burst, and gives the place for the extension headers that RC has too.
[[gnu::always_inline]] inline std::byte* add_request(QueuePair& qp, const SendEntry& entry, wire::Bth bth,
                                                     std::uint32_t length, std::uint32_t telemetry_length,
                                                     BurstWriter& writer) {
    if (!qp.is_plain()) [[unlikely]] {
        bth.opcode = wire::in_family(qp.family(), bth.opcode);
    }
    std::byte* extension = writer.add(qp, bth, length, telemetry_length);
    if (qp.service == Service::extended_connection && extension != nullptr) [[unlikely]] {
        wire::store(extension, wire::Be32{entry.remote_srq & 0xffffff});
        extension += wire::xrc_header_length;
    }
    return extension;
}

bool write_fetch(QueuePair& qp, const SendEntry& entry, Sequence first, Sequence end, Attempt attempt,
                 BurstWriter& writer) {
    const Opcode atomic = entry.operation == Operation::fetch_add ? Opcode::fetch_add : Opcode::compare_swap;
    const Opcode opcode = entry.operation == Operation::read ? Opcode::read_request : atomic;
    std::byte* extension = add_request(
        qp, entry,
        marked(qp, wire::Bth::make(opcode, qp.attributes.remote_qpn, Psn{first}, 0, true), attempt), 0, 0,
        writer);
    if (extension == nullptr) {
        return false;
    }
    if (opcode == Opcode::read_request) {
        wire::store(extension, reth_of(entry, qp.offset_of(entry, first),
                                       end < entry.end ? qp.offset_of(entry, end) : entry.length));
    } else {
        wire::store(extension, wire::AtomicEth{wire::Be64{entry.remote_address}, wire::Be32{entry.rkey},
                                               wire::Be64{entry.swap_or_add}, wire::Be64{entry.compare}});
    }
    return true;
}

[[gnu::always_inline]] inline bool write_data(Transport& transport, QueuePair& qp, SendEntry& entry,
                                              Sequence sequence, bool asks, Attempt attempt,
                                              BurstWriter& writer) {
    struct Piece {
        const Region* region;
        std::uint64_t address;
        std::uint32_t length;
    };

    const std::uint32_t offset = qp.offset_of(entry, sequence);
    const std::uint32_t length = std::min(entry.length - offset, qp.mtu());
    std::array<Piece, limits::sges> pieces;
    std::size_t piece_count = 0;
    const auto find_piece = [&](Key key, std::uint64_t address, std::uint32_t bytes) {
        const Region* region = transport.regions.check(key, qp.pd, address, bytes, Access::local_read);
        pieces[piece_count++] = {region, address, bytes};
        return region != nullptr;
    };
    if (!qp.send_queue.for_each_piece(entry, offset, length, find_piece)) [[unlikely]] {
        fail_locally(transport, qp, entry);
        return false;
    }

    const bool is_write = entry.operation == Operation::write;
    const bool first = sequence == entry.first;
    const bool last = sequence + 1 == entry.end;
    const bool solicits = last && entry.solicited && (!is_write || entry.has_immediate);
    Opcode opcode = wire::segment_opcode(is_write ? Opcode::write_first : Opcode::send_first, first, last,
                                         entry.has_immediate);
    if (entry.invalidates && last) [[unlikely]] {
        opcode = first ? Opcode::send_only_invalidate : Opcode::send_last_invalidate;
    }
    const auto bth = wire::Bth::make(opcode, qp.attributes.remote_qpn, Psn{sequence},
                                     wire::padding_for(length), asks, solicits);
    std::byte* extension =
        add_request(qp, entry, marked(qp, bth, attempt), length, qp.attributes.telemetry_length(), writer);
    if (extension == nullptr) [[unlikely]] {
        return false;
    }
    if (is_write && first) {
        wire::view_as<wire::Reth>(extension) = reth_of(entry, 0, entry.length);
        extension += sizeof(wire::Reth);
    }
    if (last && entry.has_immediate) {
        wire::view_as<wire::Be32>(extension).set(entry.immediate);
    }
    for (const Piece& piece : std::span{pieces}.first(piece_count)) {
        writer.gather(*piece.region, piece.address, piece.length);
    }
    return true;
}

/// Packets that differ only in their PSN, their RETH and their payload, and whose memory has been checked.
struct Run {
    std::uint32_t packets = 1;
    const Region* region = nullptr;
};

bool is_alike(const SendEntry& entry, const SendEntry& model) {
    return entry.length == model.length && entry.operation == model.operation && entry.sges.count == 1 &&
           entry.status == Status::success && entry.solicited == model.solicited && !entry.has_immediate &&
           !entry.fenced;
}

/// From the next packet on: the middle of a long message, or short messages that are alike.
Run find_run(const Transport& transport, const QueuePair& qp, std::uint32_t most, std::uint32_t bytes) {
    const RequesterState& requester = qp.requester;
    const SendEntry& entry = qp.send_queue[requester.cursor];
    if (most < 2 || !qp.is_plain() || requester.next < requester.sent || !qp.recovery.gaps.empty() ||
        entry.fetches() || entry.length == 0 || !is_alike(entry, entry)) {
        return {};
    }
    const std::uint32_t cost = std::clamp(entry.length, scheduler::min_packet_cost, qp.mtu());
    most = std::min(
        {most, (bytes - 1) / cost + 1,
         qp.attributes.window - static_cast<std::uint32_t>(requester.next - requester.acknowledged)});
    const Sge& sge = qp.send_queue.first_sge(entry);
    Run run{1, transport.regions.check(sge.lkey, qp.pd, sge.address, sge.length, Access::local_read)};
    if (run.region == nullptr) {
        return {};
    }
    if (entry.end - entry.first > 1) {
        run.packets =
            requester.next == entry.first
                ? 1
                : static_cast<std::uint32_t>(std::min<Sequence>(most, entry.end - 1 - requester.next));
        return run;
    }
    for (most = std::min(most, qp.send_queue.size() - requester.cursor); run.packets < most; ++run.packets) {
        const SendEntry& next = qp.send_queue[requester.cursor + run.packets];
        const Sge& source = qp.send_queue.first_sge(next);
        if (!is_alike(next, entry) || source.lkey != sge.lkey ||
            !run.region->covers(source.address, entry.length)) {
            break;
        }
    }
    return run;
}

/// The run's first packet has just been sent.
void repeat_middle(Transport& transport, QueuePair& qp, const Run& run, BurstWriter& writer) {
    const SendEntry& entry = qp.send_queue[qp.requester.cursor];
    const std::uint64_t start = qp.send_queue.first_sge(entry).address;
    const Opcode opcode = entry.operation == Operation::write ? Opcode::write_middle : Opcode::send_middle;
    writer.repeat(run.packets - 1, *run.region, [&](std::uint32_t /*index*/, wire::Bth& bth) {
        const Sequence sequence = qp.requester.next;
        const bool asks = asks_for_ack(qp);
        bth = marked(qp, wire::Bth::make(opcode, qp.attributes.remote_qpn, Psn{sequence}, 0, asks),
                     Attempt::first);
        count_as_sent(transport, qp, sequence + 1, asks);
        return start + qp.offset_of(entry, sequence);
    });
}

/// The same. Each asks for an ACK, and the first has started the timer.
void repeat_message(Transport& transport, QueuePair& qp, const Run& run, BurstWriter& writer) {
    RequesterState& requester = qp.requester;
    const WorkQueue<SendEntry>& queue = qp.send_queue;
    const std::uint32_t count =
        writer.repeat(run.packets - 1, *run.region, [&](std::uint32_t index, wire::Bth& bth) {
            const SendEntry& entry = queue[requester.cursor + index];
            const std::uint64_t address = queue.first_sge(entry).address;
            bth.set_psn(Psn{entry.first});
            if (entry.operation == Operation::write) {
                wire::view_as<wire::Reth>(reinterpret_cast<std::byte*>(&bth + 1)) =
                    reth_of(entry, 0, entry.length);
            }
            return address;
        });
    transport.counters.data_packets += count;
    requester.cursor += count;
    requester.awaited = requester.sent = requester.next += count;
}

}  // namespace

std::uint32_t withdraw_unsent(QueuePair& qp) {
    std::uint32_t count = 0;
    for (; !qp.send_queue.empty() && qp.send_queue.back().first >= qp.requester.sent; ++count) {
        qp.requester.posted = qp.send_queue.back().first;
        qp.send_queue.drop_back();
    }
    return count;
}

void send_request(Transport& transport, QueuePair& qp, BurstWriter& writer) {
    assert(can_send_request(transport, qp));
    RequesterState& requester = qp.requester;
    SendEntry& entry = qp.send_queue[requester.cursor];
    assert(requester.next >= entry.first && requester.next < entry.end);
    const Attempt attempt = requester.next < requester.sent ? Attempt::again : Attempt::first;
    if (!entry.fetches()) {
        const bool last = requester.next + 1 == entry.end;
        const bool asks = (last || asks_for_ack(qp)) && !qp.is_unreliable();
        if (write_data(transport, qp, entry, requester.next, asks, attempt, writer)) [[likely]] {
            count_as_sent(transport, qp, requester.next + 1, asks);
            requester.cursor += last ? 1 : 0;
        }
    } else if (write_fetch(qp, entry, requester.next, entry.end, attempt, writer)) {
        // A READ that has gone back asks for the rest.
        count_as_sent(transport, qp, entry.end, true);
        ++requester.fetches_in_flight;
        ++requester.cursor;
    }
}

void send_requests(Transport& transport, QueuePair& qp, BurstWriter& writer, std::uint32_t bytes) {
    const std::uint32_t cost_before = writer.cost();
    while (writer.has_room() && writer.cost() - cost_before < bytes && can_send_request(transport, qp)) {
        const Run run =
            find_run(transport, qp, writer.room_for_repeats(), bytes - (writer.cost() - cost_before));
        const std::uint32_t cursor = qp.requester.cursor;
        send_request(transport, qp, writer);
        // A burst that found no buffer has no room.
        if (run.packets > 1 && writer.has_room()) {
            (qp.requester.cursor == cursor ? repeat_middle : repeat_message)(transport, qp, run, writer);
        }
    }
}

void resend_data(Transport& transport, QueuePair& qp, SendEntry& entry, Sequence sequence,
                 BurstWriter& writer) {
    if (write_data(transport, qp, entry, sequence, true, Attempt::repair, writer)) {
        count_as_resent(transport, qp, sequence + 1);
    }
}

void resend_fetch(Transport& transport, QueuePair& qp, const SendEntry& entry, Sequence first, Sequence end,
                  BurstWriter& writer) {
    if (write_fetch(qp, entry, first, end, Attempt::repair, writer)) {
        count_as_resent(transport, qp, end);
    }
}

void fail_request(Transport& transport, QueuePair& qp, Psn psn) {
    RequesterState& requester = qp.requester;
    const Sequence failed = requester.acknowledged + (psn - Psn{requester.acknowledged});
    requester.fetches_in_flight = 0;
    for (requester.cursor = 0; requester.cursor < qp.send_queue.size(); ++requester.cursor) {
        SendEntry& entry = qp.send_queue[requester.cursor];
        if (failed < entry.end) {
            requester.next = failed;
            fail_locally(transport, qp, entry);
            return;
        }
        requester.fetches_in_flight += entry.fetches() ? 1 : 0;
    }
}

}  // namespace spindrift::rnic
