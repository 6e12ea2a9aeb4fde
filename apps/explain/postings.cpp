#include "apps/explain/postings.hpp"

namespace spindrift::apps::explain {
namespace {

/// Otherwise its requests have been flushed.
bool is_working(const rnic::QueuePair& qp) {
    return qp.state != rnic::QpState::error;
}

}  // namespace

void Postings::look_at(Time now, NodeId host, const rnic::QueuePair& qp) {
    Queue& queue = open_[host][qp.qpn];
    queue.mtu = qp.mtu();
    const std::optional<NodeId> peer = scene_.host_at(qp.attributes.peer);
    std::uint32_t fresh = qp.send_queue.size();
    while (fresh > 0 && qp.send_queue[fresh - 1].end > queue.seen) {
        --fresh;
    }
    for (; fresh < qp.send_queue.size(); ++fresh) {
        const rnic::SendEntry& entry = qp.send_queue[fresh];
        queue.seen = entry.end;
        queue.longest = std::max<std::uint64_t>(queue.longest, entry.length);
        if (now >= begin_) {
            const Leg leg{{host, qp.qpn},
                          {peer.value_or(host), qp.attributes.remote_qpn},
                          label_,
                          entry.fetches(),
                          entry.first,
                          entry.end,
                          now,
                          Time::never()};
            queue.requests.push_back({leg, entry.id, entry.length});
        }
    }
    const Sequence boundary = qp.send_queue.empty() ? queue.seen : qp.send_queue[0].first;
    for (; queue.oldest < queue.requests.size() && queue.requests[queue.oldest].leg.end <= boundary;
         ++queue.oldest) {
        queue.requests[queue.oldest].leg.completed = now;
    }
}

void Postings::on_settled(Time now, NodeId node) {
    if (!scene_.is_running() || !scene_.topology.is_host(node) || source_.value_or(node) != node) {
        return;
    }
    for (const std::optional<NodeId> host : {std::optional{node}, scene_.topology.twin_of(node)}) {
        if (!host) {
            continue;
        }
        const auto& qps = scene_.device(*host).qps();
        std::erase_if(open_[*host], [&](const auto& each) {
            if (const rnic::QueuePair* qp = qps.find(each.first); qp != nullptr && is_working(*qp)) {
                return false;
            }
            Queue& queue = closed_.emplace_back(each.second);
            for (Posting& request : std::span{queue.requests}.subspan(queue.oldest)) {
                request.leg.completed = now;
            }
            return true;
        });
        qps.for_each([&](const rnic::QueuePair& qp) {
            if (qp.share.label == label_ && is_working(qp)) {
                look_at(now, *host, qp);
            }
        });
    }
}

Leg Postings::lasting(const Posting& request) const {
    Leg leg = request.leg;
    leg.completed = std::min(leg.completed, scene_.run_end);
    return leg;
}

void Postings::for_each_queue(auto visit) const {
    std::ranges::for_each(closed_, visit);
    for (const auto& [host, queues] : open_) {
        std::ranges::for_each(queues, [&](const auto& each) { visit(each.second); });
    }
}

std::optional<Leg> Postings::unfinished(const Message& message, std::size_t twins) const {
    // A message that goes in several requests has none of its own length.
    std::vector<Leg> whole;
    std::vector<Leg> parts;
    for_each_queue([&](const Queue& queue) {
        for (const Posting& request : std::span{queue.requests}.subspan(queue.oldest)) {
            if (scene_.machine_of(request.leg.responder.host) != message.to) {
                continue;
            }
            if (request.length == message.bytes) {
                whole.push_back(lasting(request));
            } else if (request.length < message.bytes && &request == &queue.requests[queue.oldest]) {
                Leg& leg = parts.emplace_back(lasting(request));
                leg.first = queue.requests.front().leg.first;
                leg.end = leg.first + (message.bytes + queue.mtu - 1) / queue.mtu;
            }
        }
    });
    std::vector<Leg>& legs = whole.empty() ? parts : whole;
    std::ranges::stable_sort(legs, {}, &Leg::posted);
    return legs.empty() ? std::nullopt : std::optional{legs[std::min(twins, legs.size() - 1)]};
}

/// A broadcast numbers its requests through, and cuts every message into the same number of them.
std::vector<Leg> Postings::hops(std::uint64_t message, std::uint64_t bytes) const {
    std::vector<Leg> legs;
    for_each_queue([&](const Queue& queue) {
        const std::uint64_t slices = queue.longest > 0 ? (bytes + queue.longest - 1) / queue.longest : 1;
        bool is_first = true;
        for (const Posting& request : queue.requests) {
            if (request.id / slices != message) {
                continue;
            }
            Leg& leg = std::exchange(is_first, false) ? legs.emplace_back(request.leg) : legs.back();
            leg.end = request.leg.end;
            leg.completed = lasting(request).completed;
        }
    });
    return legs;
}

}  // namespace spindrift::apps::explain
