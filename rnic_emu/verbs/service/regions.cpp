#include "rnic_emu/verbs/service/regions.hpp"

namespace spindrift::rnic::verbs {

std::errc Regions::enter(const Entry& entry, Key& key) {
    if (entries_.size() == caps::memory_regions) {
        return std::errc::not_enough_memory;
    }
    const auto made = device_.register_memory(entry.init);
    if (!made) {
        return std::errc::invalid_argument;
    }
    entries_[key = *made] = entry;
    return {};
}

std::errc Regions::add(const RegisterMemory& command, Process process, Key& key) {
    RegionInit init{PdId{command.pd}, command.address, command.length, command.access, command.iova, process};
    if (command.replaced != 0) {
        // A trial, so that a refusal leaves the old region as it was.
        const auto trial = entries_.contains(command.replaced) ? device_.register_memory(init) : std::nullopt;
        if (!trial) {
            return std::errc::invalid_argument;
        }
        device_.deregister_memory(*trial);
        remove(command.replaced);
        init.key = command.replaced;
    }
    return enter({init}, key);
}

std::errc Regions::inherit(Key original, Process process, Key& key) {
    const auto found = entries_.find(original);
    if (found == entries_.end() || found->second.original != 0) {
        return std::errc::invalid_argument;
    }
    Entry copy{found->second.init, original};
    copy.init.tag = process;
    copy.init.key.reset();
    // No peer has been told this key.
    copy.init.access =
        allows(copy.init.access, Access::local_write) ? Access::local_write : Access::local_read;
    const std::errc error = enter(copy, key);
    if (error == std::errc{}) {
        found->second.copies.insert(key);
        hand_down(original, found->second);
    }
    return error;
}

std::errc Regions::remove(Key key) {
    const auto removed = entries_.extract(key);
    if (!removed) {
        return std::errc::invalid_argument;
    }
    for (const Key copy : removed.mapped().copies) {
        remove(copy);
    }
    if (const auto original = entries_.find(removed.mapped().original); original != entries_.end()) {
        original->second.copies.erase(key);
    }
    return device_.deregister_memory(key);
}

void Regions::clear() {
    while (!entries_.empty()) {
        remove(entries_.begin()->first);
    }
}

void Regions::hand_down() {
    for (auto& [key, entry] : entries_) {
        hand_down(key, entry);
    }
}

void Regions::hand_down(Key key, Entry& entry) {
    for (const Key copy : entry.copies) {
        if (const Process heir = entries_.at(copy).init.tag;
            !memory_.has(entry.init.tag) && memory_.has(heir)) {
            entry.init.tag = heir;
            entry.init.key = key;
            device_.deregister_memory(key);
            device_.register_memory(entry.init);
        }
    }
}

}  // namespace spindrift::rnic::verbs
