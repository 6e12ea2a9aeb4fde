#include "rnic_emu/scheduler/palos.hpp"

#include "common/config/section.hpp"
#include "rnic_emu/transport/queue_pair.hpp"

namespace spindrift::rnic::scheduler {
namespace {

constexpr std::uint32_t largest_payload = 4096;

/// A tenant at its rate limit waits for the others' turns like any other, and may make up for this much.
constexpr Bytes rate_burst = kibibytes(32);

/// The longest of the messages that the QP's next packet can belong to.
std::uint32_t next_message_length(const QueuePair& qp) {
    std::uint32_t length = 0;
    if (qp.requester.cursor < qp.send_queue.size()) {
        length = qp.send_queue[qp.requester.cursor].length;
    }
    if (!qp.responder.responses.empty()) {
        const Response& response = qp.responder.responses.front();
        length = response.has_begun ? UINT32_MAX : std::max(length, response.length);
    }
    return length;
}

/// Only the tenants that have sent from this RNIC divide the share: a fabric tells every host of them all.
template <typename Tenant>
void price_express(std::vector<Tenant>& tenants, std::span<const TenantSettings> policy, double share) {
    double total_weight = 0;
    for (std::size_t index = 0; index < tenants.size(); ++index) {
        if (std::ranges::any_of(tenants[index].groups, [](MemberId id) { return id != no_member; })) {
            total_weight += static_cast<double>(policy[index].weight);
        }
    }
    for (std::size_t index = 0; index < tenants.size(); ++index) {
        tenants[index].express_price = total_weight / static_cast<double>(policy[index].weight) / share;
    }
}

}  // namespace

Palos::Palos(const Settings& settings, const Tenants& tenants, Duration slack)
    : settings_(settings),
      policy_(&tenants),
      slack_(slack),
      lanes_(priority_count, Lane{.tenants = Calendar{longest_turn()}}) {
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
    price_express(tenants_, all, settings_.latency_share);
    for (std::size_t index = 0; index < all.size(); ++index) {
        Tenant& tenant = tenants_[index];
        tenant.stride = Calendar::stride(all[index].weight);
        if (tenant.rate_limit != all[index].rate_limit) {
            tenant.rate_limit = all[index].rate_limit;
            tenant.slack = slack_ + tenant.rate_limit.value_or(gbps(1)).time_for(rate_burst.count);
            tenant.paid_at = now;
            throttles_.set(static_cast<TimerQueue::Id>(index), tenant.is_throttled ? now : Time::never());
        }
    }
}

MemberId Palos::group_of(std::uint16_t tenant, Priority priority) {
    MemberId& id = tenants_[tenant].groups[priority];
    if (id == no_member) {
        id = static_cast<MemberId>(groups_.size());
        groups_.push_back({{}, tenant, priority, 0, Calendar{longest_turn()}});
        lanes_[priority].tenants.forgive(groups_.back().place);
        price_express(tenants_, policy_->all(), settings_.latency_share);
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
        flow.stride = Calendar::stride(qp.share.weight);
        groups_[flow.group].flows.forgive(flow.place);
    }
    return flow;
}

void Palos::add(Time now, const QueuePair& qp) {
    Flow& flow = flow_of(qp);
    flow.is_express = qp.share.is_latency_sensitive && admit_express(now, qp, flow);
    enqueue(qp.slot());
}

/// The cap is a share of the bytes that the lane sends, so it holds at any rate and under any pause.
bool Palos::admit_express(Time now, const QueuePair& qp, Flow& flow) {
    Group& group = groups_[flow.group];
    const Tenant& tenant = tenants_[group.tenant];
    const std::uint32_t length = next_message_length(qp);
    const std::uint64_t sent = lanes_[group.priority].sent_bytes;
    const auto price = [&](std::uint64_t bytes) {
        return static_cast<std::uint64_t>(static_cast<double>(bytes) * tenant.express_price);
    };
    const Bytes burst = settings_.latency_burst;
    if (length > settings_.latency_size.count || group.express_paid_at > sent + price(burst.count) ||
        (tenant.rate_limit && tenant.paid_at > now + tenant.rate_limit->time_for(burst.count))) {
        return false;
    }
    const bool only_asks = qp.responder.responses.empty() && qp.send_queue[qp.requester.cursor].fetches();
    const std::uint32_t cost = std::max(only_asks ? 0 : length, min_packet_cost);
    group.express_paid_at = std::max(group.express_paid_at, sent) + price(cost);
    flow.bytes_left = static_cast<std::int32_t>(cost);
    return true;
}

inline void Palos::enqueue(MemberId id) {
    Flow& flow = flows_[id];
    Group& group = groups_[flow.group];
    Lane& lane = lanes_[group.priority];
    if (flow.is_express) {
        lane.express.append(flows_, id);
        return;
    }
    flow.bytes_left = static_cast<std::int32_t>(settings_.chunk.count);
    group.flows.insert(flows_, id);
    if (!group.place.is_queued() && !tenants_[group.tenant].is_throttled) {
        lane.tenants.insert(groups_, flow.group);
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
        lane.tenants.remove(groups_, flow.group);
        if (!group.flows.empty()) {
            lane.tenants.insert(groups_, flow.group);
        }
    }
}

Turn Palos::next(Priority priority) {
    Lane& lane = lanes_[priority];
    if (!lane.express.empty()) {
        lane.serving = lane.express.first();
    } else {
        if (lane.in_chunk == no_member) {
            lane.in_chunk = groups_[lane.tenants.first()].flows.first();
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
    lane.sent_bytes += cost;
    group.flows.settle(flow.place);
    flow.place.virtual_time += std::uint64_t{cost} * flow.stride;
    lane.tenants.settle(group.place);
    group.place.virtual_time += std::uint64_t{cost} * tenant.stride;
    if (tenant.rate_limit) [[unlikely]] {
        tenant.paid_at += std::max(now - tenant.paid_at - tenant.slack, Duration{});
        tenant.paid_at += tenant.rate_limit->time_for(cost);
        if (tenant.paid_at > now) {
            throttle(group.tenant);
        }
    }
}

void Palos::throttle(std::uint16_t index) {
    Tenant& tenant = tenants_[index];
    tenant.is_throttled = true;
    throttles_.set(index, tenant.paid_at);
    for (const MemberId id : tenant.groups) {
        if (id != no_member && groups_[id].place.is_queued()) {
            Lane& lane = lanes_[groups_[id].priority];
            lane.tenants.remove(groups_, id);
            if (lane.in_chunk != no_member && flows_[lane.in_chunk].group == id) {
                lane.in_chunk = no_member;
            }
        }
    }
}

PrioritySet Palos::release(Time now) {
    PrioritySet ready = 0;
    while (const auto index = throttles_.pop_expired(now)) {
        tenants_[*index].is_throttled = false;
        for (const MemberId id : tenants_[*index].groups) {
            if (id != no_member && !groups_[id].flows.empty()) {
                lanes_[groups_[id].priority].tenants.insert(groups_, id);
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
    const bool was_queued = flows_[qp.slot()].place.is_queued();
    if (was_queued) {
        dequeue(qp.slot());
    }
    flows_[qp.slot()] = {};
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
                "have sent from the RNIC. A tenant's messages beyond that wait their turn.",
                {.min = 0.001, .max = 1.0});
    section.key("latency_burst", settings.latency_burst, "How far a tenant may run ahead of that share.",
                {.min = Bytes{0}, .max = mebibytes(1)});
}

}  // namespace spindrift::rnic::scheduler
