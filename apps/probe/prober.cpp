#include "apps/probe/prober.hpp"

#include <cstring>

#include "common/wire/icrc.hpp"

namespace spindrift::apps {
namespace {

using namespace wire;

/// IEEE 802's second for local experiments.
constexpr Be16 plain_type{0x88b6};
constexpr Priority priority = default_roce_priority;

/// In the range that is set aside for benchmarks.
IpAddress address_of(const MacAddress& own, const MacAddress& peer) {
    return *IpAddress::parse(own.word() < peer.word() ? "198.18.0.1" : "198.18.0.2");
}

}  // namespace

Prober::Prober(PacketPool& pool, const LinkProperties& link, Duration slack, const MacAddress& own,
               const MacAddress& peer)
    : Engine(1),
      pool_(pool),
      link_(link),
      slack_(slack),
      ethernet_{peer, own, plain_type},
      path_({.source_mac = own,
             .destination_mac = peer,
             .source = address_of(own, peer),
             .destination = address_of(peer, own),
             .traffic_class = traffic_class(default_roce_dscp, Ecn::ect0)}),
      shaper_(link.shaping({}, slack)),
      paused_(link.pause_rate({}), 1U << priority, {}),
      pausing_(link.pause_rate({})) {}

void Prober::set_speed(PortId /*port*/, Rate speed) {
    link_.speed = speed;
    shaper_.set(link_.shaping({}, slack_));
    paused_.set_rate(speed);
    pausing_.set_rate(speed);
}

void Prober::expect(const Task& task, std::optional<Rate> drain_rate) {
    task_ = task;
    drain_rate_ = drain_rate;
    drained_at_ = end_ = Time{};
    tally_ = {};
}

std::uint32_t Prober::frame_length() const {
    if (task_.kind == Task::Kind::pause) {
        return sizeof(PfcFrame);
    }
    return task_.kind == Task::Kind::roce ? path_.frame_length(task_.length)
                                          : task_.length + std::uint32_t{sizeof ethernet_};
}

bool Prober::is_expected(Packet packet) const {
    Frame frame;
    if (packet.length() != frame_length() || packet.parse(frame) != ParseError::none ||
        frame.ethernet().source != ethernet_.destination) {
        return false;
    }
    if (task_.kind == Task::Kind::roce) {
        return frame.is_roce && icrc_is_valid(frame);
    }
    return frame.type() == (task_.kind == Task::Kind::pause ? ethertype::mac_control : plain_type);
}

Bytes Prober::backlog(Time now) const {
    return drain_rate_ && drained_at_ > now ? drain_rate_->bytes_in(drained_at_ - now) : Bytes{};
}

void Prober::receive(Time now, PortId /*port*/, std::span<Packet> burst) {
    std::uint64_t bytes = 0;
    for (const Packet packet : burst) {
        if (const PfcFrame* pause = PfcFrame::parse(packet.stored())) {
            paused_.obey(now, *pause);
        }
        if (is_expected(packet)) {
            ++tally_.received;
            bytes += link_bytes(packet.length());
        }
    }
    pool_.release(burst);
    if (bytes > 0) {
        // The first burst only starts the clock.
        tally_.link_bytes += tally_.first_arrival <= now ? bytes : 0;
        tally_.first_arrival = std::min(tally_.first_arrival, tally_.last_arrival = now);
    }
    if (drain_rate_) {
        drained_at_ = std::max(drained_at_, now) + drain_rate_->time_for(bytes);
        tally_.peak_backlog = std::max(tally_.peak_backlog, backlog(now));
        if (backlog(now) > pause_threshold) {
            pausing_.pause(priority);
        }
    }
}

Packet Prober::make_pause(const PfcFrame& frame) {
    const Packet packet = pool_.allocate(sizeof frame);
    if (packet) {
        store(packet.data(), frame);
    }
    return packet;
}

Packet Prober::make_frame() {
    if (task_.kind == Task::Kind::pause) {
        auto resume = PfcFrame::from(ethernet_.source);
        resume.pause(priority, 0);
        return make_pause(resume);
    }
    const Packet packet = pool_.allocate(frame_length());
    if (!packet) {
        return packet;
    }
    std::memset(packet.data(), 0, packet.length());
    if (task_.kind == Task::Kind::roce) {
        // No QP has the number 0.
        write_icrc(path_.stamp(packet.data(), Bth::make(Opcode::send_only, 0, Psn{}), task_.length));
    } else {
        store(packet.data(), ethernet_);
    }
    return packet;
}

std::size_t Prober::transmit(Time now, PortId /*port*/, std::span<Packet> room) {
    if (pausing_.is_pausing(priority) && backlog(now).count < pause_threshold.count / 2) {
        pausing_.resume(priority);
    }
    if (pausing_.next_departure() <= now) {
        tally_.pauses_sent += pausing_.is_pausing(priority) ? 1 : 0;
        room[0] = make_pause(pausing_.take(now, ethernet_.source));
        return room[0] ? 1 : 0;
    }
    std::size_t count = 0;
    while (count < room.size() && is_sending(now) && shaper_.is_free(now) && paused_.paused(now) == 0) {
        room[count] = make_frame();
        if (!room[count]) {
            break;
        }
        shaper_.send(now, room[count++].length());
        ++tally_.sent;
    }
    end_ = is_sending(now) ? end_ : Time{};
    return count;
}

/// While a test runs, the lcore must not sleep.
Time Prober::next_departure(PortId /*port*/) const {
    return end_ != Time{} || pausing_.is_pausing(priority) ? Time{} : Time::never();
}

}  // namespace spindrift::apps
