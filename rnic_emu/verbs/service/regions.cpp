#include "rnic_emu/verbs/service/regions.hpp"

namespace spindrift::rnic::verbs {
namespace {

/// Each has a socket, and a program's idle children must not use up the RNIC's.
constexpr std::size_t most_standing_by = 64;

std::uint32_t tag_for(Process process, bool is_shared, Access access) {
    return process | (is_shared ? ProcessMemory::shared : 0) |
           (allows(access, Access::remote_write) ? ProcessMemory::written_by_peers : 0);
}

bool is_shared(const RegionInit& init) {
    return (init.tag & ProcessMemory::shared) != 0;
}

}  // namespace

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
    RegionInit init{PdId{command.pd}, command.address,
                    command.length,   command.access,
                    command.iova,     tag_for(process, command.is_shared != 0, command.access)};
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
    return enter({init, command.mark, command.takes_windows != 0}, key);
}

std::errc Regions::inherit(Key original, Process process, InheritMemory::Reply& reply) {
    const auto found = entries_.find(original);
    if (found == entries_.end() || found->second.original != 0) {
        return std::errc::invalid_argument;
    }
    const RegionInit& init = found->second.init;
    Entry copy{.init = init, .original = original};
    copy.init.key.reset();
    // No peer has been told this key.
    copy.init.access =
        allows(copy.init.access, Access::local_write) ? Access::local_write : Access::local_read;
    copy.init.tag = tag_for(process, is_shared(init), copy.init.access);
    const std::errc error = enter(copy, reply.handle);
    if (error == std::errc{}) {
        found->second.copies.insert(reply.handle);
        hand_down(original, found->second);
        reply.is_reached_elsewhere =
            static_cast<std::uint8_t>(init.access != copy.init.access &&
                                      ProcessMemory::process_of(init.tag) != process && !is_shared(init));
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

bool Regions::stand_by(Process process, std::uint32_t fork) {
    if (standing_by_.size() == most_standing_by) {
        return false;
    }
    standing_by_.emplace(fork, process);
    hand_down();
    return true;
}

void Regions::hand_down() {
    std::erase_if(standing_by_, [&](const auto& each) { return memory_.pid_of(each.second) == 0; });
    for (auto& [key, entry] : entries_) {
        hand_down(key, entry);
    }
}

void Regions::hand_down(Key key, Entry& entry) {
    const pid_t holder = memory_.pid_of(entry.init.tag);
    if (entry.original != 0 || (holder != 0 && !entry.open_up_to_fork)) {
        return;
    }
    const std::uint32_t last_fork = holder != 0 ? *entry.open_up_to_fork : forks_.load();
    for (const Key copy : entry.copies) {
        const std::uint32_t tag = entries_.at(copy).init.tag;
        const pid_t pid = memory_.pid_of(tag);
        if (pid != 0 && std::ranges::none_of(standing_by_, [&](const auto& each) {
                return each.first > last_fork && memory_.pid_of(each.second) == pid;
            })) {
            entry.open_up_to_fork.reset();
            give(key, entry, ProcessMemory::process_of(tag));
            return;
        }
    }
    for (const auto& [fork, child] : standing_by_) {
        const pid_t pid = memory_.pid_of(child);
        if (pid == holder) {
            return;
        }
        if (fork <= last_fork && ProcessMemory::read_word(pid, entry.mark.address) == entry.mark.value) {
            entry.open_up_to_fork = last_fork;
            give(key, entry, child);
            return;
        }
    }
}

void Regions::give(Key key, Entry& entry, Process heir) {
    entry.init.tag = tag_for(heir, is_shared(entry.init), entry.init.access);
    entry.init.key = key;
    device_.deregister_memory(key);
    device_.register_memory(entry.init);
}

std::uint32_t Regions::tag_of(Key key) const {
    const auto found = entries_.find(key);
    return found != entries_.end() ? found->second.init.tag : ProcessMemory::shared;
}

}  // namespace spindrift::rnic::verbs
