// Memory regions, and the check of key, domain, access and bounds that comes before every transfer.
#pragma once

#include <algorithm>

#include "common/core/prefetch.hpp"
#include "common/core/slot_table.hpp"
#include "rnic_emu/api/resources.hpp"
#include "rnic_emu/memory/host_memory.hpp"

namespace spindrift::rnic {

struct ProtectionDomain {
    HostMemory* memory = nullptr;
    std::uint32_t users = 0;
};

struct Region {
    Key key = 0;
    Access access = Access::local_read;
    ProtectionDomain* pd = nullptr;
    std::uint64_t iova = 0;
    std::uint64_t length = 0;
    std::uint64_t address = 0;
    std::uint32_t tag = 0;
    Qpn window_of = 0;

    bool covers(std::uint64_t at, std::uint64_t bytes) const {
        return bytes <= length && at - iova <= length - bytes;
    }

    Transfer transfer(std::uint64_t at, std::byte* frame, std::uint32_t bytes,
                      wire::CrcState* crc = nullptr) const {
        return {address + (at - iova), frame, bytes, tag, crc};
    }
};

/// A key is the region's slot above eight bits that change when the slot is reused.
class RegionTable {
public:
    std::optional<Key> add(const RegionInit& init, ProtectionDomain& pd);
    bool remove(Key key);
    /// A window then grants nothing. False if the key is not that of a window of this QP.
    bool invalidate(Key key, Qpn qpn);
    void set_aside(Key key) { regions_.set_aside(key >> 8); }

    /// Null unless the key grants this access to all of the range. It is asked for each packet, because a
    /// region may be deregistered in the middle of a message.
    const Region* check(Key key, const ProtectionDomain* pd, std::uint64_t address, std::uint64_t length,
                        Access access) const {
        const Region* region = regions_.find(key >> 8);
        const bool granted = region != nullptr && region->key == key && region->pd == pd &&
                             allows(region->access, access) && region->covers(address, length);
        return granted ? region : nullptr;
    }

    [[gnu::always_inline]] void prefetch_slot(Key key) const { regions_.prefetch(key >> 8); }
    [[gnu::always_inline]] void prefetch(Key key) const {
        if (const Region* region = regions_.find(key >> 8)) {
            spindrift::prefetch(*region);
        }
    }

    void list_hot(HotLines& hot) const { regions_.list_hot(hot); }

private:
    SlotTable<Region> regions_{1, limits::memory_regions + 1};
};

}  // namespace spindrift::rnic
