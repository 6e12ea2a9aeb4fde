#include "switch/forwarding/mac_table.hpp"

namespace spindrift::switching {

MacTable::Learnt MacTable::write(Time now, std::uint64_t station, PortId port) {
    const Entry fresh{now + ageing_ + ageing_ / 16, port};
    const auto found = entries_.find(station);
    if (found == entries_.end()) {
        if (!make_room(now)) {
            return Learnt::refused;
        }
        entries_.emplace(station, fresh);
        rota_.push_back(station);
        return Learnt::added;
    }
    const Entry old = found->second;
    if (old.expires_at == Time::never()) {
        return Learnt::nothing;
    }
    found->second = fresh;
    if (old.expires_at <= now) {
        return Learnt::added;
    }
    return old.port == port ? Learnt::refreshed : Learnt::moved;
}

bool MacTable::make_room(Time now) {
    if (rota_.size() < capacity_) {
        return true;
    }
    // A live station is never pushed out, so a flood of made-up sources cannot turn the bridge into a hub.
    constexpr std::uint32_t candidates = 4;
    for (std::uint32_t i = 0; i < std::min(candidates, rota_.size()); ++i) {
        const std::uint64_t station = rota_.pop_front();
        if (find(now, station) == no_port) {
            entries_.erase(station);
            return true;
        }
        rota_.push_back(station);
    }
    return false;
}

}  // namespace spindrift::switching
