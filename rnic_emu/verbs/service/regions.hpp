// One opened device's memory regions. Each is in the memory of one of the processes that share the device.
#pragma once

#include <set>

#include "rnic_emu/device/device.hpp"
#include "rnic_emu/verbs/protocol.hpp"
#include "rnic_emu/verbs/service/process_memory.hpp"

namespace spindrift::rnic::verbs {

class Regions {
public:
    Regions(Device& device, const ProcessMemory& memory, const std::atomic<std::uint32_t>& forks)
        : device_(device), memory_(memory), forks_(forks) {}

    /// The caller has checked that the domain is the program's.
    std::errc add(const RegisterMemory& command, Process process, Key& key);
    /// As `InheritMemory`.
    std::errc inherit(Key original, Process process, InheritMemory::Reply& reply);
    /// Its copies go with it.
    std::errc remove(Key key);
    void clear();
    /// As `StandBy`. False if too many do.
    bool stand_by(Process process, std::uint32_t fork);
    /// Gives each region whose process has ended to a child that has a copy, or else to the youngest that has
    /// inherited it and stands by.
    void hand_down();
    /// Unless the key is of a region in private memory, `ProcessMemory::shared` is set in it.
    std::uint32_t tag_of(Key key) const;
    /// Null unless windows may be bound to it.
    const RegionInit* open_to_windows(Key key) const {
        const auto found = entries_.find(key);
        return found != entries_.end() && found->second.takes_windows ? &found->second.init : nullptr;
    }

private:
    struct Entry {
        RegionInit init;
        Mark mark{};
        bool takes_windows = false;
        /// If not 0, it is a forked child's copy of that region.
        Key original = 0;
        std::set<Key> copies;
        /// While its process only stands by: the count of forks when it came to that one. A child that was
        /// forked by then may still prove the better heir, and a later one is the holder's own.
        std::optional<std::uint32_t> open_up_to_fork;
    };

    std::errc enter(const Entry& entry, Key& key);
    void hand_down(Key key, Entry& entry);
    void give(Key key, Entry& entry, Process heir);

    Device& device_;
    const ProcessMemory& memory_;
    const std::atomic<std::uint32_t>& forks_;
    std::map<Key, Entry> entries_;
    /// With the numbers of their forks. The youngest comes first.
    std::set<std::pair<std::uint32_t, Process>, std::greater<>> standing_by_;
};

}  // namespace spindrift::rnic::verbs
