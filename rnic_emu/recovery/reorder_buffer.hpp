// Host memory for the packets that arrived early and cannot be placed yet. They wait as they are, uncopied.
#pragma once

#include <vector>

#include "common/core/packet_pool.hpp"
#include "common/core/ring_queue.hpp"
#include "rnic_emu/qp/gaps.hpp"

namespace spindrift::rnic::recovery {

/// A line is named by a QP's slot, and by `Gap::requests` or `Gap::responses`.
class ReorderBuffer {
public:
    ReorderBuffer(std::uint32_t capacity, PacketPool& pool) : pool_(pool), capacity_(capacity) {}
    ReorderBuffer(const ReorderBuffer&) = delete;
    ReorderBuffer& operator=(const ReorderBuffer&) = delete;
    ~ReorderBuffer();

    /// A line may grow only while more is free than it has, so one QP cannot take it all.
    bool has_room(std::uint32_t slot, Gap gap) { return line(slot, gap).size() < capacity_ - packets_; }

    /// Takes a packet of the burst that is being received.
    void hold(std::uint32_t slot, Gap gap, Psn psn, Packet packet);

    /// Null if it is not held. It stays valid until `release`. Those before it are discarded.
    Packet take(std::uint32_t slot, Gap gap, Psn psn);
    void discard(std::uint32_t slot, Gap gap);

    /// Ends a burst whose payloads have been placed: releases what is not held, and what has been taken.
    void release(std::span<Packet> burst) {
        if (!from_burst_.empty() || !taken_.empty()) [[unlikely]] {
            burst = settle(burst);
        }
        pool_.release(burst);
    }

    std::uint64_t peak_bytes() const { return peak_bytes_; }

private:
    struct Held {
        Psn psn;
        Packet packet;
    };

    /// In PSN order.
    RingQueue<Held>& line(std::uint32_t slot, Gap gap);
    Packet pop(RingQueue<Held>& line);
    std::span<Packet> settle(std::span<Packet> burst);

    PacketPool& pool_;
    std::uint32_t capacity_;
    std::uint32_t packets_ = 0;
    std::uint64_t bytes_ = 0;
    std::uint64_t peak_bytes_ = 0;
    std::vector<RingQueue<Held>> lines_;
    std::vector<Packet> from_burst_;
    std::vector<Packet> taken_;
};

}  // namespace spindrift::rnic::recovery
