// Packet trimming, as in NDP (Handley et al., SIGCOMM 2017) and Ultra Ethernet: a packet that finds its queue
// full goes on as a header in the control priority, so that its sender hears of the loss at once.
#include "common/core/corruption.hpp"
#include "common/wire/path_tag.hpp"
#include "common/wire/receipt.hpp"
#include "switch/queueing/egress.hpp"

namespace spindrift::switching {
namespace {

using namespace wire;

/// Headers go first, so senders that do not slow down could fill a link with nothing else. Beyond this, which
/// is room for the first windows of a large incast, they get half of it. That is our own rule.
constexpr std::uint64_t most_header_lead = 4 << 20;

bool may_trim(Packet packet, Frame& frame) {
    return parse_past_path_tag(packet.data(), packet.length(), frame) == ParseError::none && frame.is_roce &&
           is_rc(frame.bth().opcode) && has_bit(frame.bth(), bth_bit::may_trim) && !packet.is_chain();
}

bool is_header(Packet packet, Frame& frame) {
    return parse_past_path_tag(packet.data(), packet.length(), frame) == ParseError::none && frame.is_roce &&
           frame.bth().opcode == Opcode::trimmed;
}

/// It loses its path tag, since a header that overtakes must not pass for the end of a flow's old path.
void cut_to_header(Packet packet, Frame frame, Priority priority, bool is_last_hop) {
    if (frame.data != packet.data()) {
        store(frame.data, load<std::array<MacAddress, 2>>(packet.data()));
        packet.move_front(-static_cast<std::int32_t>(sizeof(PathTag)));
    }
    ReceiptEth header = ReceiptEth::of(frame.bth());
    header.flags |= ReceiptEth::trimmed | (is_last_hop ? ReceiptEth::at_last_hop : 0);
    frame.bth() = Bth::make(Opcode::trimmed, frame.bth().destination_qpn(), frame.bth().psn());
    frame.extension<ReceiptEth>() = header;
    frame.datagram_end = static_cast<std::uint16_t>(frame.payload_offset() + icrc_length);
    const auto udp_length = static_cast<std::uint16_t>(frame.datagram_end - frame.transport_offset);
    frame.udp().length.set(udp_length);
    frame.udp().checksum = {};
    if (frame.is_ipv4()) {
        Ipv4Header& ip = frame.ipv4();
        const std::uint16_t before = ip.total_length.raw();
        ip.total_length.set(static_cast<std::uint16_t>(frame.datagram_end - frame.network_offset));
        ip.patch_checksum(before, ip.total_length.raw());
    } else {
        frame.ipv6().payload_length.set(udp_length);
    }
    frame.set_traffic_class(traffic_class(cnp_dscp, Ecn::not_ect));
    if (frame.has_vlan()) {
        frame.vlan_tag() = VlanTag::make(frame.vlan_tag().vlan(), priority, frame.type());
    }
    packet.set_length(frame.datagram_end);
    write_icrc(frame);
}

}  // namespace

/// A coin chooses between the two, or a sender whose packets always come at the wrong moment would starve.
bool Egress::make_room(PortId outlet, Packet packet, Note note) {
    if (outlets_[outlet].is_link) {
        return true;
    }
    Queue& queue = queues_[outlet][note.priority()];
    Frame frame;
    if (note.priority() == trimming_->priority && is_header(packet, frame)) {
        // What other switches have trimmed counts as our own does.
        const bool has_room = lines_[outlet].header_lead <= most_header_lead;
        lines_[outlet].header_lead += has_room ? packet.length() : 0;
        return has_room;
    }
    const std::uint64_t ahead = queue.bytes + rival_bytes(outlet, note.priority());
    if (ahead + packet.length() <= lines_[outlet].trim_depth || ahead == 0 || !may_trim(packet, frame)) {
        lines_[outlet].header_lead -= std::min<std::uint64_t>(lines_[outlet].header_lead, packet.length());
        return true;
    }
    if (queue.packets.size() < 2 || trimming_->random.chance(0.5)) {
        return false;
    }
    const Packet last = queue.packets.back();
    if (ahead - last.length() + packet.length() > lines_[outlet].trim_depth || !may_trim(last, frame)) {
        return false;
    }
    queue.peak_bytes = std::max(queue.peak_bytes, queue.bytes);
    queue.packets.drop_back();
    queue.bytes -= last.length();
    refund(last.note<Note>(), last.length());
    trim_or_refuse(outlet, last, last.note<Note>());
    return true;
}

void Egress::trim_or_refuse(PortId outlet, Packet packet, Note note) {
    // A new ICRC must not hide an error.
    Frame frame;
    if (!trimming_ || outlets_[outlet].is_link || lines_[outlet].header_lead > most_header_lead ||
        !may_trim(packet, frame) || !is_intact(packet, frame)) {
        refuse(outlet, packet, note);
        return;
    }
    cut_to_header(packet, frame, trimming_->priority, context_.ports[note.egress()].is_host);
    ++context_.counters.trimmed;
    lines_[outlet].header_lead += packet.length();
    const Note own{gateway_port, note.egress(), trimming_->priority};
    Queue& queue = queues_[outlet][own.priority()];
    if (admit_lossy(outlet, queue, packet.length())) {
        push(outlet, queue, packet, packet.length(), own.charged_on(context_.shard));
    } else {
        refuse(outlet, packet, own);
    }
}

}  // namespace spindrift::switching
