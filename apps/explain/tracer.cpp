#include "apps/explain/tracer.hpp"

namespace spindrift::apps::explain {

Tracer::Tracer(const Scene& scene, std::span<Trace> traces, const Trace* subject)
    : scene_(scene),
      subject_(subject),
      priorities_(scene.plan.scenario().classes),
      pauses_(scene),
      ports_(scene.topology.host_count()) {
    std::ranges::transform(traces, std::back_inserter(coming_), [](Trace& trace) { return &trace; });
    std::ranges::stable_sort(coming_, std::greater{}, &Trace::begin);
}

bool Tracer::follow_time(Time now) {
    for (; scene_.is_running() && !coming_.empty() && coming_.back()->begin() <= now; coming_.pop_back()) {
        // The subject stays, since its losses show only later.
        std::erase_if(active_, [&](const Trace* trace) {
            return trace != subject_ && trace->leg.completed + Driver::max_deferral < now;
        });
        active_.push_back(coming_.back());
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
            if (const auto peer = scene_.host_at(qp.attributes.peer)) {
                labels_[{conversation.from, *peer, qp.attributes.remote_qpn}] = qp.share.label;
            }
        });
    }
    return labels_[conversation];
}

Tracer::Transit* Tracer::find(Packet packet, const wire::Frame& frame) {
    const auto found = transits_.find(packet.mbuf());
    return found != transits_.end() && found->second.psn == frame.bth().psn() &&
                   found->second.conversation.destination == frame.bth().destination_qpn()
               ? &found->second
               : nullptr;
}

void Tracer::note_loss(const Transit& transit) {
    const Trace::Loss loss = transit.is_in_switch ? Trace::Loss::in_switch : Trace::Loss::on_link;
    if (transit.journey) {
        tell_traces(transit.conversation, [&](Trace& trace) { trace.on_lost(*transit.journey, loss, transit.place); });
    }
}

void Tracer::finish() {
    // Otherwise they are later messages, which a long queue still holds.
    if (subject_ != nullptr && subject_->resends > 0) {
        std::ranges::for_each(transits_, [this](const auto& each) { note_loss(each.second); });
    }
}

/// A switch may send in a host's name.
Tracer::Transit& Tracer::begin(Time now, CableEnd from, Packet packet, const wire::Frame& frame) {
    Transit& transit = transits_[packet.mbuf()];
    note_loss(transit);
    const NodeId source = scene_.host_at(frame.source()).value_or(from.node);
    Conversation conversation{source, scene_.host_at(frame.destination()).value_or(source),
                              frame.bth().destination_qpn()};
    conversation.label = scene_.topology.is_host(source) ? label_of(conversation) : 0;
    transit = {conversation, frame.bth().psn()};
    tell_traces(conversation, [&](Trace& /*trace*/) { transit.journey = Journey{now}; });
    return transit;
}

void Tracer::on_departure(Time now, Time done, CableEnd from, Packet packet) {
    wire::Frame frame;
    if (!follow_time(now)) {
        return;
    }
    from = scene_.end_of(from);
    const bool is_host = scene_.topology.is_host(from.node);
    if (is_host) {
        ports_[from.node] = {done};
    }
    if (!parse_roce(packet, frame)) {
        return;
    }
    const Priority priority = priorities_.of(frame);
    pauses_.on_sent(now, from, priority);
    Transit* transit = is_host ? nullptr : find(packet, frame);
    if (transit != nullptr && transit->is_in_switch && transit->place.node == from.node) {
        const Stay stay{from, transit->arrived, now, priority};
        pauses_.on_stay(transit->place.port, stay, packet.length());
        if (std::optional<Journey>& journey = transit->journey) {
            journey->stays.push_back(stay);
            if (frame.ecn() == wire::Ecn::ce && !journey->marked_at) {
                journey->marked_at = from;
            }
            if (frame.bth().opcode == wire::Opcode::trimmed && !journey->trimmed_at) {
                journey->trimmed_at = from;
            }
        }
    } else {
        transit = &begin(now, from, packet, frame);
    }
    transit->place = from;
    transit->is_in_switch = false;
    const Conversation& own = transit->conversation;
    if (is_host) {
        ports_[from.node].label = own.label;
        tell_traces(own, [&](Trace& trace) { trace.on_sent(now, done, from.node, frame); });
    }
    const wire::PacketKind kind = wire::traits(frame.bth().opcode).kind;
    const bool is_data = kind == wire::PacketKind::send || kind == wire::PacketKind::write ||
                         kind == wire::PacketKind::read_response;
    if (is_data && subject_ != nullptr && now >= subject_->leg.posted && now <= subject_->leg.completed &&
        !subject_->is_between(own.from, own.to, own.destination)) {
        rivals_[{from, own}] += frame.payload_length();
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
    transit->place = at;
    transit->arrived = now;
    transit->is_in_switch = !scene_.topology.is_host(at.node);
    if (!transit->is_in_switch && transit->journey) {
        transit->journey->arrived = now;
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
        }
    }
}

}  // namespace spindrift::apps::explain
