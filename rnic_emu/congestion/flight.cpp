#include "rnic_emu/congestion/flight.hpp"

#include <utility>

namespace spindrift::rnic::congestion {

bool Flight::add(Time now, QueuePair& qp) {
    if (qp.requester.sent == sent_) {
        untimed_until_ = sent_;
        return false;
    }
    sent_ = qp.requester.sent;
    const SendEntry& entry = qp.request_at(sent_ - 1);
    const bool is_read = entry.operation == Operation::read;
    sent_total_ += is_read ? entry.length : std::min(entry.length - qp.offset_of(entry, sent_ - 1), qp.mtu());
    requests_.push_back({sent_, sent_total_, is_read ? Time::never() : now});
    return true;
}

std::optional<Acked> Flight::take_acked(Time now, const RequesterState& requester) {
    std::optional<Request> newest;
    while (!requests_.empty() && requests_.front().end <= requester.acknowledged) {
        newest = requests_.pop_front();
    }
    if (!newest) {
        return std::nullopt;
    }
    Acked acked{.now = now, .bytes = newest->total - std::exchange(acked_total_, newest->total)};
    acked.bytes_in_flight = bytes(requester);
    if (newest->end > untimed_until_ && newest->sent_at != Time::never()) {
        acked.rtt = now - newest->sent_at;
    }
    acked.is_marked = std::exchange(is_marked_, false);
    acked.ends_round = newest->end > round_end_;
    round_end_ = acked.ends_round ? sent_ : round_end_;
    return acked;
}

std::uint64_t Flight::bytes(const RequesterState& requester) const {
    if (requester.next == sent_) [[likely]] {
        return sent_total_ - acked_total_;
    }
    std::uint32_t before = 0;
    for (std::uint32_t count = requests_.size(); count > 0;) {
        const bool is_before = requests_[before + count / 2].end <= requester.next;
        before += is_before ? count / 2 + 1 : 0;
        count = is_before ? count - count / 2 - 1 : count / 2;
    }
    return before > 0 ? requests_[before - 1].total - acked_total_ : 0;
}

}  // namespace spindrift::rnic::congestion
