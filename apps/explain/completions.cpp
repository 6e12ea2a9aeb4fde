#include "apps/explain/completions.hpp"

namespace spindrift::apps::explain {

Completions::Completions(const Scene& scene, Time instant, std::set<std::uint32_t> labels)
    : scene_(scene),
      instant_(instant),
      labels_(std::move(labels)),
      has_buffers_(scene.plan.scenario().rnic.may_stall()),
      hosts_(scene.topology.machine_count()) {}

void Completions::on_arrival(Time now, CableEnd at, Packet packet) {
    wire::Frame frame;
    if (at.node >= hosts_.size() || (labels_.empty() && now > instant_) || !parse_roce(packet, frame)) {
        return;
    }
    const NodeId host = scene_.end_of(at).node;
    const rnic::QueuePair* qp = scene_.device(host).qps().find(frame.bth().destination_qpn());
    if (qp == nullptr || qp->send_queue.empty()) {
        return;
    }
    std::vector<Entry>& answered = hosts_[at.node].answered;
    const auto is_it = [&](const Entry& each) {
        return each.leg.requester.host == host && each.leg.requester.qpn == qp->qpn;
    };
    if (const auto peer = scene_.host_at(qp->attributes.peer);
        peer && std::ranges::none_of(answered, is_it)) {
        const rnic::SendEntry& oldest = qp->send_queue[0];
        answered.push_back({{{host, qp->qpn},
                             {*peer, qp->attributes.remote_qpn},
                             qp->share.label,
                             oldest.fetches(),
                             oldest.first,
                             qp->requester.posted},
                            qp->mtu()});
    }
}

void Completions::on_settled(Time now, NodeId node) {
    if (node >= hosts_.size()) {
        return;
    }
    Host& host = hosts_[node];
    for (Entry& entry : host.answered) {
        Leg& leg = entry.leg;
        const rnic::QueuePair* qp = scene_.device(leg.requester.host).qps().find(leg.requester.qpn);
        const bool has_more = qp != nullptr && !qp->send_queue.empty();
        const Sequence boundary = has_more ? qp->send_queue[0].first : leg.end;
        if (boundary != leg.first && (now == instant_ || labels_.contains(leg.label))) {
            Leg& done = host.log.emplace_back(entry).leg;
            done.end = boundary;
            done.completed = now;
        }
        leg.first = boundary;
        leg.end = has_more && has_buffers_ ? qp->requester.posted : boundary;
    }
    std::erase_if(host.answered, [](const Entry& each) { return each.leg.first == each.leg.end; });
}

std::optional<Leg> Completions::find(const Message& message) const {
    const auto completed = [](const Entry& each) { return each.leg.completed; };
    std::vector<Entry> matches;
    std::ranges::copy_if(std::ranges::equal_range(hosts_[message.from].log, message.completed, {}, completed),
                         std::back_inserter(matches), [&](const Entry& each) {
                             return each.leg.label == message.label &&
                                    scene_.machine_of(each.leg.responder.host) == message.to;
                         });
    // Its followers have the last packets, also where two ports have completed some at once.
    for (auto follower = message.followers.rbegin(); !matches.empty(); ++follower) {
        auto& [leg, mtu] = matches.back();
        const bool is_reached = follower == message.followers.rend();
        const std::uint64_t packets =
            std::max<std::uint64_t>(((is_reached ? message.bytes : *follower) + mtu - 1) / mtu, 1);
        if (is_reached) {
            leg.first = leg.end - std::min(leg.end, packets);
            leg.posted = message.posted;
            return leg;
        }
        if (leg.end - leg.first > packets) {
            leg.end -= packets;
        } else if (matches.size() > 1) {
            matches.pop_back();
        }
    }
    return std::nullopt;
}

}  // namespace spindrift::apps::explain
