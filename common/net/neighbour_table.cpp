#include "common/net/neighbour_table.hpp"

#include <algorithm>
#include <utility>

namespace spindrift {

using wire::IpAddress;

NeighbourTable::NeighbourTable(std::size_t capacity, Ask ask, Notify notify)
    : capacity_(capacity), ask_(std::move(ask)), notify_(std::move(notify)) {}

std::optional<LinkAddress> NeighbourTable::resolve(Time now, const IpAddress& address) {
    if (const auto fixed = static_.find(address); fixed != static_.end()) {
        return fixed->second;
    }
    const bool may_ask = retries_.size() < max_unanswered;
    if (!learnt_.contains(address) && (!may_ask || !make_room(now, Time::never()))) {
        return std::nullopt;
    }
    Entry& entry = learnt_[address];
    const std::optional<LinkAddress> link = entry.link;
    if (may_ask && entry.requests == 0 && entry.stale_at <= now) {
        ask(now, address, entry);
    }
    return link;
}

std::vector<KnownNeighbour> NeighbourTable::list() const {
    std::vector<KnownNeighbour> all;
    all.reserve(size());
    for (const auto& [address, link] : static_) {
        all.push_back({address, link, true});
    }
    for (const auto& [address, entry] : learnt_) {
        all.push_back({address, entry.link});
    }
    return all;
}

void NeighbourTable::doubt(Time now, const IpAddress& address) {
    if (const auto found = learnt_.find(address); found != learnt_.end()) {
        found->second.stale_at = now;
    }
    resolve(now, address);
}

std::optional<LinkAddress> NeighbourTable::find(const IpAddress& address) const {
    if (const auto fixed = static_.find(address); fixed != static_.end()) {
        return fixed->second;
    }
    const auto found = learnt_.find(address);
    return found == learnt_.end() ? std::nullopt : found->second.link;
}

void NeighbourTable::set_static(const IpAddress& address, const LinkAddress& link) {
    if (const auto found = learnt_.find(address); found != learnt_.end()) {
        stop_asking(address, found->second);
        learnt_.erase(found);
    }
    static_[address] = link;
}

void NeighbourTable::learn(Time now, const IpAddress& address, const LinkAddress& link, bool create) {
    if (static_.contains(address) || (!learnt_.contains(address) && (!create || !make_room(now, now)))) {
        return;
    }
    Entry& entry = learnt_[address];
    stop_asking(address, entry);
    entry.stale_at = now + reachable_time;
    if (std::exchange(entry.link, link) != link) {
        notify_(now, {NeighbourEvent::Kind::resolved, address, link});
    }
}

void NeighbourTable::restart_requests(Time now) {
    for (const auto& [time, address] : std::exchange(retries_, {})) {
        if (const auto found = learnt_.find(address); found != learnt_.end()) {
            stop_asking(address, found->second);
            ask(now, address, found->second);
        }
    }
}

void NeighbourTable::advance(Time now) {
    while (!retries_.empty() && retries_.begin()->first <= now) {
        const IpAddress address = retries_.begin()->second;
        retries_.erase(retries_.begin());
        if (Entry& entry = learnt_.at(address); entry.requests < max_requests) {
            ask(now, address, entry);
        } else {
            learnt_.erase(address);
            notify_(now, {NeighbourEvent::Kind::unreachable, address});
        }
    }
}

void NeighbourTable::ask(Time now, const IpAddress& address, Entry& entry) {
    entry.retry_at = now + std::min(first_retry * (std::int64_t{1} << entry.requests), slowest_retry);
    ++entry.requests;
    retries_.emplace(entry.retry_at, address);
    ask_(now, address);
}

void NeighbourTable::stop_asking(const IpAddress& address, Entry& entry) {
    retries_.erase({entry.retry_at, address});
    entry.retry_at = Time::never();
    entry.requests = 0;
}

bool NeighbourTable::make_room(Time now, Time stale_by) {
    if (learnt_.size() < capacity_) {
        return true;
    }
    // The oldest of a few, from where the last search ended, is nearly as good as the oldest of all.
    constexpr std::size_t candidates = 8;
    auto oldest = learnt_.end();
    auto next = learnt_.upper_bound(eviction_hand_);
    for (std::size_t i = 0; i < std::min(candidates, learnt_.size()); ++i, ++next) {
        next = next == learnt_.end() ? learnt_.begin() : next;
        if (oldest == learnt_.end() || next->second.stale_at < oldest->second.stale_at) {
            oldest = next;
        }
        eviction_hand_ = next->first;
    }
    if (oldest == learnt_.end() || oldest->second.stale_at > stale_by) {
        return false;
    }
    const IpAddress address = oldest->first;
    stop_asking(address, oldest->second);
    learnt_.erase(oldest);
    notify_(now, {NeighbourEvent::Kind::evicted, address});
    return learnt_.size() < capacity_;
}

}  // namespace spindrift
