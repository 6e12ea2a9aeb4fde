// Packets from an rte_mempool.
#pragma once

#include "common/core/packet_pool.hpp"
#include "common/core/units.hpp"

struct rte_mempool;

namespace spindrift::dpdk {

/// The mbufs of one NUMA node, shared by all lcores. Like the EAL, they last as long as the process: DPDK
/// zeroes what it frees, which would commit every page that was never used.
class Mempool {
public:
    static constexpr std::uint32_t cache_size = 256;

    /// The most mbufs that sit unused with one lcore: in the mempool's cache, and in its `PacketPool`.
    static constexpr std::uint32_t idle_per_lcore = 2 * cache_size + 64;

    struct Shape {
        std::uint32_t count = 0;
        std::uint32_t capacity = 0;  ///< The longest frame in one segment.
        bool has_one_lcore = true;

        /// The DPDK memory that such a pool takes, at most.
        Bytes memory() const;
    };

    /// `socket` is -1 for any. Throws `Error`.
    Mempool(const Shape& shape, int socket, std::string_view stem = "packets");

    rte_mempool* get() const { return pool_; }
    std::uint32_t capacity() const { return capacity_; }
    std::uint32_t in_use() const;

private:
    rte_mempool* pool_;
    std::uint32_t capacity_;
};

/// One lcore's way to a `Mempool`.
class MbufPool final : public PacketPool {
public:
    explicit MbufPool(const Mempool& mempool) : PacketPool(mempool.capacity()), pool_(mempool.get()) {}
    ~MbufPool() override { flush(); }

private:
    std::size_t take(Size size, std::span<Packet> room) override;
    void give_back(std::span<Packet> packets) override;
    void attach(Packet handle, Packet original) override;

    rte_mempool* pool_;
};

}  // namespace spindrift::dpdk
