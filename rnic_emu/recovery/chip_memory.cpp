#include "rnic_emu/recovery/chip_memory.hpp"

namespace spindrift::rnic::recovery {

void ChipMemory::add(std::uint32_t slot, std::uint32_t bytes) {
    entries_.resize(std::max<std::size_t>(entries_.size(), slot + 1));
    entries_[slot].bytes = bytes;
    load(slot);
}

void ChipMemory::remove(std::uint32_t slot) {
    if (entries_[slot].place != absent) {
        evict(slot);
    }
    entries_[slot] = {};
}

/// The QP that is being worked on always fits.
void ChipMemory::load(std::uint32_t slot) {
    used_ += entries_[slot].bytes;
    while (used_ > capacity_ && !resident_.empty()) {
        evict(resident_[random_.below(resident_.size())]);
    }
    entries_[slot].place = static_cast<std::uint32_t>(resident_.size());
    resident_.push_back(slot);
}

void ChipMemory::evict(std::uint32_t slot) {
    const std::uint32_t place = entries_[slot].place;
    resident_[place] = resident_.back();
    entries_[resident_[place]].place = place;
    resident_.pop_back();
    entries_[slot].place = absent;
    used_ -= entries_[slot].bytes;
}

}  // namespace spindrift::rnic::recovery
