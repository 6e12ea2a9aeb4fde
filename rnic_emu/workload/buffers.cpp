#include "rnic_emu/workload/buffers.hpp"

#include <sys/mman.h>

namespace spindrift::rnic::workload {

Buffers::Buffers(Device& device)
    : device_(device), pattern_pd_(*device.allocate_pd(patterns_)), plain_pd_(*device.allocate_pd(local_)) {}

Buffers::~Buffers() {
    if (plain_ != nullptr) {
        munmap(plain_, max_message_length);
    }
}

std::optional<Buffer> Buffers::open(std::optional<std::uint64_t> pattern_seed, std::uint32_t message_size,
                                    Access access, const Place& place) {
    Buffer buffer;
    std::uint64_t length = message_size;
    // Elided payloads touch no memory, and a pattern has none.
    if (pattern_seed || device_.environment().elides_payloads) {
        buffer = {.pd = pattern_pd_, .pattern = patterns_.open(pattern_seed.value_or(0))};
        length = UINT64_MAX - place.address.value_or(0);
    } else if (prepare_plain(message_size)) {
        buffer = {.pd = plain_pd_, .address = LocalMemory::address_of(plain_)};
    } else {
        return std::nullopt;
    }
    const auto key = device_.register_memory({.pd = buffer.pd,
                                              .address = buffer.address,
                                              .length = length,
                                              .access = access,
                                              .iova = place.address,
                                              .tag = buffer.pattern.value_or(0),
                                              .key = place.key});
    if (!key) {
        close(buffer);
        return std::nullopt;
    }
    buffer.key = *key;
    buffer.address = place.address.value_or(buffer.address);
    return buffer;
}

void Buffers::close(const Buffer& buffer) {
    device_.deregister_memory(buffer.key);
    if (buffer.pattern) {
        patterns_.close(*buffer.pattern);
    }
}

std::uint64_t Buffers::corrupt_bytes(const Buffer& buffer, std::uint64_t length) const {
    const bool is_checked = buffer.pattern && !device_.environment().elides_payloads;
    return is_checked ? patterns_.corrupt_bytes(*buffer.pattern, length) : 0;
}

bool Buffers::prepare_plain(std::uint32_t length) {
    if (plain_ == nullptr) {
        void* pages = mmap(nullptr, max_message_length, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (pages == MAP_FAILED) {
            return false;
        }
        madvise(pages, max_message_length, MADV_HUGEPAGE);
        plain_ = static_cast<std::byte*>(pages);
    }
    // Unwritten pages would all be the kernel's one zero page, which is always in the cache.
    constexpr std::uint64_t page = 4096;
    for (; plain_length_ < length; plain_length_ += page) {
        plain_[plain_length_] = std::byte{1};
    }
    return true;
}

}  // namespace spindrift::rnic::workload
