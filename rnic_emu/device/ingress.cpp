#include "rnic_emu/device/ingress.hpp"

#include <cstring>
#include <utility>

#include "common/core/burst_icrcs.hpp"
#include "common/core/corruption.hpp"
#include "common/net/malformed.hpp"
#include "rnic_emu/transport/completer.hpp"
#include "rnic_emu/transport/datagrams.hpp"
#include "rnic_emu/transport/responder.hpp"

namespace spindrift::rnic {
namespace {

bool is_from(const wire::Frame& frame, const wire::IpAddress& peer) {
    return frame.is_ipv4() ? peer.is_v4() && peer.v4() == frame.ipv4().source : peer == frame.ipv6().source;
}

/// Up to the PSN. The frame is then as well-formed as the model, and for the same QP from the same peer.
[[gnu::always_inline]] inline bool has_same_headers(const wire::Frame& model, const std::byte* data) {
    // Two pieces that overlap cover IPv4's 50 bytes, and three IPv6's 70. The last word has the QPN.
    constexpr std::size_t piece = 32;
    const std::size_t last = model.extension_offset() - sizeof(wire::Be32) - piece;
    const auto is_same = [&](std::size_t at) { return std::memcmp(model.data + at, data + at, piece) == 0; };
    return is_same(last) && is_same(0) && (last <= piece || (last <= 2 * piece && is_same(piece)));
}

/// For a lane that is not the first: it learns who asks for the port's MAC, and leaves the answer to that.
void overhear(IpInterface& interface, Time now, Packet packet, const wire::Frame& frame) {
    using namespace wire;
    const auto message = IcmpMessage::parse(frame);
    const auto discovery = message ? Discovery::parse(frame, *message) : std::nullopt;
    const ArpMessage* arp = ArpMessage::parse(frame, packet.length());
    if (arp != nullptr ? arp->operation != ArpMessage::request : !discovery || !discovery->is_solicitation) {
        interface.receive(now, packet, frame);
        return;
    }
    const IpAddress sender = arp != nullptr ? IpAddress::from_v4(arp->sender) : frame.source();
    LinkAddress link = LinkAddress::of_sender(frame);
    link.mac = arp != nullptr ? arp->sender_mac : discovery->mac.value_or(link.mac);
    if (link.vlan == interface.settings().vlan && !link.mac.is_group() && interface.is_on_link(sender) &&
        !interface.owns(sender)) {
        const IpAddress target = arp != nullptr ? IpAddress::from_v4(arp->target) : discovery->target;
        interface.neighbours().learn(now, sender, link, interface.owns(target));
    }
}

}  // namespace

Ingress::Ingress(Datapath& nic, PrioritySet lossless, ConnectionManager& cm, HostFrames& host_frames)
    : nic_(nic), cm_(cm), host_frames_(host_frames) {
    if (nic.settings.host_rate || nic.transport.recovery.chip() != nullptr) {
        receive_buffer_ = std::make_unique<ReceiveBuffer>(nic.settings, nic.environment, lossless, nic.port,
                                                          nic.egress.pause_sender(), nic.pool, nic.drops);
    }
}

void Ingress::receive(std::span<Packet> burst) {
    nic_.transport.counters.rx_packets += burst.size();
    for (const Packet packet : burst) {
        nic_.transport.counters.rx_bytes += packet.length();
    }
    if (receive_buffer_) [[unlikely]] {
        process(trace == nullptr ? receive_buffer_->admit(burst) : admit_traced(burst));
        advance();
    } else {
        process(burst);
    }
}

void Ingress::advance() {
    if (!receive_buffer_) {
        return;
    }
    std::array<Packet, max_burst> room;
    recovery::ChipMemory* chip = nic_.transport.recovery.chip();
    const std::span<Packet> part = std::span{room}.first(chip != nullptr ? 1 : max_burst);
    while (const std::size_t count = receive_buffer_->take(nic_.transport.now, part)) {
        process(part.first(count));
        if (chip != nullptr) {
            receive_buffer_->stall(nic_.transport.now, chip->take_stall(recovery::Pipeline::receive));
        }
    }
}

void Ingress::process_plainly(std::span<Packet> burst) {
    if (burst.size() > 1 && nic_.egress.prefetcher().is_needed()) {
        nic_.egress.prefetcher().before_burst(burst);
    }
    for (std::span<const Packet> rest = burst; !rest.empty();) {
        wire::Frame frame;
        QueuePair* qp = receive_frame(rest.front(), frame);
        nic_.transport.delivery.has_news |=
            qp != nullptr ? qp->state != QpState::ready_to_send
                          : !frame.is_roce || frame.bth().opcode != wire::Opcode::receipt;
        rest = rest.subspan(qp != nullptr && rest.size() > 1 ? receive_run(*qp, frame, rest) : 1);
    }
    nic_.transport.finish_placements();
    nic_.fail_overrun_qps();
    nic_.transport.recovery.reorder_buffer().release(burst);

    for (QueuePair* qp : touched_) {
        qp->is_touched = false;
        nic_.egress.schedule(*qp);
    }
    touched_.clear();
}

inline std::size_t Ingress::receive_run(QueuePair& qp, const wire::Frame& first,
                                        std::span<const Packet> packets) {
    const std::uint32_t length = packets.front().length();
    std::size_t end = 1;
    while (end < packets.size() && packets[end].length() == length && !packets[end].is_elided() &&
           has_same_headers(first, packets[end].data())) {
        ++end;
    }
    if (end == 1) {
        return end;
    }
    std::array<wire::CrcState, max_burst> crcs;
    icrcs_up_to(first, first.icrc_offset(), packets.subspan(1, end - 1), &crcs[1]);
    wire::Frame frame = first;
    for (std::size_t index = 1; index < end; ++index) {
        frame.data = packets[index].data();
        if (qp.state == QpState::error ||
            wire::load<wire::CrcState>(frame.data + frame.icrc_offset()) != ~crcs[index]) {
            return index;
        }
        receive_connected(qp, Arrival::of(qp, packets[index], frame));
    }
    return end;
}

inline QueuePair* Ingress::receive_frame(Packet packet, wire::Frame& frame) {
    if (const wire::ParseError error = packet.parse(frame); error != wire::ParseError::none) [[unlikely]] {
        count_malformed(nic_.drops, error);
    } else if (!frame.is_roce) [[unlikely]] {
        receive_other(packet, frame);
    } else if (!nic_.port.is_addressed(frame)) [[unlikely]] {
        receive_for_group(packet, frame);
    } else if (!is_intact(packet, frame)) [[unlikely]] {
        ++nic_.transport.counters.icrc_errors;
    } else if (frame.bth().version() != 0) [[unlikely]] {
        ++nic_.drops.bad_roce_header;
    } else if (!frame.bth().in_default_partition()) [[unlikely]] {
        ++nic_.drops.bad_partition;
    } else {
        return receive_roce(packet, frame);
    }
    return nullptr;
}

void Ingress::receive_other(Packet packet, const wire::Frame& frame) {
    // Only the first lane counts what every lane gets.
    const bool is_copy = nic_.environment.lane != 0;
    nic_.transport.counters.rx_packets -= is_copy ? 1 : 0;
    nic_.transport.counters.rx_bytes -= is_copy ? packet.length() : 0;
    if (const wire::PfcFrame* pause = wire::PfcFrame::parse(packet.stored())) {
        nic_.transport.counters.pause_frames_received += is_copy ? 0 : 1;
        nic_.egress.pauses().obey(nic_.transport.now, *pause);
    } else if (is_copy) {
        overhear(nic_.port.interface(), nic_.transport.now, packet, frame);
        nic_.egress.resume_after_resolution();
    } else if (nic_.port.interface().receive(nic_.transport.now, packet, frame)) {
        nic_.egress.resume_after_resolution();
        host_frames_.pass_to_host(packet, frame, true);
    } else if (!host_frames_.receive_udp(packet, frame) && !host_frames_.pass_to_host(packet, frame, false)) {
        ++nic_.drops.not_roce;
    }
}

void Ingress::receive_for_group(Packet packet, const wire::Frame& frame) {
    const wire::IpAddress group = frame.destination();
    const std::uint16_t vlan = frame.has_vlan() ? frame.vlan_tag().vlan() : 0;
    auto each = nic_.attachments.lower_bound({group, 0});
    if (each == nic_.attachments.end() || each->first != group ||
        frame.bth().destination_qpn() != wire::multicast_qpn ||
        vlan != nic_.port.interface().settings().vlan) {
        ++nic_.drops.not_for_us;
    } else if (!is_intact(packet, frame)) {
        ++nic_.transport.counters.icrc_errors;
    } else {
        for (; each != nic_.attachments.end() && each->first == group; ++each) {
            if (QueuePair& qp = *nic_.qps.find(each->second);
                qp.state == QpState::ready_to_receive || qp.state == QpState::ready_to_send) {
                receive_datagram(nic_.transport, qp, Arrival::of(qp, packet, frame), nic_.drops);
            }
        }
    }
}

inline void Ingress::touch(QueuePair& qp) {
    if (!qp.is_touched) {
        if (qp.state == QpState::ready_to_receive && !std::exchange(qp.has_heard_peer, true)) {
            qp.report(AsyncEvent::Kind::established);
        }
        qp.is_touched = true;
        touched_.push_back(&qp);
    }
}

/// It is made into the RC packet that it stands for.
void Ingress::receive_like_rc(QueuePair& qp, Packet packet, wire::Frame frame) {
    touch(qp);
    const wire::Opcode opcode = frame.bth().opcode =
        wire::in_family(wire::OpcodeFamily::rc, frame.bth().opcode);
    if (qp.is_unreliable()) {
        const Arrival arrival = Arrival::of(qp, packet, frame);
        if (frame.ecn() == wire::Ecn::ce) {
            notice_congestion(qp, arrival);
        }
        nic_.drops.no_receive += receive_unreliably(nic_.transport, qp, arrival) ? 0 : 1;
        return;
    }
    if (!wire::traits(opcode).is_response()) {
        const std::uint32_t number = frame.extension<wire::Be32>().get() & 0xffffff;
        std::memmove(frame.data + wire::xrc_header_length, frame.data, frame.extension_offset());
        frame.data += wire::xrc_header_length;
        frame.datagram_end -= wire::xrc_header_length;
        SharedReceiveQueue* srq = nic_.srqs.find(number);
        const bool is_next = frame.bth().psn() == qp.responder.expected_psn;
        if (is_next && (srq == nullptr || srq->xrc_domain != qp.home ||
                        (!qp.receive_queue.empty() && number != qp.latest_srq))) {
            nic_.transport.fail_responder(qp, wire::Syndrome::invalid_request, frame.bth().psn());
            return;
        }
        if (is_next) {
            qp.shared_receives = srq;
            qp.pd = srq->pd;
            qp.latest_srq = number;
        }
    }
    receive_connected(qp, Arrival::of(qp, packet, frame));
    qp.shared_receives = nullptr;
}

inline QueuePair* Ingress::receive_roce(Packet packet, const wire::Frame& frame) {
    const wire::Bth& bth = frame.bth();
    QueuePair* qp = nic_.qps.find(bth.destination_qpn());
    if (qp == nullptr) [[unlikely]] {
        if (bth.destination_qpn() != wire::management_qpn) {
            ++nic_.drops.unknown_qp;
        } else if (const auto message = packet.is_elided() ? std::nullopt : wire::decode_cm(frame)) {
            // The message may flush a QP, which must not overtake data that is still to be placed.
            nic_.transport.finish_placements();
            cm_.receive(frame.source(), frame.destination(), *message);
        } else {
            ++nic_.drops.bad_cm_message;
        }
        return nullptr;
    }
    if (qp->state != QpState::ready_to_send && qp->state != QpState::ready_to_receive) [[unlikely]] {
        ++nic_.drops.qp_not_ready;
        return nullptr;
    }
    if (qp->is_datagram()) [[unlikely]] {
        receive_datagram(nic_.transport, *qp, Arrival::of(*qp, packet, frame), nic_.drops);
        return nullptr;
    }
    if (!is_from(frame, qp->attributes.peer)) [[unlikely]] {
        ++nic_.drops.wrong_peer;
        return nullptr;
    }
    if (!wire::is_rc(bth.opcode) || !qp->is_plain()) [[unlikely]] {
        const bool is_like_rc = wire::traits(bth.opcode).kind == wire::PacketKind::like_rc;
        if (is_like_rc && wire::family_of(bth.opcode) == qp->family()) {
            receive_like_rc(*qp, packet, frame);
        } else {
            receive_feedback(*qp, packet, frame);
        }
        return nullptr;
    }
    touch(*qp);
    receive_connected(*qp, Arrival::of(*qp, packet, frame));
    return qp;
}

void Ingress::receive_feedback(QueuePair& qp, Packet packet, const wire::Frame& frame) {
    const wire::Opcode opcode = frame.bth().opcode;
    const bool takes_receipts = qp.attributes.receipts != Receipts::off;
    if (opcode == wire::Opcode::cnp) {
        ++nic_.transport.counters.cnps_received;
        nic_.egress.regulator().on_cnp(nic_.transport.now, qp);
    } else if (opcode == wire::Opcode::receipt && takes_receipts) {
        nic_.egress.feedback().on_receipt(qp, packet, frame);
    } else if (opcode == wire::Opcode::trimmed && takes_receipts) {
        nic_.egress.feedback().on_trimmed(qp, frame);
    } else {
        ++nic_.drops.bad_opcode;
    }
    if (takes_receipts) {
        nic_.egress.schedule(qp);
    }
}

[[gnu::always_inline]] inline void Ingress::receive_connected(QueuePair& qp, const Arrival& arrival) {
    if (recovery::ChipMemory* chip = nic_.transport.recovery.chip()) [[unlikely]] {
        chip->touch(qp.slot(), recovery::Pipeline::receive);
    }
    if (arrival.frame.ecn() == wire::Ecn::ce) [[unlikely]] {
        notice_congestion(qp, arrival);
    }
    if (!arrival.traits.is_response()) {
        receive_request(nic_.transport, qp, arrival);
    } else if (receive_response(nic_.transport, qp, arrival)) [[unlikely]] {
        nic_.egress.feedback().on_lost(qp, congestion::Lost::Cause::nak);
    }
    if (qp.attributes.receipts != Receipts::off) [[unlikely]] {
        nic_.egress.feedback().on_arrival(qp, arrival);
    }
}

/// A marked ACK says nothing about the rate of the QP that sent it.
void Ingress::notice_congestion(QueuePair& qp, const Arrival& arrival) {
    if (arrival.traits.is_response() && arrival.traits.kind != wire::PacketKind::read_response) {
        return;
    }
    ++nic_.transport.counters.ecn_marked_packets;
    if (const auto interval = nic_.egress.regulator().cnp_interval(qp);
        interval && nic_.transport.now >= qp.responder.next_cnp_at) {
        qp.responder.next_cnp_at = nic_.transport.now + *interval;
        nic_.egress.send_cnp(qp);
    }
}

}  // namespace spindrift::rnic
