#include "rnic_emu/memory/host_memory.hpp"

#include <bit>
#include <cstring>

namespace spindrift::rnic {

std::size_t LocalMemory::gather(std::span<const Transfer> transfers) {
    for (const Transfer& transfer : transfers) {
        transfer.fill_from(std::bit_cast<const std::byte*>(transfer.address));
    }
    return transfers.size();
}

std::size_t LocalMemory::scatter(std::span<const Transfer> transfers) {
    for (const Transfer& transfer : transfers) {
        std::memcpy(std::bit_cast<std::byte*>(transfer.address), transfer.frame, transfer.length);
    }
    return transfers.size();
}

}  // namespace spindrift::rnic
