#include "rnic_emu/scheduler/schemes/palos/palos.hpp"

#include <utility>

#include "common/config/section.hpp"
#include "rnic_emu/qp/queue_pair.hpp"

namespace spindrift::rnic::scheduler {
namespace {

constexpr std::uint32_t largest_payload = 4096;

/// A tenant at its rate limit waits for the others' turns like any other, and may make up for this much.
constexpr Bytes rate_burst = kibibytes(32);

/// What the message of the QP's next packet costs; 0 if it may be longer than `most`.
std::uint32_t small_message_cost(const QueuePair& qp, Bytes most) {
    std::uint32_t length = 0;
    std::uint32_t cost = min_packet_cost;
    if (qp.requester.cursor < qp.send_queue.size()) {
        const SendEntry& request = qp.send_queue[qp.requester.cursor];
        length = request.length;
        cost = std::max(cost, request.fetches() ? 0 : length);
    }
    if (!qp.responder.responses.empty()) {
        const Response& response = qp.responder.responses.front();
        length = response.has_begun ? UINT32_MAX : std::max(length, response.length);
        cost = std::max(cost, response.length);
    }
    return length <= most.count ? cost : 0;
}

}  // namespace

Palos::Palos(const Settings& settings, const Setup& setup)
    : settings_(settings), policy_(&setup.tenants), slack_(setup.slack) {
    while (lanes_.size() < priority_count) {
        lanes_.push_back({.tenants = Calendar{longest_turn()}});
    }
    reread_tenants(Time{});
}

std::uint32_t Palos::longest_turn() const {
    return static_cast<std::uint32_t>(settings_.chunk.count) + largest_payload;
}

void Palos::reread_tenants(Time now) {
    const std::span<const TenantSettings> all = policy_->all();
    Tenant fresh;
    fresh.groups.fill(no_member);
    tenants_.resize(all.size(), fresh);
    throttles_.resize(all.size());
    for (Group& group : groups_) {
        set_weight(group, static_cast<std::int32_t>(all[group.tenant].weight));
    }
    for (std::size_t index = 0; index < all.size(); ++index) {
        Tenant& tenant = tenants_[index];
        if (tenant.rate_limit != all[index].rate_limit) {
            // What it has overdrawn stays owed, or frequent changes would lift the limit.
            const Bytes owed = tenant.rate_limit && tenant.paid_at > now
                                   ? tenant.rate_limit->bytes_in(tenant.paid_at - now)
                                   : Bytes{};
            tenant.rate_limit = all[index].rate_limit;
            tenant.slack = slack_ + tenant.rate_limit.value_or(gbps(1)).time_for(rate_burst.count);
            tenant.paid_at = now + (tenant.rate_limit ? tenant.rate_limit->time_for(owed.count) : Duration{});
            throttles_.set(static_cast<TimerQueue::Id>(index),
                           tenant.is_throttled ? tenant.paid_at : Time::never());
        }
    }
}

void Palos::set_weight(Group& group, std::int32_t weight) {
    Lane& lane = lanes_[group.priority];
    lane.queued_weight += group.place.is_queued() ? weight - group.weight : 0;
    lane.latency_weight += group.latency_flows > 0 ? weight - group.weight : 0;
    group.place.set_weight(group.weight = weight);
}

MemberId Palos::group_of(std::uint16_t tenant, Priority priority) {
    MemberId& id = tenants_[tenant].groups[priority];
    if (id == no_member) {
        id = static_cast<MemberId>(groups_.size());
        groups_.push_back({.tenant = tenant, .priority = priority, .flows = Calendar{longest_turn()}});
        set_weight(groups_.back(), static_cast<std::int32_t>(policy_->all()[tenant].weight));
        lanes_[priority].tenants.forgive(groups_.back().place);
    }
    return id;
}

inline Palos::Flow& Palos::flow_of(const QueuePair& qp) {
    if (qp.slot() >= flows_.size()) [[unlikely]] {
        flows_.resize(qp.slot() + 1);
    }
    Flow& flow = flows_[qp.slot()];
    if (flow.group == no_member) [[unlikely]] {
        flow.qpn = qp.qpn;
        flow.group = group_of(static_cast<std::uint16_t>(qp.share.tenant), qp.priority);
        flow.place.set_weight(qp.share.weight);
        flow.is_latency_sensitive = qp.share.is_latency_sensitive;
        Group& group = groups_[flow.group];
        group.flows.forgive(flow.place);
        if (flow.is_latency_sensitive && group.latency_flows++ == 0) {
            lanes_[group.priority].latency_weight += group.weight;
        }
    }
    return flow;
}

void Palos::add(Time now, const QueuePair& qp) {
    now_ = now;
    Flow& flow = flow_of(qp);
    if (flow.is_latency_sensitive) {
        flow.hoped_cost = small_message_cost(qp, settings_.latency_size);
        flow.is_express = flow.hoped_cost > 0 && admit_express(flow);
        if (flow.hoped_cost > 0 && !std::exchange(flow.is_among_hopefuls, true)) {
            lanes_[qp.priority].hopefuls.push_back(qp.slot());
        }
    }
    enqueue(qp.slot());
}

/// A tenant gets its part of the latency class, but never more than its weight would give it anyway. Both are
/// shares of the bytes that the lane sends, so they hold at any rate and under any pause.
bool Palos::admit_express(Flow& flow) {
    Group& group = groups_[flow.group];
    const Tenant& tenant = tenants_[group.tenant];
    const Lane& lane = lanes_[group.priority];
    const double rivals = std::max<double>(lane.latency_weight / settings_.latency_share,
                                           lane.queued_weight + (group.place.is_queued() ? 0 : group.weight));
    const auto price = [&](std::uint64_t bytes) {
        return static_cast<std::uint64_t>(static_cast<double>(bytes) * rivals / group.weight);
    };
    const Bytes burst = settings_.latency_burst;
    if (group.express_paid_at > lane.sent_bytes + price(burst.count) ||
        (tenant.rate_limit && tenant.paid_at > now_ + tenant.rate_limit->time_for(burst.count))) {
        return false;
    }
    group.express_paid_at = std::max(group.express_paid_at, lane.sent_bytes) + price(flow.hoped_cost);
    flow.bytes_left = static_cast<std::int32_t>(std::exchange(flow.hoped_cost, 0));
    return true;
}

/// One for each decision, which keeps that in constant time.
void Palos::reconsider_one(Lane& lane) {
    const MemberId id = lane.hopefuls.pop_front();
    Flow& flow = flows_[id];
    const bool still_hopes = flow.hoped_cost > 0 && flow.place.is_queued() && lane.in_chunk != id &&
                             &lanes_[groups_[flow.group].priority] == &lane;
    if (still_hopes && !admit_express(flow)) {
        lane.hopefuls.push_back(id);
        return;
    }
    flow.is_among_hopefuls = false;
    if (still_hopes) {
        dequeue(id);
        flow.is_express = true;
        enqueue(id);
    }
}

inline void Palos::enter(MemberId group) {
    Lane& lane = lanes_[groups_[group].priority];
    lane.tenants.insert(groups_, group);
    lane.queued_weight += groups_[group].weight;
}

inline void Palos::leave(MemberId group) {
    Lane& lane = lanes_[groups_[group].priority];
    lane.tenants.remove(groups_, group);
    lane.queued_weight -= groups_[group].weight;
}

inline void Palos::enqueue(MemberId id) {
    Flow& flow = flows_[id];
    Group& group = groups_[flow.group];
    if (flow.is_express) {
        lanes_[group.priority].express.append(flows_, id);
        return;
    }
    flow.bytes_left = static_cast<std::int32_t>(settings_.chunk.count);
    group.flows.insert(flows_, id);
    if (!group.place.is_queued() && !tenants_[group.tenant].is_throttled) {
        enter(flow.group);
    }
}

void Palos::dequeue(MemberId id) {
    const Flow& flow = flows_[id];
    Group& group = groups_[flow.group];
    Lane& lane = lanes_[group.priority];
    if (flow.is_express) {
        lane.express.remove(flows_, id);
        return;
    }
    group.flows.remove(flows_, id);
    const bool ends_turn = lane.in_chunk == id;
    lane.in_chunk = ends_turn ? no_member : lane.in_chunk;
    if (group.place.is_queued() && (ends_turn || group.flows.empty())) {
        leave(flow.group);
        if (!group.flows.empty()) {
            enter(flow.group);
        }
    }
}

Turn Palos::next(Priority priority) {
    Lane& lane = lanes_[priority];
    if (!lane.hopefuls.empty()) [[unlikely]] {
        reconsider_one(lane);
    }
    if (!lane.express.empty()) {
        lane.serving = lane.express.first();
    } else {
        if (lane.in_chunk == no_member) {
            lane.in_chunk = groups_[lane.tenants.first()].flows.first();
            flows_[lane.in_chunk].hoped_cost = 0;
        }
        lane.serving = lane.in_chunk;
    }
    const Flow& flow = flows_[lane.serving];
    return {flow.qpn, static_cast<std::uint32_t>(flow.bytes_left)};
}

void Palos::served(Time now, const QueuePair& qp, std::uint32_t cost, bool is_ready) {
    Flow& flow = flows_[qp.slot()];
    flow.bytes_left -= static_cast<std::int32_t>(cost);
    bill(now, flow, cost);
    if (flow.bytes_left <= 0 || !is_ready) {
        dequeue(qp.slot());
        if (is_ready) {
            add(now, qp);
        }
    }
}

void Palos::charge(Time now, const QueuePair& qp, std::uint32_t cost) {
    bill(now, flow_of(qp), cost);
}

/// Express messages and resends are billed like any others, so they move no share.
inline void Palos::bill(Time now, Flow& flow, std::uint32_t cost) {
    Group& group = groups_[flow.group];
    Tenant& tenant = tenants_[group.tenant];
    Lane& lane = lanes_[group.priority];
    now_ = now;
    lane.sent_bytes += cost;
    group.flows.charge(flow.place, cost);
    lane.tenants.charge(group.place, cost);
    if (tenant.rate_limit) [[unlikely]] {
        group.has_sent = true;
        tenant.paid_at += std::max(now - tenant.paid_at - tenant.slack, Duration{});
        tenant.paid_at += tenant.rate_limit->time_for(cost);
        if (tenant.paid_at > now) {
            throttle(group.tenant);
        }
    }
}

/// Each of its priorities sends once after a release, or the least contended would take all of the limit.
void Palos::throttle(std::uint16_t index) {
    Tenant& tenant = tenants_[index];
    tenant.is_throttled = true;
    throttles_.set(index, tenant.paid_at);
    for (const MemberId id : tenant.groups) {
        if (id != no_member && groups_[id].place.is_queued() && groups_[id].has_sent) {
            leave(id);
            Lane& lane = lanes_[groups_[id].priority];
            if (lane.in_chunk != no_member && flows_[lane.in_chunk].group == id) {
                lane.in_chunk = no_member;
            }
        }
    }
}

PrioritySet Palos::release(Time now) {
    now_ = now;
    PrioritySet ready = 0;
    while (const auto index = throttles_.pop_expired(now)) {
        tenants_[*index].is_throttled = false;
        for (const MemberId id : tenants_[*index].groups) {
            if (id != no_member && !groups_[id].flows.empty() && !groups_[id].place.is_queued()) {
                groups_[id].has_sent = false;
                enter(id);
                ready |= 1U << groups_[id].priority;
            }
        }
    }
    return ready;
}

bool Palos::forget(const QueuePair& qp) {
    if (qp.slot() >= flows_.size()) {
        return false;
    }
    Flow& flow = flows_[qp.slot()];
    const bool was_queued = flow.place.is_queued();
    if (was_queued) {
        dequeue(qp.slot());
    }
    if (flow.is_latency_sensitive && --groups_[flow.group].latency_flows == 0) {
        lanes_[groups_[flow.group].priority].latency_weight -= groups_[flow.group].weight;
    }
    flow = {};
    return was_queued;
}

void describe(config::Section& section, Palos::Settings& settings) {
    section.key("chunk", settings.chunk,
                "The payload that a QP sends in one turn, rounded up to whole packets. What it overdraws is "
                "carried, so shares do not depend on this.",
                {.min = Bytes{64}, .max = mebibytes(1)});
    section.key("latency_size", settings.latency_size,
                "The longest message of a latency-sensitive QP that goes first. A longer one waits its turn.",
                {.min = Bytes{0}, .max = kibibytes(64)});
    section.key("latency_share", settings.latency_share,
                "The most of a priority's bytes that may go first, divided by weight among the tenants that "
                "have latency-sensitive QPs in it. A tenant's messages beyond that wait their turn.",
                {.min = 0.001, .max = 1.0});
    section.key("latency_burst", settings.latency_burst, "How far a tenant may run ahead of that share.",
                {.min = Bytes{0}, .max = mebibytes(1)});
}

}  // namespace spindrift::rnic::scheduler
