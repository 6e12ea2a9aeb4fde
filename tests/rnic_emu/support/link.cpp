#include "tests/rnic_emu/support/link.hpp"

#include <algorithm>

namespace spindrift::test {

Link::Link(Engine& first, Engine& second, PacketPool& pool, std::uint64_t seed)
    : engines_{&first, &second}, pool_(pool), random_(seed) {}

Link::~Link() {
    for (const auto& [time, frame] : in_flight_) {
        pool_.release(frame.packet);
    }
}

bool Link::run_until(const std::function<bool()>& done, Duration limit) {
    const Time end = now_ + limit;
    while (!done()) {
        Time next = in_flight_.empty() ? Time::never() : in_flight_.begin()->first;
        for (const Engine* engine : engines_) {
            next = std::min({next, engine->next_deadline(), engine->next_departure(0)});
        }
        if (next > end) {
            now_ = end;
            std::ranges::for_each(engines_, [&](Engine* engine) { engine->advance(now_); });
            return false;
        }
        now_ = std::max(now_, next);
        deliver();
        for (int side = 0; side < 2; ++side) {
            engines_[side]->advance(now_);
            transmit(side);
        }
    }
    return true;
}

void Link::run_for(Duration span) {
    run_until([] { return false; }, span);
}

void Link::transmit(int side) {
    std::array<Packet, 16> room{};
    for (const Packet packet : std::span{room}.first(engines_[side]->transmit(now_, 0, room))) {
        if (capture != nullptr) {
            capture->emplace_back(packet.stored().begin(), packet.stored().end());
        }
        wire::Frame frame{};
        packet.parse(frame);
        if ((filter && !filter(side, frame)) || random_.chance(impairments.loss) || is_in_burst(side)) {
            pool_.release(packet);
            continue;
        }
        if (const Packet twin = random_.chance(impairments.duplication) ? pool_.copy(packet) : Packet{}) {
            carry(side, twin);
        }
        // ARP has no checksum of its own, and on a real link the FCS would catch this.
        if (frame.is_roce && random_.chance(impairments.corruption)) {
            packet.stored()[random_.below(packet.stored().size())] ^=
                static_cast<std::byte>(1 << random_.below(8));
        }
        carry(side, packet);
    }
}

bool Link::is_in_burst(int side) {
    std::uint64_t& left = burst_left_[side];
    if (impairments.burst_loss == 0) {
        left = 0;
    } else if (left > 0) {
        --left;
    } else if (random_.chance(impairments.burst_loss)) {
        left = 1 + random_.below(1 + random_.below(100));
    }
    return left > 0;
}

void Link::carry(int side, Packet packet) {
    const auto detour =
        static_cast<std::int64_t>(random_.chance(impairments.reordering) ? random_.below(5000) : 0);
    in_flight_.emplace(now_ + delay + nanoseconds(detour), InFlight{1 - side, packet});
}

void Link::deliver() {
    while (!in_flight_.empty() && in_flight_.begin()->first <= now_) {
        const int to = in_flight_.begin()->second.to;
        std::vector<Packet> burst;
        while (!in_flight_.empty() && in_flight_.begin()->first <= now_ &&
               in_flight_.begin()->second.to == to && burst.size() < max_burst) {
            burst.push_back(in_flight_.extract(in_flight_.begin()).mapped().packet);
        }
        engines_[to]->receive(now_, 0, burst);
    }
}

}  // namespace spindrift::test
