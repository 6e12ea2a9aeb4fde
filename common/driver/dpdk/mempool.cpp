#include "common/driver/dpdk/mempool.hpp"

#include <fmt/core.h>
#include <rte_errno.h>
#include <rte_mbuf.h>

#include "common/driver/dpdk/settings.hpp"

// Only a build with ThreadSanitizer has it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] void AnnotateBenignRaceSized(const char* file, int line, const void* address,
                                                      std::size_t length, const char* why);

namespace spindrift::dpdk {
namespace {

void hide_from_thread_sanitizer(rte_mempool* /*pool*/, void* /*argument*/, rte_mempool_memhdr* chunk,
                                unsigned /*index*/) {
    AnnotateBenignRaceSized(__FILE__, __LINE__, chunk->addr, chunk->len,
                            "mbufs change hands inside DPDK, unseen");
}

}  // namespace

Bytes Mempool::Shape::memory() const {
    // The mempool adds a header and a trailer, and pads objects to spread them over the memory channels.
    constexpr std::uint64_t overhead = sizeof(rte_mbuf) + RTE_PKTMBUF_HEADROOM + 512;
    // One that fits in a page is not laid across two, and there may be no huge ones.
    constexpr std::uint64_t page = 4096;
    const std::uint64_t size = capacity + overhead;
    return {count * (size < page ? page / (page / size) : size)};
}

Mempool::Mempool(const Shape& shape, int socket, std::string_view stem) : capacity_(shape.capacity) {
    const std::string name = fmt::format("{}{}", stem, socket);
    const auto create = [&](const char* driver) {
        return rte_pktmbuf_pool_create_by_ops(name.c_str(), shape.count, cache_size, 0,
                                              static_cast<std::uint16_t>(capacity_ + RTE_PKTMBUF_HEADROOM),
                                              socket, driver);
    };
    // A stack reuses the mbufs that are still in the CPU's cache, where the default ring cycles through all
    // of them. It has a lock, so it is only for a pool that no two lcores share.
    pool_ = shape.has_one_lcore ? create("stack") : nullptr;
    if (pool_ == nullptr) {
        pool_ = create(nullptr);
    }
    if (pool_ == nullptr) {
        throw Error{
            fmt::format("cannot allocate {} mbufs in {} MiB ({}): lower dpdk.mbufs, or give DPDK more "
                        "memory or hugepages",
                        shape.count, shape.memory().count >> 20, rte_strerror(rte_errno))};
    }
    if (AnnotateBenignRaceSized != nullptr) {
        rte_mempool_mem_iter(pool_, hide_from_thread_sanitizer, nullptr);
    }
}

std::uint32_t Mempool::in_use() const {
    return rte_mempool_in_use_count(pool_);
}

std::size_t MbufPool::take(Size /*size*/, std::span<Packet> room) {
    // A bulk allocation is all or nothing, and the last few mbufs should be usable too.
    for (std::size_t count = room.size(); count > 0; count /= 2) {
        if (rte_pktmbuf_alloc_bulk(pool_, as_mbufs(room), static_cast<unsigned>(count)) == 0) {
            return count;
        }
    }
    return 0;
}

void MbufPool::give_back(std::span<Packet> packets) {
    rte_pktmbuf_free_bulk(as_mbufs(packets), static_cast<unsigned>(packets.size()));
}

void MbufPool::attach(Packet handle, Packet original) {
    rte_pktmbuf_attach(handle.mbuf(), original.mbuf());
}

}  // namespace spindrift::dpdk
