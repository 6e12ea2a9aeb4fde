#include "switch/pipeline/pipeline.hpp"

#include <utility>

#include "common/net/malformed.hpp"
#include "common/wire/icmp.hpp"
#include "common/wire/receipt.hpp"
#include "switch/balance/control_frames.hpp"
#include "switch/config/validate.hpp"
#include "switch/forwarding/path_tagging.hpp"
#include "switch/pipeline/likeness.hpp"
#include "switch/pipeline/stage_notes.hpp"

namespace spindrift::switching {
namespace {

using namespace wire;

/// MAC control, and the groups 01:80:c2:00:00:00 to 0f that 802.1D keeps to one link, such as LLDP's.
bool ends_at_port(const EthernetHeader& ethernet) {
    constexpr std::uint64_t reserved_groups = 0x0000'00c2'8001;
    constexpr std::uint64_t last_four_bits = 0x0f00'0000'0000;
    return (ethernet.destination.word() & ~last_four_bits) == reserved_groups ||
           ethernet.type == ethertype::mac_control;
}

/// Untagged, and without options.
[[gnu::always_inline]] inline bool is_plain_ipv4(Packet packet) {
    return packet.length() >= sizeof(EthernetHeader) + sizeof(Ipv4Header) &&
           view_as<Be16>(packet.data() + offsetof(EthernetHeader, type)) == ethertype::ipv4 &&
           view_as<Ipv4Header>(packet.data() + sizeof(EthernetHeader)).version_and_length ==
               Ipv4Header::without_options;
}

/// For a frame that has passed every check, and been rewritten since. False unless it is RoCEv2.
[[gnu::always_inline]] inline bool parse_again(Packet packet, Frame& frame) {
    if (!is_plain_ipv4(packet)) [[unlikely]] {
        return parse_past_path_tag(packet.data(), packet.length(), frame) == ParseError::none &&
               frame.is_roce;
    }
    constexpr std::uint16_t udp_offset = sizeof(EthernetHeader) + sizeof(Ipv4Header);
    const auto& ip = view_as<Ipv4Header>(packet.data() + sizeof(EthernetHeader));
    const auto end = static_cast<std::uint16_t>(sizeof(EthernetHeader) + ip.total_length.get());
    frame = {packet.data(), sizeof(EthernetHeader), udp_offset, end, Network::ipv4, true};
    return ip.protocol == ip_protocol::udp && !ip.is_fragment() && end >= udp_offset + sizeof(UdpHeader) &&
           view_as<UdpHeader>(packet.data() + udp_offset).destination_port == roce_port;
}

bool may_concern_gateway(const Frame& frame) {
    return frame.type() == ethertype::arp ||
           (frame.network == Network::ipv6 && frame.protocol() == ip_protocol::icmpv6);
}

bool finds_neighbours(const Frame& frame) {
    const auto message = frame.network == Network::ipv6 ? IcmpMessage::parse(frame) : std::nullopt;
    return frame.type() == ethertype::arp || (message && Discovery::parse(frame, *message));
}

}  // namespace

std::unique_ptr<Shard> make_shard(const Settings& settings, ShardId shard, PacketPool& pool,
                                  const DriverLimits& limits) {
    throw_if(check_settings(settings));
    if (shard >= settings.shard_count()) {
        throw std::invalid_argument{"the switch has no shard " + std::to_string(shard)};
    }
    return std::make_unique<Pipeline>(settings, shard, pool, limits);
}

Pipeline::Pipeline(const Settings& settings, ShardId shard, PacketPool& pool, const DriverLimits& limits)
    : Shard(settings.ports.size() + settings.shard_count()),
      context_(settings, shard, pool),
      egress_(settings, limits, context_, *this),
      bridge_(settings, context_, egress_),
      interfaces_(settings, context_, egress_, bridge_,
                  [this](Time now, const ShardMessage& message) { obey(now, message); }),
      router_(settings, context_, egress_, bridge_, interfaces_),
      balancer_({settings, context_, egress_, &router_}),
      cepheus_(settings, limits, context_, egress_, router_),
      priorities_(settings.classes),
      mac_(settings.mac),
      is_router_(!settings.gateways.empty() || std::ranges::any_of(context_.ports, &Port::is_routed)),
      trusts_pcp_(settings.trust == Trust::pcp),
      received_(settings.ports.size()),
      promoted_until_(settings.ports.size()) {
    if (settings.withdraws_routes.value_or(settings.any_balancer(&BalancerKind::sprays))) {
        withdrawals_.emplace(settings, context_, egress_, router_.routes());
    }
}

template <typename Show>
[[gnu::always_inline]] inline void Pipeline::pass_stages(Time now, PortId port, std::span<Packet> burst,
                                                         Show show) {
    std::array<Transit, max_burst> transits;
    std::span arrived = classify_burst(now, port, burst, transits.data());
    show(Stage::classified, arrived);
    if (std::exchange(has_other_traffic_, false) || cepheus_.has_groups()) [[unlikely]] {
        arrived = cepheus_.screen(now, port, arrived);
    }
    const std::span routed = router_.look_up(now, port, arrived);
    show(Stage::routed, routed);
    const std::span chosen = balancer_.choose(now, port, routed);
    show(Stage::balanced, chosen);
    router_.forward(now, port, chosen);
    land(now);
}

void Pipeline::receive(Time now, PortId port, std::span<Packet> burst) {
    now_ = now;
    if (port >= received_.size()) {
        receive_from_shard(now, burst);
        land(now);
        return;
    }
    std::uint64_t bytes = 0;
    for (const Packet packet : burst) {
        __builtin_prefetch(packet.data(), 1);
        bytes += packet.length();
    }
    received_[port].packets += burst.size();
    received_[port].bytes += bytes;

    if (context_.trace != nullptr) [[unlikely]] {
        receive_traced(now, port, burst);
    } else {
        pass_stages(now, port, burst, [](Stage /*stage*/, std::span<const Transit> /*transits*/) {});
    }
}

void Pipeline::receive_traced(Time now, PortId port, std::span<Packet> burst) {
    const auto pass = [&](std::span<Packet> some, StageNotes* notes) {
        pass_stages(now, port, some, [&](Stage stage, std::span<const Transit> transits) {
            if (notes != nullptr && !transits.empty()) {
                notes->add(stage, transits.front());
            }
        });
    };
    context_.trace->split(
        port, burst, [&](std::span<Packet> some) { pass(some, nullptr); },
        [&](Packet packet) {
            StageNotes notes{context_, egress_, now, port, packet};
            pass({&packet, 1}, &notes);
            notes.conclude();
        });
}

void Pipeline::land_all(Time now) {
    std::vector<Packet>& landing = egress_.landing();
    for (std::size_t next = 0; next < landing.size();) {
        std::array<Transit, max_burst> transits;
        std::size_t count = 0;
        for (; next < landing.size() && count < max_burst; ++next) {
            Transit& transit = transits[count];
            transit.packet = landing[next];
            transit.egress = transit.packet.note<Note>().egress();
            transit.priority = transit.packet.note<Note>().priority();
            transit.has_tag = transit.packet.note<Note>().has_tag();
            // A group keeps to its tree, so no load balancer has anything to mend.
            if (parse_again(transit.packet, transit.frame) &&
                !(cepheus_.has_groups() && (cepheus_.is_group(transit.frame.source()) ||
                                            cepheus_.is_group(transit.frame.destination())))) [[likely]] {
                ++count;
            } else {
                egress_.land(transit.packet);
            }
        }
        balancer_.land(now, std::span{transits}.first(count));
    }
    landing.clear();
}

[[gnu::always_inline]] inline bool Pipeline::is_for_switch(const Port& port,
                                                           const MacAddress& destination) const {
    return (destination == port.mac || destination == mac_) && is_router_;
}

[[gnu::always_inline]] inline bool Pipeline::check(const Port& port, Packet packet, Frame& frame,
                                                   std::uint16_t& vlan) {
    if (packet.length() > port.max_length && untagged_length(packet) > port.max_length) [[unlikely]] {
        context_.drop(packet, &Drops::mtu_exceeded);
        return false;
    }
    if (const ParseError error = packet.parse(frame); error != ParseError::none) [[unlikely]] {
        count_malformed(context_.drops, error);
        context_.pool.release(packet);
        return false;
    }
    vlan = port.vlan;
    // A tag with VLAN 0 only carries a priority.
    if (frame.has_vlan() && frame.vlan_tag().vlan() != 0) {
        vlan = frame.vlan_tag().vlan();
        if (port.is_routed || (port.vlan != 0 && port.vlan != vlan)) {
            context_.drop(packet, &Drops::wrong_vlan);
            return false;
        }
    }
    return true;
}

[[gnu::always_inline]] inline bool Pipeline::classify(Ingress& ingress, Packet packet, Transit& transit) {
    const Port& port = ingress.port;
    Frame frame;
    std::uint16_t vlan = 0;
    if (!check(port, packet, frame, vlan)) [[unlikely]] {
        return false;
    }
    transit.packet = packet;
    transit.frame = frame;
    transit.vlan = vlan;
    transit.has_tag = false;
    transit.priority = frame.has_vlan() && trusts_pcp_ ? frame.vlan_tag().pcp() : priorities_.of(frame);
    if (frame.is_roce && has_bit(frame.bth(), bth_bit::has_telemetry) && !egress_.is_stamping())
        [[unlikely]] {
        egress_.start_stamping();
    }
    const EthernetHeader& ethernet = frame.ethernet();
    if (!port.is_routed) {
        const std::uint64_t source = MacTable::key(ethernet.source, vlan);
        if (source != ingress.last_source && !ends_at_port(ethernet)) [[unlikely]] {
            ingress.last_source = source;
            bridge_.learn(ingress.now, ingress.id, ethernet, vlan);
        }
    }
    if (frame.is_ip() && is_for_switch(port, ethernet.destination)) [[likely]] {
        if (!frame.is_roce) [[unlikely]] {
            has_other_traffic_ = true;
        }
        return true;
    }
    bridge_or_consume(ingress.now, ingress.id, transit);
    return false;
}

bool Pipeline::classify_uncommon(Ingress& ingress, Packet packet, Transit& transit) {
    if (!balancer_.uses_tags() || !has_path_tag(packet.data(), packet.length())) {
        return classify(ingress, packet, transit);
    }
    const auto& inner = view_as<Be16>(packet.data() + offsetof(EthernetHeader, type) + sizeof(PathTag));
    if (ingress.port.is_host || (inner != ethertype::ipv4 && inner != ethertype::ipv6)) {
        context_.drop(packet, &Drops::bad_path_tag);
        return false;
    }
    pop_path_tag(packet);
    if (!classify(ingress, packet, transit)) {
        return false;
    }
    transit.has_tag = true;
    return tag_of(transit).kind != PathTag::Kind::control || !take_control(ingress, transit);
}

bool Pipeline::take_control(const Ingress& ingress, const Transit& transit) {
    const std::optional<Control> control = read_control(transit.frame);
    if (!control) {
        context_.drop(transit.packet, &Drops::bad_path_tag);
        return true;
    }
    const ControlBody::Scope scope = control->body.scope;
    const auto is_last_switch = [&] {
        const RouteTable::Entry& route = router_.routes().find(transit.frame);
        return route.action != RouteTable::Action::forward ||
               context_.ports[route.paths->live.front()].is_host;
    };
    const bool ends_here = scope == ControlBody::Scope::neighbour ||
                           (scope == ControlBody::Scope::first_on_the_way_down && ingress.port.is_uplink) ||
                           is_last_switch();
    if (ends_here) {
        context_.pool.release(transit.packet);
        if (context_.shard_count > 1) {
            egress_.tell_others(
                {.kind = ShardMessage::Kind::control, .port = ingress.id, .control = *control});
        }
        balancer_.on_control(ingress.now, ingress.id, *control);
    }
    return ends_here;
}

std::span<Transit> Pipeline::classify_burst(Time now, PortId port, std::span<const Packet> burst,
                                            Transit* room) {
    Ingress ingress{now, port, context_.ports[port]};
    Transit* next = room;
    for (auto packet = burst.begin(); packet != burst.end();) {
        // Both calls do the same. The inlined one is compiled with every header's offset known.
        if (!is_plain_ipv4(*packet)) [[unlikely]] {
            next += classify_uncommon(ingress, *packet++, *next) ? 1 : 0;
        } else if (classify(ingress, *packet++, *next)) {
            const Transit& model = *next++;
            if (model.frame.is_roce && packet != burst.end()) {
                for (const Likeness likeness{model}; packet != burst.end() && likeness.matches(*packet);
                     ++packet) {
                    likeness.fill_in(*packet, *next++);
                }
            }
        }
    }
    return {room, next};
}

void Pipeline::bridge_or_consume(Time now, PortId ingress, const Transit& transit) {
    const std::uint16_t vlan = transit.vlan;
    const Port& port = context_.ports[ingress];
    const Packet packet = transit.packet;
    const EthernetHeader& ethernet = transit.frame.ethernet();
    const bool is_to_group = ethernet.destination.is_group();
    const bool goes_first = !port.is_routed && transit.priority < control_priority &&
                            finds_neighbours(transit.frame) && may_promote(now, ingress);
    const Note note{ingress, no_port, goes_first ? control_priority : transit.priority};
    if (ends_at_port(ethernet)) [[unlikely]] {
        obey_link_control(now, ingress, packet);
    } else if (balancer_.uses_tags() && transit.frame.type() == PathTag::ethertype) {
        context_.drop(packet, &Drops::bad_path_tag);
    } else if (is_to_group && transit.frame.is_roce && port.floods_datagrams) {
        bridge_.flood_tree(packet, note);
    } else if (is_for_switch(port, ethernet.destination) || (port.is_routed && is_to_group)) {
        interfaces_.receive(now, ingress, packet, vlan);
    } else if (port.is_routed) {
        context_.drop(packet, &Drops::wrong_mac);
    } else if (transit.frame.is_roce && cepheus_.has_groups() && cepheus_.is_group(transit.frame.source())) {
        context_.drop(packet, &Drops::not_a_member);
    } else if (is_to_group && interfaces_.has_gateway() && may_concern_gateway(transit.frame)) {
        interfaces_.show_gateway(now, packet, vlan);
        if (!bridge_.flood(packet, vlan, note) && bridge_.has_other_member(vlan, ingress)) {
            ++context_.drops.link_down;
        }
    } else {
        bridge_.forward(now, packet, vlan, note);
    }
}

/// Without a limit, a storm of them would starve all other traffic.
bool Pipeline::may_promote(Time now, PortId ingress) {
    constexpr Duration cost = milliseconds(1);
    constexpr std::int64_t most_at_once = 1000;
    const Time until = std::max(promoted_until_[ingress], now) + cost;
    if (until - now > cost * most_at_once) {
        return false;
    }
    promoted_until_[ingress] = until;
    return true;
}

void Pipeline::receive_from_shard(Time now, std::span<const Packet> burst) {
    for (const Packet packet : burst) {
        __builtin_prefetch(packet.mbuf(), 1);
    }
    for (const Packet packet : burst) {
        const auto note = packet.note<Note>();
        if (note.kind() == Note::Kind::frame) [[likely]] {
            egress_.take_over(packet, note);
        } else if (note.kind() == Note::Kind::credit) {
            egress_.receive_credit(packet);
        } else if (note.kind() == Note::Kind::message) {
            const auto message = load<ShardMessage>(packet.data());
            context_.pool.release(packet);
            obey(now, message);
        } else if (note.kind() == Note::Kind::for_group) {
            cepheus_.receive_from_shard(now, packet, note);
        } else {
            interfaces_.receive_at_gateway(now, packet, note);
        }
    }
}

std::size_t Pipeline::transmit(Time now, PortId port, std::span<Packet> room) {
    now_ = now;
    const std::size_t count = egress_.transmit(now, port, room);
    if (context_.trace != nullptr && port < received_.size()) [[unlikely]] {
        for (const Packet packet : room.first(count)) {
            context_.trace->on_sent(now, port, packet, false);
        }
    }
    land(now);
    return count;
}

Time Pipeline::next_departure(PortId port) const {
    return egress_.next_departure(port);
}

void Pipeline::advance(Time now) {
    now_ = now;
    if (next_deadline() <= now) {
        interfaces_.advance(now);
        router_.advance(now);
        balancer_.advance(now);
        if (withdrawals_) {
            withdrawals_->advance(now);
        }
        land(now);
    }
}

Time Pipeline::next_deadline() const {
    return std::min({interfaces_.next_deadline(), router_.next_deadline(), balancer_.next_deadline(),
                     cepheus_.next_deadline(), withdrawals_ ? withdrawals_->next_deadline() : Time::never()});
}

void Pipeline::list_hot(HotLines& hot) const {
    Shard::list_hot(hot);
    hot.add(*this);
    router_.routes().list_hot(hot);
    hot.add_elements(context_.ports);
    hot.add_elements(received_);
    egress_.list_hot(hot);
    balancer_.list_hot(hot);
}

Tables Pipeline::tables(Time now) {
    return {interfaces_.neighbours(now), cepheus_.groups()};
}

std::size_t Pipeline::held_packets() const {
    return egress_.queued_packets() + egress_.held_packets() + router_.waiting_packets() +
           cepheus_.held_packets();
}

PortProbe Pipeline::probe(Time now, PortId port) const {
    PortProbe probe = egress_.probe(now, port);
    probe.rx_bytes = received_[port].bytes;
    probe.rx_packets = received_[port].packets;
    return probe;
}

Snapshot Pipeline::snapshot() const {
    Snapshot snapshot{context_.counters, context_.drops, balancer_.counts()};
    egress_.report(now_, snapshot);
    cepheus_.report(snapshot.counters);
    for (std::size_t id = 0; id < received_.size(); ++id) {
        snapshot.ports[id].counters.rx_packets = received_[id].packets;
        snapshot.ports[id].counters.rx_bytes = received_[id].bytes;
        snapshot.counters.rx_packets += received_[id].packets;
        snapshot.counters.rx_bytes += received_[id].bytes;
    }
    return snapshot;
}

}  // namespace spindrift::switching
