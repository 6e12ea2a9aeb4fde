#include "rnic_emu/memory/region_table.hpp"

namespace spindrift::rnic {

std::optional<Key> RegionTable::add(const RegionInit& init, ProtectionDomain& pd) {
    const std::uint64_t iova = init.iova.value_or(init.address);
    const bool peer_writes =
        allows(init.access, Access::remote_write) || allows(init.access, Access::remote_atomic);
    const bool wraps = init.length > ~std::max(iova, init.address);
    if (wraps || !allows(Access::all, init.access) ||
        (peer_writes && !allows(init.access, Access::local_write))) {
        return std::nullopt;
    }
    const auto slot = regions_.insert(init.key ? std::optional{*init.key >> 8} : std::nullopt);
    if (!slot) {
        return std::nullopt;
    }
    const Key key = init.key.value_or(*slot << 8 | (regions_.generation(*slot) & 0xff));
    *regions_.find(*slot) = {key,         init.access,  &pd,      iova,
                             init.length, init.address, init.tag, init.window_of};
    ++pd.users;
    return key;
}

bool RegionTable::invalidate(Key key, Qpn qpn) {
    Region* region = regions_.find(key >> 8);
    if (region == nullptr || region->key != key || region->window_of != qpn) {
        return false;
    }
    *region = {.key = key, .pd = region->pd};
    return true;
}

bool RegionTable::remove(Key key) {
    const Region* region = regions_.find(key >> 8);
    if (region == nullptr || region->key != key) {
        return false;
    }
    --region->pd->users;
    regions_.erase(key >> 8);
    return true;
}

}  // namespace spindrift::rnic
