// One opened device's memory regions. Each is in the memory of one of the processes that share the device.
#pragma once

#include <set>

#include "rnic_emu/device.hpp"
#include "rnic_emu/verbs/protocol.hpp"
#include "rnic_emu/verbs/service/process_memory.hpp"

namespace spindrift::rnic::verbs {

class Regions {
public:
    Regions(Device& device, const ProcessMemory& memory) : device_(device), memory_(memory) {}

    /// The caller has checked that the domain is the program's.
    std::errc add(const RegisterMemory& command, Process process, Key& key);
    /// As `InheritMemory`.
    std::errc inherit(Key original, Process process, Key& key);
    /// Its copies go with it.
    std::errc remove(Key key);
    void clear();
    /// Gives each region whose process has ended to a child that has a copy.
    void hand_down();

private:
    struct Entry {
        RegionInit init;
        /// If not 0, it is a forked child's copy of that region.
        Key original = 0;
        std::set<Key> copies;
    };

    std::errc enter(const Entry& entry, Key& key);
    void hand_down(Key key, Entry& entry);

    Device& device_;
    const ProcessMemory& memory_;
    std::map<Key, Entry> entries_;
};

}  // namespace spindrift::rnic::verbs
