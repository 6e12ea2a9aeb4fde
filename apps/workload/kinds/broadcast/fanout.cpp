#include "apps/workload/kinds/broadcast/fanout.hpp"

namespace spindrift::apps::workload::broadcast {

void Fanout::add(std::uint32_t rank, const Outlet& outlet) {
    fill(outlets_[rank] = outlet);
    advance();
}

void Fanout::offer(std::uint64_t pieces) {
    pieces_ = pieces;
    for (auto& [rank, outlet] : outlets_) {
        fill(outlet);
    }
    advance();
}

std::uint64_t Fanout::complete(std::uint32_t rank) {
    const auto found = outlets_.find(rank);
    if (found == outlets_.end()) {
        return 0;
    }
    ++found->second.completed;
    fill(found->second);
    advance();
    return found->second.completed;
}

void Fanout::fill(Outlet& outlet) {
    while (!takes_turns_ && can_post(outlet)) {
        post(outlet);
    }
}

/// A turn lasts as long as its piece takes at the line rate. Waiting for the ACK would leave the link idle.
void Fanout::advance() {
    while (takes_turns_) {
        Outlet* next = nullptr;
        for (auto& [rank, outlet] : outlets_) {
            next = can_post(outlet) && (next == nullptr || outlet.posted < next->posted) ? &outlet : next;
        }
        is_waiting_ = next != nullptr;
        if (!is_waiting_ || device_.now() < link_free_at_) {
            return;
        }
        constexpr std::uint64_t framing = 82;
        const std::uint64_t length = post(*next);
        const std::uint64_t packets = length / device_.settings().path_mtu;
        link_free_at_ =
            device_.now() + device_.port().settings().nominal_rate().time_for(length + packets * framing);
    }
}

std::uint32_t Fanout::post(Outlet& outlet) {
    const std::uint64_t piece = outlet.posted++;
    const Sge sge = shape_.sge(buffer_, piece);
    device_.post_send(outlet.qpn, {.id = piece,
                                   .operation = outlet.operation,
                                   .sges = {&sge, 1},
                                   .remote_address = shape_.sge(outlet.remote, piece).address,
                                   .rkey = outlet.remote.key,
                                   .immediate = static_cast<std::uint32_t>(outlet.posted)});
    return sge.length;
}

}  // namespace spindrift::apps::workload::broadcast
