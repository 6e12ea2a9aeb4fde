#include "apps/explain/tracer.hpp"

#include <numeric>

#include "common/core/corruption.hpp"
#include "common/wire/receipt.hpp"

namespace spindrift::apps::explain {
namespace {

bool is_data(const wire::Frame& frame) {
    const wire::PacketKind kind = wire::traits(frame.bth().opcode).kind;
    return kind == wire::PacketKind::send || kind == wire::PacketKind::write ||
           kind == wire::PacketKind::read_response;
}

Crossing crossing_of(const Topology& topology, CableEnd from, Packet packet, Time now, Time done) {
    constexpr Duration rounding{2};
    const Link& link = topology.link_at(from.node, from.port);
    const Duration usual = link.rate.time_for(wire::link_bytes(packet.length()));
    const Duration sending = done - now > usual + rounding ? usual : done - now;
    return {from, sending, done - now - sending, now + sending + link.delay};
}

}  // namespace

Tracer::Tracer(const Scene& scene, std::span<Trace> traces, std::span<const Trace> subjects)
    : scene_(scene),
      subjects_(subjects),
      priorities_(scene.plan.scenario().classes),
      pauses_(scene),
      ports_(scene.topology.host_count()) {
    std::ranges::transform(traces, std::back_inserter(coming_), [](Trace& trace) { return &trace; });
    std::ranges::stable_sort(coming_, std::greater{}, &Trace::begin);
}

bool Tracer::follow_time(Time now) {
    for (; scene_.is_running() && !coming_.empty() && coming_.back()->begin() <= now; coming_.pop_back()) {
        // The subjects stay, since their losses show only later.
        std::erase_if(active_, [&](const Trace* trace) {
            return (subjects_.empty() || trace < &subjects_.front() || trace > &subjects_.back()) &&
                   trace->leg.completed + Driver::max_deferral < now;
        });
        active_.push_back(coming_.back());
        for (NodeId node = scene_.topology.host_count(); !has_begun_ && node < scene_.topology.node_count();
             ++node) {
            scene_.shard(node).set_trace(this);
        }
        has_begun_ = true;
    }
    return has_begun_ && scene_.is_running();
}

void Tracer::tell_traces(const Conversation& conversation, auto tell) {
    for (Trace* trace : active_) {
        if (trace->is_between(conversation.from, conversation.to, conversation.destination)) {
            tell(*trace);
        }
    }
}

std::uint32_t Tracer::label_of(Conversation conversation) {
    if (!labels_.contains(conversation)) {
        scene_.device(conversation.from).qps().for_each([&](const rnic::QueuePair& qp) {
            const NodeId peer = scene_.host_at(qp.attributes.peer).value_or(conversation.from);
            labels_[{conversation.from, peer, qp.attributes.remote_qpn}] = qp.share.label;
        });
    }
    return labels_[conversation];
}

Tracer::Transit* Tracer::find(Packet packet, const wire::Frame& frame) {
    const auto found = transits_.find(packet.mbuf());
    return found != transits_.end() && found->second.psn == frame.bth().psn() &&
                   found->second.destination == frame.bth().destination_qpn()
               ? &found->second
               : nullptr;
}

/// If it has one. A member's copy comes from the group's address.
wire::IpAddress Tracer::group_of(const wire::Frame& frame) const {
    return scene_.host_at(frame.destination()) ? frame.source() : frame.destination();
}

Tracer::Transit* Tracer::find_copy(NodeId node, Packet packet, const wire::Frame& frame) {
    if (originals_.empty() || !is_data(frame)) {
        return nullptr;
    }
    const auto original = originals_.find({node, group_of(frame), frame.bth().psn().value()});
    if (original == originals_.end()) {
        return nullptr;
    }
    Transit& copy = transits_[packet.mbuf()];
    lose_on_link(copy);
    copy = original->second;
    copy.destination = frame.bth().destination_qpn();
    return &copy;
}

void Tracer::lose(Transit& transit, const Loss& loss) {
    if (const std::optional<Journey> journey = std::exchange(transit.journey, {})) {
        tell_traces(transit.conversation, [&](Trace& trace) { trace.on_lost(*journey, loss); });
    }
}

void Tracer::lose_on_link(Transit& transit) {
    if (!transit.is_in_switch) {
        lose(transit, {"lost", transit.place.node, transit.place.port});
    }
}

void Tracer::finish() {
    std::ranges::for_each(transits_, [this](auto& each) { lose_on_link(each.second); });
}

/// A packet that is not on its last hop was meant for the fullest of the ports that its like have taken, or
/// else for the latest.
std::optional<PortId> Tracer::likely_exit(const Transit& transit, bool is_buffer_full) {
    const NodeId node = transit.place.node;
    std::vector<PortId> ports = exits_[{node, transit.conversation}];
    if (ports.empty() && is_buffer_full) {
        ports.resize(scene_.topology.nodes[node].links.size());
        std::iota(ports.begin(), ports.end(), 0);
    }
    std::erase_if(ports,
                  [&](PortId port) { return scene_.topology.is_host(scene_.peer_of({node, port}).node); });
    const auto fullest = std::ranges::max_element(
        ports, {}, [&](PortId port) { return scene_.shard(node).probe(transit.arrived, port).queued_bytes; });
    return fullest != ports.end() ? std::optional{*fullest} : std::nullopt;
}

void Tracer::on_dropped(Packet packet, std::string_view reason, std::string_view /*help*/) {
    wire::Frame frame;
    if (!scene_.is_running() || !parse_roce(packet, frame)) {
        return;
    }
    const std::optional<NodeId> host = scene_.host_at(frame.destination());
    const std::optional<CableEnd> last_hop = host ? std::optional{scene_.peer_of({*host, 0})} : std::nullopt;
    Transit* transit = find_copy(last_hop ? last_hop->node : latest_switch_, packet, frame);
    transit = transit != nullptr ? transit : find(packet, frame);
    if (transit == nullptr || !transit->journey) {
        return;
    }
    const NodeId node = transit->place.node;
    transit->journey->arrived = transit->arrived;
    lose(*transit, {reason, node,
                    last_hop && last_hop->node == node ? last_hop->port
                                                       : likely_exit(*transit, reason == "buffer_full")});
}

/// A switch may send in a host's name.
Tracer::Transit& Tracer::launch(Time now, CableEnd from, Packet packet, const wire::Frame& frame) {
    Transit& transit = transits_[packet.mbuf()];
    lose_on_link(transit);
    const NodeId source = scene_.host_at(frame.source()).value_or(from.node);
    Conversation conversation{source, scene_.host_at(frame.destination()).value_or(source),
                              frame.bth().destination_qpn()};
    conversation.label = scene_.topology.is_host(source) ? label_of(conversation) : 0;
    if (is_data(frame) && from.node == source && scene_.topology.is_host(source) &&
        conversation.to == source) {
        group_senders_[frame.destination()] = conversation;
    } else if (const auto sender = group_senders_.find(group_of(frame));
               is_data(frame) && sender != group_senders_.end()) {
        conversation = sender->second;
    }
    transit = {conversation, frame.bth().psn(), frame.bth().destination_qpn()};
    tell_traces(conversation, [&](Trace& /*trace*/) {
        transit.journey = Journey{.left = now, .is_from_host = from.node == source};
    });
    return transit;
}

void Tracer::on_departure(Time now, Time done, CableEnd from, Packet packet) {
    wire::Frame frame;
    if (!follow_time(now)) {
        return;
    }
    from = scene_.end_of(from);
    const bool is_host = scene_.topology.is_host(from.node);
    const Crossing crossing = crossing_of(scene_.topology, from, packet, now, done);
    if (is_host) {
        ports_[from.node] = {done, now + crossing.sending};
    }
    if (!parse_roce(packet, frame)) {
        return;
    }
    const Priority priority = priorities_.of(frame);
    pauses_.on_sent(now, from, priority);
    Transit* transit = is_host ? nullptr : find_copy(from.node, packet, frame);
    transit = is_host || transit != nullptr ? transit : find(packet, frame);
    if (transit != nullptr && transit->is_in_switch && transit->place.node == from.node) {
        const Stay stay{from, transit->arrived, now, priority};
        pauses_.on_stay(transit->place.port, stay, packet.length());
        if (std::optional<Journey>& journey = transit->journey) {
            journey->stays.push_back(stay);
            std::vector<PortId>& exits = exits_[{from.node, transit->conversation}];
            std::erase(exits, from.port);
            exits.insert(exits.begin(), from.port);
            if (frame.ecn() == wire::Ecn::ce && !journey->marked_in) {
                journey->marked_in = journey->stays.size() - 1;
            }
            if (frame.bth().opcode == wire::Opcode::trimmed && !journey->trimmed_at) {
                journey->trimmed_at = from;
            }
        }
    } else {
        transit = &launch(now, from, packet, frame);
    }
    transit->place = from;
    transit->crossing = crossing;
    transit->is_in_switch = false;
    const Conversation& own = transit->conversation;
    if (is_host) {
        ports_[from.node].label = own.label;
        tell_traces(own, [&](Trace& trace) { trace.on_sent(now, ports_[from.node], from.node, frame); });
    }
    const auto is_its = [&](const Trace& trace) {
        return trace.is_between(own.from, own.to, own.destination) && !trace.is_of_earlier_message(frame);
    };
    if (is_data(frame) && !subjects_.empty() && now >= subjects_.front().leg.posted &&
        now <= subjects_.front().leg.completed && std::ranges::none_of(subjects_, is_its)) {
        rivals_[{from, own}] +=
            frame.payload_length() -
            (has_bit(frame.bth(), wire::bth_bit::has_telemetry) ? sizeof(wire::Telemetry) : 0);
    }
}

void Tracer::on_arrival(Time now, CableEnd at, Packet packet) {
    at = scene_.end_of(at);
    wire::Frame frame;
    if (const wire::PfcFrame* pause = wire::PfcFrame::parse(packet.stored())) {
        pauses_.on_frame(now, at, *pause);
        return;
    }
    Transit* transit = follow_time(now) && parse_roce(packet, frame) ? find(packet, frame) : nullptr;
    if (transit == nullptr) {
        return;
    }
    if (transit->journey && !is_intact(packet, frame)) {
        lose(*transit, {"corrupted", transit->place.node, transit->place.port});
    }
    if (transit->journey && now > transit->crossing.due) {
        transit->journey->crossings.emplace_back(transit->crossing).arrived = now;
    }
    transit->place = at;
    transit->arrived = now;
    transit->is_in_switch = !scene_.topology.is_host(at.node);
    if (transit->is_in_switch && transit->journey && is_data(frame) && !scene_.host_at(frame.destination())) {
        originals_[{at.node, frame.destination(), frame.bth().psn().value()}] = *transit;
        latest_switch_ = at.node;
    }
    if (!transit->is_in_switch && transit->journey) {
        transit->journey->arrived = now;
        transit->journey->receiver = at.node;
        tell_traces(transit->conversation,
                    [&](Trace& trace) { trace.on_delivered(at.node, frame, *transit->journey); });
        transit->journey.reset();
    }
}

void Tracer::on_settled(Time now, NodeId node) {
    if (!scene_.topology.is_host(node) || !follow_time(now)) {
        return;
    }
    for (Trace* trace : active_) {
        for (const Leg::End& end : {trace->leg.requester, trace->leg.responder}) {
            if (scene_.machine_of(end.host) == node) {
                trace->sample(now, end.host, scene_.device(end.host).qps().find(end.qpn), ports_[end.host]);
            }
            if (trace->leg.is_to_group()) {
                break;
            }
        }
    }
}

}  // namespace spindrift::apps::explain
