// For tables that are read at random and outgrow the TLB.
#pragma once

#include <new>
#include <vector>

#include <sys/mman.h>

namespace spindrift {

/// Asks for transparent huge pages, if a block is as large as one.
template <typename T>
struct HugeAllocator {
    using value_type = T;

    static constexpr std::size_t huge_page = std::size_t{2} << 20;

    HugeAllocator() = default;
    template <typename Other>
    explicit HugeAllocator(const HugeAllocator<Other>& /*other*/) {}

    static T* allocate(std::size_t count) {
        void* block = ::operator new(count * sizeof(T), alignment_for(count));
        if (count * sizeof(T) >= huge_page) {
            madvise(block, count * sizeof(T), MADV_HUGEPAGE);
        }
        return static_cast<T*>(block);
    }
    static void deallocate(T* block, std::size_t count) { ::operator delete(block, alignment_for(count)); }

    bool operator==(const HugeAllocator&) const = default;

private:
    static std::align_val_t alignment_for(std::size_t count) {
        return std::align_val_t{count * sizeof(T) >= huge_page ? huge_page : alignof(T)};
    }
};

template <typename T>
using HugeVector = std::vector<T, HugeAllocator<T>>;

}  // namespace spindrift
