#include "common/core/fault.hpp"

#include <algorithm>

namespace spindrift {

FaultStage::FaultStage(std::span<const Fault> faults, std::uint64_t seed, PacketPool& pool) : pool_(pool) {
    for (const Fault& fault : faults) {
        faults_.push_back({fault.effect, Time{} + fault.at,
                           fault.until ? Time{} + *fault.until : Time::never(),
                           Random{derive_seed(seed, fault.name)}});
    }
    passing_.reserve(max_burst);
}

FaultStage::~FaultStage() {
    while (!passing_.empty()) {
        pool_.release(passing_.pop_front().packet);
    }
}

void FaultStage::push(Time now, std::span<const Packet> burst) {
    for (const Packet packet : burst) {
        Passing frame{packet, now};
        const auto survives = [&](Armed& fault) {
            return now < fault.from || now >= fault.until ||
                   std::visit([&](const auto& effect) { return apply(effect, fault.random, frame); },
                              fault.effect);
        };
        if (std::ranges::all_of(faults_, survives)) {
            passing_.push_back(frame);
        }
    }
}

std::size_t FaultStage::pull(Time now, std::span<Packet> room) {
    std::size_t count = 0;
    while (count < room.size() && next_departure() <= now) {
        room[count++] = passing_.pop_front().packet;
    }
    return count;
}

bool FaultStage::apply(const Loss& loss, Random& random, Passing& frame) {
    if (!random.chance(loss.probability)) {
        return true;
    }
    pool_.release(frame.packet);
    ++lost_;
    return false;
}

}  // namespace spindrift
