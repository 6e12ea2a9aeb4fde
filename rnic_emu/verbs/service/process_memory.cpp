#include "rnic_emu/verbs/service/process_memory.hpp"

#include <algorithm>
#include <bit>
#include <climits>

namespace spindrift::rnic::verbs {
namespace {

constexpr std::size_t most_transfers = IOV_MAX / 2;

/// The first ones, as far as one system call can move them.
std::span<const Transfer> first_run(std::span<const Transfer> transfers) {
    const auto most = transfers.first(std::min(transfers.size(), most_transfers));
    return {most.begin(),
            std::ranges::find_if(most, [&](const Transfer& each) { return each.tag != most[0].tag; })};
}

/// Programs poll on a message's last byte or word, and the stores of one copy may land in any order. So the
/// end is copied by itself, from where its aligned word begins: a word that came in two parts could be seen
/// torn.
std::uint32_t length_of_end(const Transfer& transfer) {
    constexpr std::uint32_t word = sizeof(std::uint64_t);
    return transfer.length > word
               ? static_cast<std::uint32_t>((transfer.address + transfer.length - 1) % word) + 1
               : 0;
}

}  // namespace

std::optional<std::uint64_t> ProcessMemory::read_word(pid_t pid, std::uint64_t address) {
    std::uint64_t probed = 0;
    const iovec local{&probed, sizeof probed};
    const iovec remote{std::bit_cast<void*>(address), sizeof probed};
    return process_vm_readv(pid, &local, 1, &remote, 1, 0) == sizeof probed ? std::optional{probed}
                                                                            : std::nullopt;
}

pid_t ProcessMemory::pid_of(std::uint32_t tag) const {
    const auto found = pids_.find(process_of(tag));
    return found != pids_.end() ? found->second : 0;
}

Process ProcessMemory::add(pid_t pid) {
    pids_[++last_process_] = pid;
    return last_process_;
}

std::size_t ProcessMemory::gather(std::span<const Transfer> transfers) {
    std::size_t done = 0;
    while (done < transfers.size()) {
        if (transfers[done].tag == own_memory) {
            transfers[done].fill_from(std::bit_cast<const std::byte*>(transfers[done].address));
            ++done;
            continue;
        }
        const auto run = first_run(transfers.subspan(done));
        const std::size_t moved = move(run, Way::gather);
        for (const Transfer& transfer : run.first(moved)) {
            if (transfer.crc != nullptr) {
                *transfer.crc = wire::crc32.update(*transfer.crc, transfer.frame, transfer.length);
            }
        }
        done += moved;
        if (moved < run.size()) {
            break;
        }
    }
    return done;
}

std::size_t ProcessMemory::scatter(std::span<const Transfer> transfers) {
    std::size_t done = 0;
    while (done < transfers.size()) {
        const auto run = first_run(transfers.subspan(done));
        if (const std::uint32_t tag = run[0].tag; (tag & written_by_peers) != 0) {
            sole_target_ = sole_target_.value_or(tag) == tag ? tag : 0;
        }
        const std::size_t moved = move(run, Way::scatter);
        done += moved;
        if (moved < run.size()) {
            break;
        }
    }
    return done;
}

std::size_t ProcessMemory::move(std::span<const Transfer> transfers, Way way) {
    const pid_t pid = pid_of(transfers.front().tag);
    if (pid == 0) {
        return 0;
    }
    local_.clear();
    remote_.clear();
    std::uint64_t remote_end = 0;
    for (const Transfer& transfer : transfers) {
        const std::uint32_t apart = way == Way::scatter ? length_of_end(transfer) : 0;
        local_.push_back({transfer.frame, transfer.length - apart});
        if (apart > 0) {
            local_.push_back({transfer.frame + transfer.length - apart, apart});
        }
        // The kernel looks up the pages of each remote piece by itself.
        if (remote_.empty() || transfer.address != remote_end) {
            remote_.push_back({std::bit_cast<void*>(transfer.address), 0});
        }
        remote_.back().iov_len += transfer.length;
        remote_end = transfer.address + transfer.length;
    }
    ssize_t bytes = (way == Way::gather ? process_vm_readv : process_vm_writev)(
        pid, local_.data(), local_.size(), remote_.data(), remote_.size(), 0);
    std::size_t done = 0;
    for (; done < transfers.size() && bytes >= transfers[done].length; ++done) {
        bytes -= transfers[done].length;
    }
    return done;
}

}  // namespace spindrift::rnic::verbs
