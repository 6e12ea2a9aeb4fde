#include "rnic_emu/verbs/service/windows.hpp"

namespace spindrift::rnic::verbs {

std::errc Windows::add(const AllocateWindow& command, Key& key) {
    const auto made =
        entries_.size() < caps::memory_windows ? device_.register_memory({PdId{command.pd}}) : std::nullopt;
    if (!made) {
        return std::errc::not_enough_memory;
    }
    key = *made;
    entries_[key >> 8] = {PdId{command.pd}, command.is_for_one_qp != 0, key};
    return {};
}

std::errc Windows::remove(Key key) {
    const auto found = entries_.find(key >> 8);
    if (found == entries_.end()) {
        return std::errc::invalid_argument;
    }
    Entry& entry = found->second;
    enter(entry, {.pd = entry.pd, .key = entry.key}, 0);
    device_.deregister_memory(entry.key);
    entries_.erase(found);
    return {};
}

void Windows::clear() {
    while (!entries_.empty()) {
        remove(entries_.begin()->second.key);
    }
}

bool Windows::bind(Key key, const SendSlot::Window& wanted, Qpn qpn, PdId pd) {
    const auto found = entries_.find(key >> 8);
    if (found == entries_.end() || found->second.pd != pd ||
        (found->second.is_for_one_qp && found->second.region != 0)) {
        return false;
    }
    Entry& entry = found->second;
    RegionInit init{.pd = pd, .key = (entry.key & ~Key{0xff}) | (wanted.next_key & 0xff)};
    if (wanted.length == 0 && !entry.is_for_one_qp) {
        enter(entry, init, 0);
        return true;
    }
    const RegionInit* region = regions_.open_to_windows(wanted.region);
    const bool is_written =
        allows(wanted.access, Access::remote_write) || allows(wanted.access, Access::remote_atomic);
    if (region == nullptr || region->pd != pd || !allows(Access::all, wanted.access) ||
        (is_written && !allows(region->access, Access::local_write)) ||
        (wanted.is_zero_based != 0 && !entry.is_for_one_qp)) {
        return false;
    }
    const std::uint64_t offset = wanted.address - region->iova.value_or(region->address);
    if (wanted.length > region->length || offset > region->length - wanted.length) {
        return false;
    }
    init.address = region->address + offset;
    init.length = wanted.length;
    init.access = static_cast<Access>(static_cast<unsigned>(wanted.access) & ~1U) |
                  (is_written ? Access::local_write : Access::local_read);
    init.iova = wanted.is_zero_based != 0 ? 0 : wanted.address;
    init.tag = region->tag | (is_written ? ProcessMemory::written_by_peers : 0);
    init.window_of = entry.is_for_one_qp ? qpn : 0;
    enter(entry, init, wanted.region);
    return true;
}

bool Windows::unbind(Key key, PdId pd) {
    const auto found = entries_.find(key >> 8);
    if (found == entries_.end() || found->second.key != key || found->second.pd != pd ||
        !found->second.is_for_one_qp) {
        return false;
    }
    enter(found->second, {.pd = pd, .key = key}, 0);
    return true;
}

void Windows::enter(Entry& entry, const RegionInit& init, Key region) {
    device_.deregister_memory(entry.key);
    device_.register_memory(init);
    entry.key = *init.key;
    if (entry.region != 0) {
        bound_regions_.erase(bound_regions_.find(entry.region));
    }
    entry.region = region;
    if (region != 0) {
        bound_regions_.insert(region);
    }
}

}  // namespace spindrift::rnic::verbs
