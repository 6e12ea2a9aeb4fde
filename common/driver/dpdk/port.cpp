#include "common/driver/dpdk/port.hpp"

#include <algorithm>
#include <utility>

#include <rte_ethdev.h>

#include "common/capture/capture.hpp"
#include "common/driver/dpdk/ring.hpp"

namespace spindrift::dpdk {
namespace {

bool is_plain(const Wiring::Way& way) {
    return way.faults.empty() && way.captures.empty() && way.delay == Duration{};
}

bool will_never_take(const DeviceQueues& device, Packet refused) {
    return !device.has_tx_ring || refused.length() > device.max_frame_length ||
           refused.length() < sizeof(wire::EthernetHeader);
}

}  // namespace

Port::Passage::Passage(const Wiring::Way& way, std::optional<Rate> rate, std::uint64_t seed, PacketPool& pool)
    : pool_(pool), stage_(way.faults, seed, pool), captures_(way.captures), delay_(way.delay) {
    set_rate(rate);
}

void Port::Passage::set_rate(std::optional<Rate> rate) {
    window_ = rate ? rate->bytes_in(delay_) : Bytes{};
}

void Port::Passage::rewire(const Wiring::Way& way, std::uint64_t seed) {
    stage_.set_faults(way.faults, seed);
    captures_ = way.captures;
}

std::size_t Port::Passage::pass(Time now, std::span<Packet> room, std::size_t count) {
    if (count == 0 && stage_.next_departure() > now) {
        return 0;
    }
    // Faults and captures read a frame as one piece. A port that had none at its start may be sent chains.
    std::size_t whole = 0;
    for (Packet packet : room.first(count)) {
        if (packet.is_chain()) [[unlikely]] {
            pool_.release(std::exchange(packet, pool_.copy(packet)));
        }
        room[whole] = packet;
        whole += packet ? 1 : 0;
    }
    stage_.push(now, room.first(whole), delay_);
    const auto through = room.first(stage_.pull(now, room));
    for (capture::Capture* capture : captures_) {
        capture->record(now, through);
    }
    return through.size();
}

Port::Port(Engine& engine, PortId id, PacketPool& pool, std::size_t burst, const Wiring& wiring)
    : engine_(engine),
      pool_(pool),
      changes_(link_changes(wiring.in.faults, wiring.rate)),
      id_(id),
      burst_(burst),
      rate_(wiring.rate) {
    rewire(in_, wiring.in, derive_seed(wiring.seed, "in"));
    rewire(out_, wiring.out, derive_seed(wiring.seed, "out"));
    if (wiring.rate && wiring.slack) {
        lag_ = std::make_unique<LagMeter>(*wiring.rate, *wiring.slack);
    }
    std::ranges::reverse(changes_);
    next_change_ = changes_.empty() ? Time::never() : changes_.back().at;
}

/// A way that does nothing any more, and holds no frame, gets the fast path back.
void Port::rewire(std::unique_ptr<Passage>& passage, const Wiring::Way& way, std::uint64_t seed) {
    if (passage && is_plain(way) && passage->stage().next_departure() == Time::never()) {
        counters_.fault_drops += passage->stage().lost();
        passage.reset();
    } else if (passage) {
        passage->rewire(way, seed);
    } else if (!is_plain(way)) {
        passage = std::make_unique<Passage>(way, rate_, seed, pool_);
    }
}

void Port::rewire(Time now, const Wiring& wiring) {
    rewire(in_, wiring.in, derive_seed(wiring.seed, "in"));
    rewire(out_, wiring.out, derive_seed(wiring.seed, "out"));
    changes_ = link_changes(wiring.in.faults, wiring.rate);
    std::ranges::reverse(changes_);
    // Of the changes that are past, only the last counts.
    LinkState state{.rate = wiring.rate};
    for (; !changes_.empty() && changes_.back().at <= now; changes_.pop_back()) {
        state = changes_.back();
    }
    if (state.is_up == is_cut_ || state.rate != rate_) {
        take_on(now, state);
    }
    change_link(now);
}

void Port::set_link(Time now, const Link& link) {
    const bool is_up = !std::holds_alternative<std::monostate>(link);
    if (!is_up && !std::holds_alternative<std::monostate>(link_)) {
        ++counters_.link_losses;
        discard_waiting();
    }
    link_ = link;
    has_been_up_ |= is_up;
    tell_engine(now);
}

void Port::join(Lanes& lanes, LaneId index) {
    lane_ = std::make_unique<Lane>(lanes, index, engine_, id_, pool_);
    lane_->set_rates(rate_, speed_);
}

void Port::set_speed(Rate speed) {
    engine_.set_speed(id_, *(speed_ = speed));
    if (lane_) {
        lane_->set_rates(rate_, speed_);
    }
}

void Port::tell_engine(Time now) {
    const bool is_up = !std::holds_alternative<std::monostate>(link_) && !is_cut_;
    if (is_up != engine_sees_link_) {
        engine_sees_link_ = is_up;
        engine_.set_link(now, id_, is_up);
    }
}

void Port::take_on(Time now, const LinkState& state) {
    engine_.set_rate(id_, rate_ = state.rate);
    for (Passage* passage : {in_.get(), out_.get()}) {
        if (passage != nullptr) {
            passage->set_rate(state.rate);
        }
    }
    if (lag_) {
        lag_->set_rate(state.rate);
    }
    if (lane_) {
        lane_->set_rates(rate_, speed_);
    }
    counters_.link_losses += !state.is_up && !is_cut_ ? 1 : 0;
    is_cut_ = !state.is_up;
    tell_engine(now);
}

[[gnu::cold]] void Port::change_link(Time now) {
    for (; !changes_.empty() && changes_.back().at <= now; changes_.pop_back()) {
        take_on(now, changes_.back());
    }
    next_change_ = changes_.empty() ? Time::never() : changes_.back().at;
}

bool Port::receive(Time now) {
    std::array<Packet, max_burst> packets;
    const std::span room{packets.data(), burst_};
    const std::size_t arrived =
        (!in_ || in_->has_room()) && (!lane_ || lane_->takes_more()) ? read_link(room) : 0;
    std::size_t count = arrived;
    if (in_) [[unlikely]] {
        if (next_change_ <= now) {
            change_link(now);
        }
        count = in_->pass(now, room, arrived);
    }
    if (lane_) [[unlikely]] {
        return lane_->receive(now, room.first(count)) || arrived > 0;
    }
    if (count > 0) {
        engine_.receive(now, id_, room.first(count));
    }
    return arrived + count > 0;
}

bool Port::transmit(Time now, std::size_t bursts) {
    const std::span room{outgoing_.data(), burst_};
    bool has_moved = !waiting_.empty() && write_waiting();
    for (; bursts > 0 && is_ready(); --bursts) {
        const std::size_t departed = !out_ || out_->has_room() ? take_from_engine(now, room) : 0;
        if (lag_) [[unlikely]] {
            lag_->note(now, room.first(departed), engine_.next_departure(id_));
        }
        const std::size_t count = out_ ? out_->pass(now, room, departed) : departed;
        has_moved |= departed + count > 0;
        if (count > 0) {
            waiting_ = room.first(count);
            write_waiting();
        }
        if (departed < burst_) {
            break;
        }
    }
    return has_moved;
}

inline std::size_t Port::read_link(std::span<Packet> room) {
    if (const auto* device = std::get_if<DeviceQueues>(&link_)) {
        const auto burst = room.first(rte_eth_rx_burst(device->port, device->queue, as_mbufs(room),
                                                       static_cast<std::uint16_t>(room.size())));
        unsigned segments = 0;
        for (const Packet packet : burst) {
            segments += packet.mbuf()->nb_segs;
        }
        return segments == burst.size() ? burst.size() : join_segments(burst);
    }
    const auto* rings = std::get_if<RingPair>(&link_);
    return rings != nullptr && rings->in != nullptr ? rings->in->pop(room) : 0;
}

[[gnu::cold]] std::size_t Port::join_segments(std::span<Packet> burst) {
    std::size_t kept = 0;
    for (const Packet packet : burst) {
        if (rte_pktmbuf_linearize(packet.mbuf()) == 0) {
            burst[kept++] = packet;
        } else {
            rte_pktmbuf_free(packet.mbuf());
            ++counters_.rx_too_long;
        }
    }
    return kept;
}

inline bool Port::write_waiting() {
    std::size_t taken = 0;
    if (const auto* device = std::get_if<DeviceQueues>(&link_)) {
        taken = rte_eth_tx_burst(device->port, device->queue, as_mbufs(waiting_),
                                 static_cast<std::uint16_t>(waiting_.size()));
        if (taken < waiting_.size() && will_never_take(*device, waiting_[taken])) [[unlikely]] {
            pool_.release(waiting_[taken++]);
            ++counters_.tx_unsendable;
        }
    } else if (const auto* rings = std::get_if<RingPair>(&link_)) {
        taken = rings->out->push(waiting_);
    } else {
        discard_waiting();
    }
    waiting_ = waiting_.subspan(taken);
    return taken > 0;
}

Time Port::next_frame() const {
    Time next = in_ ? in_->stage().next_departure() : Time::never();
    if (is_ready()) {
        next = std::min({next, engine_.next_departure(id_), out_ ? out_->stage().next_departure() : next});
    }
    return next;
}

void Port::discard_waiting() {
    counters_.tx_link_down += waiting_.size();
    pool_.release(waiting_);
    waiting_ = {};
}

DeviceCounters Port::counters() const {
    DeviceCounters counters = counters_;
    counters.fault_drops += (in_ ? in_->stage().lost() : 0) + (out_ ? out_->stage().lost() : 0);
    return counters;
}

}  // namespace spindrift::dpdk
