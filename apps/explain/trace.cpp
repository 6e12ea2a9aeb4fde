#include "apps/explain/trace.hpp"

#include "common/wire/receipt.hpp"

namespace spindrift::apps::explain {
namespace {

using State = Timeline::State;
using wire::PacketKind;

PacketKind kind_of(const wire::Frame& frame) {
    return wire::traits(frame.bth().opcode).kind;
}

bool is_request(PacketKind kind) {
    return kind >= PacketKind::send && kind <= PacketKind::read_request;
}

State state_of_requester(const rnic::QueuePair& qp) {
    const bool has_repairs = !qp.recovery.repairs.empty();
    if (qp.requester.cursor >= qp.send_queue.size() && !has_repairs) {
        return State::idle;
    }
    if (qp.pacing == rnic::QueuePair::Pacing::waiting) {
        return State::paced;
    }
    if (qp.is_window_full && !has_repairs) {
        return State::congestion_window;
    }
    if (qp.is_scheduled || has_repairs) {
        return State::held;
    }
    if (!qp.recovery.gaps.empty()) {
        return State::recovering;
    }
    // A READ waits for the responses to earlier ones, however deep its window is.
    return qp.requester.fetches_in_flight > 0 ? State::behind_own : State::window;
}

State state_of_responder(const rnic::QueuePair& qp) {
    if (qp.responder.responses.empty()) {
        return qp.is_in_ack_queue ? State::held : State::idle;
    }
    if (qp.pacing == rnic::QueuePair::Pacing::waiting) {
        return State::paced;
    }
    return qp.is_window_full ? State::congestion_window : State::held;
}

}  // namespace

void Timeline::push(const Segment& segment) {
    while (!segments_.empty() && segments_.back().begin >= segment.begin) {
        segments_.pop_back();
    }
    if (segments_.empty() || segments_.back().state != segment.state) {
        segments_.push_back(segment);
    }
}

Time Timeline::busy_since(Time time) const {
    auto segment = std::ranges::upper_bound(segments_, time, {}, &Segment::begin);
    for (; segment != segments_.begin() && (segment - 1)->state != State::idle; --segment) {
        time = (segment - 1)->begin;
    }
    return time;
}

void Timeline::give_up() {
    for (std::size_t index = since_sent_; index < segments_.size(); ++index) {
        if (State& waited = segments_[index].state;
            waited >= State::idle && waited <= State::congestion_window) {
            waited = State::recovering;
        }
    }
}

void Timeline::note_slow_port(Time now, const PortUse& port) {
    if (port.slowed_from < port.until) {
        push({std::max(now, port.slowed_from), State::slowed});
    }
}

void Timeline::on_sent(Time now, const PortUse& port, State state) {
    if (state == State::resending) {
        give_up();
    }
    push({now, state});
    if (state != State::resending) {
        note_slow_port(now, port);
    }
    since_sent_ = segments_.size();
    sends_until_ = port.until;
}

void Timeline::on_state(Segment segment, const PortUse& port, std::uint32_t label) {
    segment.begin = std::max(segment.begin, sends_until_);
    if (segment.state == State::held && port.until > segment.begin) {
        // A relay's ACKs come from a QP without a label.
        push({segment.begin,
              port.label == label || port.label == 0 ? State::behind_own : State::behind_others,
              segment.priority});
        note_slow_port(segment.begin, port);
        segment.begin = port.until;
    }
    push(segment);
}

Time Trace::begin() const {
    return Time{} + std::max(leg.posted - Time{} - history_ - Driver::max_deferral, Duration{});
}

bool Trace::is_between(NodeId from, NodeId to, wire::Qpn destination) const {
    const auto goes = [&](const Leg::End& one, const Leg::End& other) {
        return from == one.host && to == other.host && destination == other.qpn;
    };
    // A switch answers for a group.
    return goes(leg.requester, leg.responder) ||
           goes(leg.is_to_group() ? Leg::End{from} : leg.responder, leg.requester);
}

bool Trace::covers_all(const wire::Frame& frame) const {
    if (kind_of(frame) == PacketKind::receipt) {
        return sequence_of(wire::Psn{frame.extension<wire::ReceiptEth>().complete_before.get()}) >= leg.end;
    }
    // A NAK acknowledges only what lies before it.
    return kind_of(frame) == PacketKind::acknowledge &&
           sequence_of(frame.bth().psn()) + (is_ack(frame.extension<wire::Aeth>().syndrome()) ? 1 : 0) >=
               leg.end;
}

void Trace::on_sent(Time now, const PortUse& port, NodeId from, const wire::Frame& frame) {
    const bool is_forward = from == leg.requester.host;
    if (!is_forward && !leg.is_read && covers_all(frame)) {
        is_answered_ = true;
        acknowledged = kind_of(frame) == PacketKind::acknowledge ? std::min(acknowledged, now) : acknowledged;
    }
    if (is_forward ? !is_request(kind_of(frame)) : kind_of(frame) != PacketKind::read_response) {
        return;
    }
    const Sequence packet = near_ = sequence_of(frame.bth().psn());
    Sequence& newest = is_forward ? requested_ : responded_;
    const bool is_resend = packet < newest;
    newest = std::max(newest, packet + 1);
    if (lasts_at(now)) {
        resends += is_resend ? 1 : 0;
        first_sent = is_own(packet) ? std::min(first_sent, now) : first_sent;
        const State fresh = is_own(packet) ? State::sending : State::behind_own;
        (is_forward ? requester : responder).on_sent(now, port, is_resend ? State::resending : fresh);
    }
}

void Trace::on_delivered(NodeId at, const wire::Frame& frame, const Journey& journey) {
    const PacketKind kind = kind_of(frame);
    const Sequence packet = sequence_of(frame.bth().psn());
    if (journey.trimmed_at) {
        on_lost(journey, {"trimmed", journey.trimmed_at->node, journey.trimmed_at->port});
    } else if (leg.is_read ? kind == PacketKind::read_response : is_request(kind)) {
        count_data(at, journey, packet);
        if (is_own(packet) && wire::traits(frame.bth().opcode).last && journey.left <= leg.completed) {
            piece_ends.push_back(journey);
            last_packet = packet + 1 == leg.end ? journey : last_packet;
        }
    }
    if (!lasts_at(journey.arrived)) {
        return;
    }
    count_waits(journey);
    cnps += kind == PacketKind::cnp ? 1 : 0;
    naks += kind == PacketKind::acknowledge && !is_ack(frame.extension<wire::Aeth>().syndrome()) ? 1 : 0;
    if (at != leg.requester.host) {
        if (is_request(kind) &&
            (leg.is_read ? is_own(packet) && !request : packet < leg.end && !is_answered_)) {
            request = journey;
            is_whole_ = is_whole_ || packet + 1 == leg.end;
        }
    } else if (journey.arrived == leg.completed ||
               (leg.is_read ? kind == PacketKind::read_response && packet < leg.end
                            : !answer && kind == PacketKind::acknowledge && covers_all(frame))) {
        answer = journey;
    }
}

void Trace::count_data(NodeId at, const Journey& journey, Sequence packet) {
    if (!journey.stays.empty()) {
        latest_stay_ = std::ranges::max(journey.stays, {}, &Stay::length);
    }
    if (journey.arrived > leg.completed || !journey.is_from_host) {
        return;
    }
    if (journey.marked_in) {
        const Stay longest =
            std::ranges::max(std::span{journey.stays}.subspan(*journey.marked_in), {}, &Stay::length);
        ++(journey.arrived >= leg.posted ? marks : earlier_marks)[longest.port];
    }
    overtaken += journey.left < latest_left_ && journey.arrived >= leg.posted && !leg.is_to_group() ? 1 : 0;
    latest_left_ = std::max(latest_left_, journey.left);
    if (is_own(packet)) {
        std::vector path{leg.is_read ? leg.responder.host : leg.requester.host};
        for (const Stay& stay : journey.stays) {
            path.push_back(stay.port.node);
        }
        path.push_back(at);
        ++paths[path];
    }
}

void Trace::count_waits(const Journey& journey) {
    for (const Stay& stay : journey.stays) {
        Waits& here = waits[stay.port];
        const auto interval = static_cast<std::size_t>(std::max((stay.left - leg.posted).seconds(), 0.0) /
                                                       (leg.completed - leg.posted).seconds() * intervals);
        std::optional<Duration>& longest = here.longest[std::min(interval, intervals - 1)];
        longest = std::max(longest.value_or(Duration{}), stay.length());
        here.total += stay.length();
    }
    for (const Crossing& crossing : journey.crossings) {
        link_faults[crossing.port] +=
            {1 + crossing.slowed_by.seconds() / crossing.sending.seconds(), crossing.delay()};
    }
}

void Trace::on_lost(const Journey& journey, const Loss& loss) {
    if (lasts_at(journey.left) && (journey.arrived == Time::never() || journey.arrived <= leg.completed)) {
        ++losses[loss];
    }
}

void Trace::sample(Time now, NodeId host, const rnic::QueuePair* qp, const PortUse& port) {
    const bool is_requester = host == leg.requester.host;
    if (qp != nullptr && is_requester) {
        requested_ = std::max(requested_, qp->requester.sent);
    }
    if (now > leg.completed) {
        return;
    }
    // Its owner may destroy a QP in the moment in which it fails.
    if (is_requester && (qp != nullptr ? qp->failure.has_value() : is_retrying_)) {
        requester.give_up();
    }
    is_retrying_ = is_requester ? qp != nullptr && qp->requester.retries > 0 : is_retrying_;
    // What it finds before the post replaces itself.
    Timeline::Segment segment{.begin = std::max(now, leg.posted), .stay = latest_stay_};
    if (qp != nullptr) {
        segment.state = is_requester ? state_of_requester(*qp) : state_of_responder(*qp);
        segment.priority = qp->priority;
        has_receipts = qp->attributes.has_receipts();
    }
    if (qp != nullptr && is_requester) {
        timed_out_before_ =
            now > leg.posted ? timed_out_before_.value_or(qp->requester.timed_out) : qp->requester.timed_out;
        timed_out = qp->requester.timed_out - *timed_out_before_;
    }
    (is_requester ? requester : responder).on_state(segment, port, leg.label);
}

}  // namespace spindrift::apps::explain
