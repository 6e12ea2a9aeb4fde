#include "rnic_emu/verbs/service/process_memory.hpp"

#include <algorithm>
#include <bit>
#include <climits>

namespace spindrift::rnic::verbs {
namespace {

constexpr std::size_t most_transfers = IOV_MAX / 2;

}  // namespace

std::size_t ProcessMemory::gather(std::span<const Transfer> transfers) {
    std::size_t done = 0;
    while (done < transfers.size()) {
        if (transfers[done].tag == own_memory) {
            transfers[done].fill_from(std::bit_cast<const std::byte*>(transfers[done].address));
            ++done;
            continue;
        }
        auto run = transfers.subspan(done, std::min(transfers.size() - done, most_transfers));
        run = {run.begin(), std::ranges::find(run, own_memory, &Transfer::tag)};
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
    for (std::size_t moved = most_transfers; moved == most_transfers && done < transfers.size();
         done += moved) {
        moved =
            move(transfers.subspan(done, std::min(transfers.size() - done, most_transfers)), Way::scatter);
    }
    return done;
}

std::size_t ProcessMemory::move(std::span<const Transfer> transfers, Way way) {
    local_.clear();
    remote_.clear();
    std::uint64_t remote_end = 0;
    for (const Transfer& transfer : transfers) {
        // Programs poll on a message's last byte, and the stores of one copy may land in any order.
        const std::uint32_t apart = way == Way::scatter && transfer.length > 1 ? 1 : 0;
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
        pid_, local_.data(), local_.size(), remote_.data(), remote_.size(), 0);
    std::size_t done = 0;
    for (; done < transfers.size() && bytes >= transfers[done].length; ++done) {
        bytes -= transfers[done].length;
    }
    return done;
}

}  // namespace spindrift::rnic::verbs
