#include "common/dpdk/port.hpp"

#include <algorithm>

#include <rte_ethdev.h>

#include "common/dpdk/ring.hpp"

namespace spindrift::dpdk {
namespace {

std::unique_ptr<FaultStage> make_stage(std::span<const Fault> faults, std::uint64_t seed, PacketPool& pool) {
    return faults.empty() ? nullptr : std::make_unique<FaultStage>(faults, seed, pool);
}

bool will_never_take(const DeviceQueues& device, Packet refused) {
    return !device.has_tx_ring || refused.length() > device.max_frame_length ||
           refused.length() < sizeof(wire::EthernetHeader);
}

}  // namespace

Port::Port(Engine& engine, PortId id, PacketPool& pool, std::size_t burst, const PortFaults& faults)
    : engine_(engine),
      pool_(pool),
      faults_in_(make_stage(faults.in, derive_seed(faults.seed, "in"), pool)),
      faults_out_(make_stage(faults.out, derive_seed(faults.seed, "out"), pool)),
      id_(id),
      burst_(burst) {}

void Port::set_link(Time now, const Link& link) {
    const bool is_up = !std::holds_alternative<std::monostate>(link);
    if (!is_up && !std::holds_alternative<std::monostate>(link_)) {
        ++counters_.link_losses;
        discard_waiting();
    }
    link_ = link;
    has_been_up_ |= is_up;
    if (is_up != engine_sees_link_) {
        engine_sees_link_ = is_up;
        engine_.set_link(now, id_, is_up);
    }
}

bool Port::receive(Time now) {
    std::array<Packet, max_burst> packets;
    const std::span room{packets.data(), burst_};
    const std::size_t arrived = read(room);
    std::size_t count = arrived;
    if (faults_in_) [[unlikely]] {
        faults_in_->push(now, room.first(arrived));
        count = faults_in_->pull(now, room);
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
        const std::size_t departed = engine_.transmit(now, id_, room);
        std::size_t count = departed;
        if (faults_out_) [[unlikely]] {
            faults_out_->push(now, room.first(departed));
            count = faults_out_->pull(now, room);
        }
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

inline std::size_t Port::read(std::span<Packet> room) {
    if (const auto* device = std::get_if<DeviceQueues>(&link_)) {
        const auto burst = room.first(
            rte_eth_rx_burst(device->port, 0, as_mbufs(room), static_cast<std::uint16_t>(room.size())));
        unsigned segments = 0;
        for (const Packet packet : burst) {
            segments += packet.mbuf()->nb_segs;
        }
        return segments == burst.size() ? burst.size() : join_segments(burst);
    }
    const auto* rings = std::get_if<RingPair>(&link_);
    return rings != nullptr ? rings->in->pop(room) : 0;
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
        taken = rte_eth_tx_burst(device->port, 0, as_mbufs(waiting_),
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

Time Port::next_event() const {
    Time next = faults_in_ ? faults_in_->next_departure() : Time::never();
    if (is_ready()) {
        next =
            std::min({next, engine_.next_departure(id_), faults_out_ ? faults_out_->next_departure() : next});
    }
    return next;
}

void Port::discard_waiting() {
    counters_.tx_link_down += waiting_.size();
    pool_.release(waiting_);
    waiting_ = {};
}

PortCounters Port::counters() const {
    PortCounters counters = counters_;
    counters.fault_drops = (faults_in_ ? faults_in_->lost() : 0) + (faults_out_ ? faults_out_->lost() : 0);
    return counters;
}

}  // namespace spindrift::dpdk
