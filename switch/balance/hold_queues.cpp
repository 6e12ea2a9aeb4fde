#include "switch/balance/hold_queues.hpp"

#include <utility>

namespace spindrift::switching {
namespace {

/// A phase this little behind is a straggler's. Any other is of a source that has started afresh.
constexpr std::uint8_t straggling_phases = 4;

}  // namespace

HoldQueues::HoldQueues(const SchemeSetup& setup, ControlBody::Kind answer, std::uint32_t queues_per_port,
                       Duration lifetime)
    : context_(setup.context),
      egress_(setup.egress),
      control_(setup),
      answer_(answer),
      queues_per_port_(queues_per_port),
      lifetime_(lifetime),
      flows_(setup.settings.fabric.max_flows, lifetime),
      in_use_(setup.settings.ports.size()) {}

HoldQueues::~HoldQueues() {
    for (Queue& queue : queues_) {
        while (!queue.packets.empty()) {
            context_.pool.release(queue.packets.pop_front());
        }
    }
}

/// Null if the table is full. A straggler changes nothing.
HoldQueues::Flow* HoldQueues::enter(Time now, FlowKey key, std::uint8_t phase) {
    Flow* flow = flows_.find(key);
    if (flow == nullptr) {
        flow = flows_.add(now, key, [&](Flow& old) { resume(old); });
    } else if (const bool is_stale = now - flow->last_seen >= lifetime_; is_stale || flow->phase != phase) {
        if (!is_stale && static_cast<std::uint8_t>(flow->phase - phase) <= straggling_phases) {
            return flow;
        }
        resume(*flow);
        flow->is_open = false;
    }
    if (flow != nullptr) {
        flow->phase = phase;
        flow->last_seen = now;
    }
    return flow;
}

void HoldQueues::take(Time now, const Transit& transit, MoveMark mark, Time deadline) {
    const FlowKey key = flow_key(transit.frame);
    Flow* flow = enter(now, key, mark.phase);
    Flow without_entry{.phase = mark.phase};
    if (flow != nullptr && (flow->is_open || flow->phase != mark.phase)) {
        egress_.land(transit.packet);
        return;
    }
    const Origin origin{key, transit.frame.source(), transit.frame.destination(), transit.egress};
    if (flow == nullptr) {
        flow = &without_entry;
    } else if (mark.role == MoveMark::Role::follower && flow->queue == none) {
        flow->queue = suspend(origin, deadline);
    }
    if (mark.role == MoveMark::Role::follower) {
        if (flow->queue != none && hold(now, flow->queue, transit.packet)) {
            return;
        }
        ++(flow->queue != none ? context_.counters.hold_overflows : context_.counters.hold_queue_shortages);
        resume(*flow);
    }
    egress_.land(transit.packet);
    open(now, *flow, origin);
}

/// A packet counts against its link for two waits in its queue: one for now, and one for after its release.
/// If it counted until the tail came, it could pause the link that another flow's tail has to come by, and
/// two flows would wait for each other. If it did not count, an incast would escape PFC by moving.
bool HoldQueues::hold(Time now, QueueId id, Packet packet) {
    const auto note = packet.note<Note>();
    if (!egress_.hold(packet)) {
        return false;
    }
    ++context_.counters.held_packets;
    queues_[id].packets.push_back(packet);
    if (const Duration wait = egress_.wait_in_queue(note.egress(), note.priority()) * 2; wait > Duration{}) {
        refunds_.push({now + wait, packet.length(), note});
    } else {
        egress_.refund(note, packet.length());
    }
    return true;
}

/// It can be any number of moves late, so it never begins a phase.
void HoldQueues::take_probe(Time now, const Transit& transit, std::uint8_t phase) {
    const FlowKey key = flow_key(transit.frame);
    if (Flow* flow = flows_.find(key); flow != nullptr && flow->phase == phase) {
        open(now, *flow, {key, transit.frame.source(), transit.frame.destination(), transit.egress});
    }
}

HoldQueues::QueueId HoldQueues::suspend(const Origin& origin, Time deadline) {
    if (in_use_[origin.port] >= queues_per_port_) {
        return none;
    }
    if (free_.empty()) {
        free_.push_back(static_cast<QueueId>(queues_.size()));
        queues_.emplace_back();
        timers_.resize(queues_.size());
    }
    const QueueId id = free_.back();
    free_.pop_back();
    queues_[id].origin = origin;
    timers_.set(id, deadline);
    Counters& counters = context_.counters;
    ++counters.hold_queues_in_use;
    counters.hold_queues_peak = std::max<std::uint64_t>(counters.hold_queues_peak, ++in_use_[origin.port]);
    return id;
}

void HoldQueues::resume(Flow& flow) {
    const QueueId id = std::exchange(flow.queue, none);
    if (id == none) {
        return;
    }
    Queue& queue = queues_[id];
    while (!queue.packets.empty()) {
        egress_.release(queue.packets.pop_front());
    }
    timers_.cancel(id);
    free_.push_back(id);
    --in_use_[queue.origin.port];
    --context_.counters.hold_queues_in_use;
}

void HoldQueues::open(Time now, Flow& flow, Origin origin) {
    resume(flow);
    flow.is_open = true;
    const auto scope = context_.ports[origin.port].is_host ? ControlBody::Scope::tor
                                                           : ControlBody::Scope::first_on_the_way_down;
    control_.send(now, origin.source, origin.destination,
                  {.kind = answer_, .scope = scope, .serial = flow.phase, .flow = wire::Be64{origin.flow}});
}

void HoldQueues::set_deadline(FlowKey flow, Time deadline) {
    if (const Flow* found = context_.counters.hold_queues_in_use > 0 ? flows_.find(flow) : nullptr;
        found != nullptr && found->queue != none) {
        timers_.set(found->queue, deadline);
    }
}

void HoldQueues::advance(Time now) {
    for (; !refunds_.empty() && refunds_.top().due <= now; refunds_.pop()) {
        egress_.refund(refunds_.top().note, refunds_.top().length);
    }
    while (const auto id = timers_.pop_expired(now)) {
        ++context_.counters.hold_timeouts;
        Flow& flow = *flows_.find(queues_[*id].origin.flow);
        flow.last_seen = now;
        open(now, flow, queues_[*id].origin);
    }
}

}  // namespace spindrift::switching
