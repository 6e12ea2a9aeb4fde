#include "switch/forwarding/next_hops.hpp"

namespace spindrift::switching {

void NextHopCache::set(Time now, const NextHop& hop, const LinkAddress& link) {
    if (entries_.size() >= static_count_ + max_learnt) {
        // Those that are in use come back from their owners with their next packet.
        erase_if(entries_, [](const auto& entry) { return entry.second.check_at != Time::never(); });
    }
    if (Entry& entry = entries_[hop]; entry.check_at != Time::never()) {
        entry = {link, now + check_interval};
    }
}

void NextHopCache::set_static(const NextHop& hop, const LinkAddress& link) {
    entries_[hop] = {link, Time::never()};
    ++static_count_;
}

void WaitingRoom::hold(Time now, const NextHop& hop, Packet packet) {
    const auto found = waiting_.find(hop);
    const bool has_room = found == waiting_.end() ? waiting_.size() < max_next_hops
                                                  : found->second.packets.size() < max_packets_per_hop;
    if (!has_room || !buffer_.admit(packet.length(), [&] { return Backlog{held_, held_}; })) {
        context_.drop(packet, &Drops::no_neighbour);
        return;
    }
    Line& line = waiting_.try_emplace(hop, Line{now + max_wait, {}}).first->second;
    line.packets.push_back(packet);
    held_ = {held_.bytes + packet.length(), held_.packets + 1};
    next_deadline_ = std::min(next_deadline_, line.deadline);
}

std::vector<Packet> WaitingRoom::take(const NextHop& hop) {
    auto node = waiting_.extract(hop);
    if (!node) {
        return {};
    }
    for (const Packet packet : node.mapped().packets) {
        held_ = {held_.bytes - packet.length(), held_.packets - 1};
        buffer_.release({packet.length(), 1});
    }
    next_deadline_ = Time::never();
    for (const auto& [other, line] : waiting_) {
        next_deadline_ = std::min(next_deadline_, line.deadline);
    }
    return std::move(node.mapped().packets);
}

void WaitingRoom::give_up(const NextHop& hop) {
    for (const Packet packet : take(hop)) {
        context_.drop(packet, &Drops::no_neighbour);
    }
}

void WaitingRoom::advance(Time now) {
    for (auto next = waiting_.begin(); next != waiting_.end() && next_deadline_ <= now;) {
        const auto& [hop, line] = *next++;
        if (line.deadline <= now) {
            give_up(NextHop{hop});
        }
    }
}

}  // namespace spindrift::switching
