#include "apps/traffic/plain_memory.hpp"

#include <algorithm>

#include <sys/mman.h>

namespace spindrift::apps::workload {
namespace {

constexpr std::uint64_t page = 4096;
/// A transfer is never cut in two, and so may end a page beyond the window.
constexpr std::uint64_t mapped = PlainMemory::window + page;
/// So that short flows, one after the other, do not each wait for the kernel to clear pages.
constexpr std::uint64_t kept = mebibytes(2).count;

}  // namespace

PlainMemory::~PlainMemory() {
    if (pages_ != nullptr) {
        munmap(pages_, mapped);
    }
}

bool PlainMemory::open(std::uint64_t length) {
    if (pages_ == nullptr) {
        void* pages =
            mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (pages == MAP_FAILED) {
            return false;
        }
        madvise(pages, mapped, MADV_HUGEPAGE);
        pages_ = static_cast<std::byte*>(pages);
    }
    long_buffers_ += length > kept ? 1 : 0;
    return true;
}

void PlainMemory::close(std::uint64_t length) {
    if (length > kept && --long_buffers_ == 0) {
        madvise(pages_ + kept, mapped - kept, MADV_DONTNEED);
        written_ = std::min(written_, kept);
    }
}

std::size_t PlainMemory::gather(std::span<const Transfer> transfers) {
    for (const Transfer& transfer : transfers) {
        const std::uint64_t offset = transfer.address % window;
        // Unwritten pages would all be the kernel's one zero page, which is always in the cache.
        if (offset + transfer.length > written_) [[unlikely]] {
            pages_[written_] = std::byte{1};
            written_ += page;
        }
        transfer.fill_from(pages_ + offset);
    }
    return transfers.size();
}

std::size_t PlainMemory::scatter(std::span<const Transfer> transfers) {
    for (const Transfer& transfer : transfers) {
        std::memcpy(pages_ + transfer.address % window, transfer.frame, transfer.length);
    }
    return transfers.size();
}

}  // namespace spindrift::apps::workload
