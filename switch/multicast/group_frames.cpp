#include "switch/multicast/group_frames.hpp"

#include "common/wire/icrc.hpp"
#include "common/wire/icrc_patch.hpp"
#include "common/wire/roce_path.hpp"

namespace spindrift::switching::multicast {
namespace {

using namespace wire;

void readdress(const Frame& frame, const IpAddress& source, const IpAddress& destination) {
    if (frame.is_ipv4()) [[likely]] {
        Ipv4Header& ip = frame.ipv4();
        const std::uint64_t rest = (ip.checksum.raw() ^ 0xffffULL) + ~ip.source.raw() + ~ip.destination.raw();
        ip.source = source.v4();
        ip.destination = destination.v4();
        ip.checksum = checksum_of(rest + ip.source.raw() + ip.destination.raw());
    } else {
        frame.ipv6().source = source;
        frame.ipv6().destination = destination;
    }
}

/// Makes it a packet from the member's own peer.
void rewrite_for_member(const Frame& frame, const IpAddress& group, const IpAddress& host,
                        const Branch& member) {
    readdress(frame, group, host);
    Bth& bth = frame.bth();
    // The member may be a stock RNIC, which is owed zeros there.
    bth = with_attempt(bth, Attempt::unmarked);
    if (const OpcodeTraits kind = traits(bth.opcode); kind.kind == PacketKind::write && kind.first) {
        Reth& reth = frame.extension<Reth>();
        reth.address.set(reth.address.get() + member.base);
        reth.rkey.set(member.rkey);
    }
}

}  // namespace

inline bool GroupFrames::can_share(Time now, Station& station) {
    const PortId port = stations_.port_of(now, station);
    return port != no_port && context_.ports[port].takes_segments &&
           egress_.buffer().used().packets < max_sharing_;
}

void GroupFrames::replicate(const Cause& cause, const Group& group, std::span<const Branch* const> branches,
                            Sequence sequence) {
    const Packet original = cause.transit.packet;
    Frame frame = cause.transit.frame;
    const std::uint32_t header_length = frame.payload_offset();
    const std::uint32_t icrc_offset = frame.icrc_offset();
    const bool has_icrc = !original.is_elided();
    const bool is_worth_sharing = max_sharing_ > 0 && has_icrc && branches.size() > 1 &&
                                  frame.datagram_end > PacketPool::small_capacity &&
                                  original.length() == frame.datagram_end;
    const CrcState before = has_icrc ? icrc_up_to(frame, header_length) : 0;
    bool is_shared = false;
    bool is_sent = false;
    for (const Branch* const& branch : branches) {
        Station& station = stations_[branch->station];
        Packet copy = original;
        if (is_worth_sharing && can_share(cause.now, station)) {
            copy = context_.pool.share(original, header_length, icrc_length);
            is_shared = true;
            context_.counters.multicast_shared_copies += copy ? 1 : 0;
        } else if (is_shared || &branch != &branches.back()) {
            // A fault on the way out may change a whole frame's payload.
            copy = context_.pool.copy(original);
        } else {
            is_sent = true;
        }
        if (!copy) [[unlikely]] {
            ++context_.drops.no_mbuf;
            continue;
        }
        frame.data = copy.data();
        Bth& bth = frame.bth();
        bth.set_psn(Group::psn_at(*branch, sequence));
        bth.congestion_and_qpn.set((bth.congestion_and_qpn.get() & 0xff000000) | group.qpn_to(*branch));
        frame.udp().checksum.set(0);
        if (branch->is_member()) {
            rewrite_for_member(frame, group.address, station.address, *branch);
        }
        if (has_icrc) {
            // It follows from the headers alone, so a payload that was corrupt stays corrupt.
            std::byte* icrc = copy.is_chain() ? copy.last_segment().data() : frame.data + icrc_offset;
            store(icrc, load<std::uint32_t>(icrc) ^ icrc_difference(before ^ icrc_up_to(frame, header_length),
                                                                    icrc_offset - header_length));
        }
        ++context_.counters.multicast_copies;
        send(cause.now, cause.ingress, station, copy, frame, cause.transit.priority);
    }
    if (!is_sent) {
        context_.pool.release(original);
    }
}

void GroupFrames::answer(const Cause& cause, const Group& group, const Branch& to, const Answer& answer,
                         std::uint32_t msn) {
    std::array<std::byte, sizeof(Aeth) + sizeof(SackEth)> body;
    store(body.data(), Aeth::make(answer.syndrome, msn));
    if (answer.report) {
        store(&body[sizeof(Aeth)], *answer.report);
    }
    ++(is_ack(answer.syndrome) ? context_.counters.multicast_acks_sent
                               : context_.counters.multicast_naks_sent);
    send_feedback(cause, group, to, Bth::make(Opcode::acknowledge, group.qpn_to(to), answer.psn),
                  std::span{body}.first(answer.report ? body.size() : sizeof(Aeth)));
}

void GroupFrames::notify_congestion(const Cause& cause, const Group& group, const Branch& to) {
    constexpr std::array<std::byte, traits(Opcode::cnp).extension_length> reserved{};
    send_feedback(cause, group, to, Bth::make_cnp(group.qpn_to(to)), reserved);
}

void GroupFrames::send_feedback(const Cause& cause, const Group& group, const Branch& to, const Bth& bth,
                                std::span<const std::byte> body) {
    const Station& station = stations_[to.station];
    const RocePath path{{.source = group.address,
                         .destination = to.is_member() ? station.address : group.address,
                         .traffic_class = traffic_class(cause.transit.frame.dscp(), Ecn::not_ect)}};
    const auto body_length = static_cast<std::uint32_t>(body.size());
    const Packet packet = context_.pool.allocate(path.frame_length(body_length));
    if (!packet) {
        ++context_.drops.no_mbuf;
        return;
    }
    const Frame frame = path.stamp(packet.data(), bth, body_length);
    std::ranges::copy(body, frame.data + frame.extension_offset());
    write_icrc(frame);
    send(cause.now, cause.ingress, station, packet, frame, cause.transit.priority);
}

void GroupFrames::tell_switch(Time now, StationId to, const Group& group, GroupKind kind,
                              std::vector<GroupMember> members) {
    tell(now, to, group.address,
         {.kind = kind,
          .group = group.address,
          .token = group.token,
          .first_psn = group.first_psn,
          .members = std::move(members),
          .tree = {.version = Be32{group.version},
                   .is_declared = static_cast<std::uint8_t>(group.is_declared),
                   .is_mid_message = static_cast<std::uint8_t>(group.is_mid_message),
                   .acknowledged = Be64{group.acknowledged},
                   .end = Be64{group.end},
                   .turn = Be64{group.turn},
                   .leader = group.leader}});
}

void GroupFrames::tell(Time now, const Station& station, const IpAddress& origin,
                       const GroupMessage& message) {
    const UdpAddressing addressing{.source = station.is_link() ? origin : message.group,
                                   .destination = station.is_link() ? message.group : station.address,
                                   .port = group_port};
    if (const Packet packet = make_udp(context_.pool, addressing, message.encode())) {
        Frame frame;
        packet.parse(frame);
        send(now, gateway_port, station, packet, frame, control_priority);
    }
}

void GroupFrames::reply(Time now, const IpAddress& to, const GroupMessage& message) {
    const RouteTable::Entry& route = router_.routes().match(to);
    if (!route.has_paths() || route.paths->live.empty()) {
        return;
    }
    const UdpAddressing addressing{.source = message.group, .destination = to, .port = group_port};
    if (const Packet packet = make_udp(context_.pool, addressing, message.encode())) {
        Frame frame;
        packet.parse(frame);
        const Station hop{.interface = route.paths->live.front(),
                          .is_last_hop = route.action == RouteTable::Action::deliver};
        send(now, gateway_port, hop, packet, frame, control_priority);
    }
}

inline void GroupFrames::send(Time now, PortId ingress, const Station& to, Packet packet, const Frame& frame,
                              Priority priority) {
    if (to.interface != gateway_port && !context_.ports[to.interface].is_up) [[unlikely]] {
        context_.drop(packet, &Drops::link_down);
        return;
    }
    const Transit transit{.packet = packet,
                          .frame = frame,
                          .egress = to.interface,
                          .priority = priority,
                          .is_last_hop = to.is_last_hop};
    router_.forward(now, ingress, {&transit, 1});
}

}  // namespace spindrift::switching::multicast
