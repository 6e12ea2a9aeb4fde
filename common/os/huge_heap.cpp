#include "common/os/huge_heap.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>

#include <malloc.h>
#include <sys/mman.h>

namespace spindrift::os {

/// Advice holds only for addresses that are mapped. So the heap grows once by a block that is never touched,
/// and keeps those addresses when the block is freed.
void prefer_huge_heap() {
    constexpr std::size_t length = std::size_t{1} << 30;
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    constexpr int default_mapped_blocks = 65536;
    mallopt(M_TRIM_THRESHOLD, -1);
    mallopt(M_MMAP_THRESHOLD, 2 * huge_page);
    mallopt(M_MMAP_MAX, 0);
    const std::unique_ptr<std::byte[]> block{new (std::nothrow) std::byte[length]};
    mallopt(M_MMAP_MAX, default_mapped_blocks);
    void* first = block.get();
    std::size_t room = length;
    if (block && std::align(huge_page, huge_page, first, room) != nullptr) {
        madvise(first, room / huge_page * huge_page, MADV_HUGEPAGE);
    }
}

}  // namespace spindrift::os
