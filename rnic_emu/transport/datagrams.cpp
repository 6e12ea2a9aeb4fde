#include "rnic_emu/transport/datagrams.hpp"

#include "rnic_emu/transport/posting.hpp"
#include "rnic_emu/transport/requester.hpp"

namespace spindrift::rnic {
namespace {

/// A request whose Q_Key has this bit uses the QP's own.
constexpr std::uint32_t own_queue_key = 1U << 31;

}  // namespace

std::errc post_datagram(Transport& transport, QueuePair& qp, const SendRequest& request,
                        const DatagramRoute& route) {
    if (request.operation != Operation::send || request.invalidates) {
        return std::errc::invalid_argument;
    }
    // One that is not sent must not take the PSNs of several packets.
    const std::errc error = post_send(
        transport, qp,
        route.is_oversized ? SendRequest{.id = request.id, .signalled = request.signalled} : request);
    if (error == std::errc{} && qp.state != QpState::error) {
        qp.datagrams->unsent.push_back(route);
    }
    return error;
}

void send_datagram(Transport& transport, QueuePair& qp, BurstWriter& writer) {
    SendEntry& entry = qp.send_queue[qp.requester.cursor];
    const DatagramRoute& route = qp.datagrams->unsent.front();
    const auto find = [&](Key key, std::uint64_t address, std::uint32_t length) {
        return transport.regions.check(key, qp.pd, address, length, Access::local_read);
    };
    if (!qp.send_queue.for_each_piece(entry, 0, entry.length, find)) {
        entry.status = Status::local_protection_error;
        return;
    }
    const wire::Opcode opcode =
        entry.has_immediate ? wire::Opcode::ud_send_only_immediate : wire::Opcode::ud_send_only;
    std::byte* extension =
        writer.add(qp,
                   wire::Bth::make(opcode, route.qpn, Psn{entry.first}, wire::padding_for(entry.length),
                                   false, entry.solicited),
                   entry.length);
    if (extension == nullptr) {
        return;
    }
    const std::uint32_t queue_key =
        (route.queue_key & own_queue_key) != 0 ? qp.datagrams->queue_key : route.queue_key;
    wire::store(extension, wire::Deth{wire::Be32{queue_key}, wire::Be32{qp.qpn}});
    if (entry.has_immediate) {
        wire::store(extension + sizeof(wire::Deth), wire::Be32{entry.immediate});
    }
    qp.send_queue.for_each_piece(entry, 0, entry.length,
                                 [&](Key key, std::uint64_t address, std::uint32_t length) {
                                     writer.gather(*find(key, address, length), address, length);
                                     return true;
                                 });
    ++transport.counters.datagrams_sent;
    drop_datagram(qp);
}

void drop_datagram(QueuePair& qp) {
    qp.datagrams->unsent.drop_front();
    qp.requester.sent = ++qp.requester.next;
    ++qp.requester.cursor;
}

void retire_datagrams(Transport& transport, QueuePair& qp) {
    RequesterState& requester = qp.requester;
    for (; requester.cursor > 0; --requester.cursor) {
        requester.completed_bytes += qp.send_queue.front().length;
        transport.complete_send(qp, Status::success);
    }
    requester.acknowledged = requester.next;
    if (!qp.send_queue.empty() && qp.send_queue.front().status != Status::success) {
        transport.fail_requester(qp, qp.send_queue.front().status);
    }
}

void receive_datagram(Transport& transport, QueuePair& qp, const Arrival& arrival, Drops& drops) {
    const wire::Frame& frame = arrival.frame;
    if (arrival.traits.kind != wire::PacketKind::datagram) {
        ++drops.bad_opcode;
        return;
    }
    const auto& deth = frame.extension<wire::Deth>();
    if (deth.queue_key.get() != qp.datagrams->queue_key) {
        ++drops.bad_queue_key;
        return;
    }
    if (!has_receive(qp)) {
        ++drops.no_receive;
        return;
    }
    const ReceiveEntry& entry = qp.receive_queue.front();
    const std::uint32_t length = routing_header_length + arrival.length;
    if (length > entry.length) {
        ++drops.oversized_datagram;
        return;
    }
    const std::uint32_t header_length = frame.is_ipv4() ? sizeof(wire::Ipv4Header) : sizeof(wire::Ipv6Header);
    const auto place = [&](std::uint32_t offset, std::byte* bytes, std::uint32_t count) {
        return transport.scatter(qp.receive_queue, entry, offset, bytes, count,
                                 {&qp, arrival.psn, Payload::of_send});
    };
    if (!place(routing_header_length - header_length, frame.data + frame.network_offset, header_length) ||
        !place(routing_header_length, arrival.payload, arrival.length)) {
        transport.fail_receive(qp, Status::local_protection_error);
        transport.fail_responder(qp, wire::Syndrome::remote_operational_error, arrival.psn);
        return;
    }
    ++transport.counters.datagrams_received;
    transport.counters.received_bytes += arrival.length;
    transport.delivery.complete(qp, {.id = entry.id,
                                     .qp_context = qp.context,
                                     .qpn = qp.qpn,
                                     .length = length,
                                     .immediate = arrival.traits.immediate ? frame.immediate().get() : 0,
                                     .status = Status::success,
                                     .operation = Operation::receive,
                                     .has_immediate = arrival.traits.immediate,
                                     .solicited = frame.bth().solicited(),
                                     .source_qpn = deth.source_qpn.get() & 0xffffff,
                                     .network = frame.is_ipv4() ? Network::ipv4 : Network::ipv6});
    qp.receive_queue.drop_front();
}

}  // namespace spindrift::rnic
