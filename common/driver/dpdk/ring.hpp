// An rte_ring of pointers from one thread to one other.
#pragma once

#include <memory>
#include <span>

#include <rte_ring.h>

namespace spindrift::dpdk {

/// `T` is a pointer, or a handle on one. The ring is in ordinary memory, and needs no EAL.
template <typename T>
class Ring {
public:
    /// `slots` is a power of two, and one of them stays empty.
    explicit Ring(unsigned slots)
        : ring_(static_cast<rte_ring*>(::operator new(rte_ring_get_memsize(slots), alignment))) {
        rte_ring_init(ring_.get(), "", slots, RING_F_SP_ENQ | RING_F_SC_DEQ);
    }

    /// Both move as many as they can, and say how many.
    std::size_t push(std::span<const T> items) {
        return rte_ring_sp_enqueue_burst(ring_.get(), reinterpret_cast<void* const*>(items.data()),
                                         static_cast<unsigned>(items.size()), nullptr);
    }
    std::size_t pop(std::span<T> room) {
        return rte_ring_sc_dequeue_burst(ring_.get(), reinterpret_cast<void**>(room.data()),
                                         static_cast<unsigned>(room.size()), nullptr);
    }

    bool empty() const { return rte_ring_empty(ring_.get()) != 0; }

private:
    static constexpr std::align_val_t alignment{alignof(rte_ring)};

    struct Free {
        void operator()(rte_ring* ring) const { ::operator delete(ring, alignment); }
    };

    std::unique_ptr<rte_ring, Free> ring_;
};

}  // namespace spindrift::dpdk
