// Builds one burst: headers first, then all payloads in one gather that also computes the ICRCs.
#pragma once

#include "common/core/engine.hpp"
#include "common/core/packet_pool.hpp"
#include "common/core/shaper.hpp"
#include "rnic_emu/memory/transfer_batch.hpp"
#include "rnic_emu/scheduler/scheme.hpp"
#include "rnic_emu/transport/queue_pair.hpp"

namespace spindrift::rnic {

class BurstWriter {
public:
    /// A packet whose payload could not be read.
    struct Failure {
        QueuePair* qp;
        Psn psn;
        bool is_response;
    };

    BurstWriter(PacketPool& pool, const Shaper& shaper, bool elides)
        : pool_(pool), shaper_(shaper), elides_(elides) {}

    Shaper& shaper() { return shaper_; }
    const Shaper& shaper() const { return shaper_; }

    void begin(Time now, std::span<Packet> room) {
        now_ = now;
        room_ = room;
        count_ = 0;
    }

    bool has_room() const { return count_ < room_.size() && shaper_.is_free(now_); }

    std::size_t count() const { return count_; }
    /// What the QPs' packets have cost so far, in a scheduler's terms. It wraps.
    std::uint32_t cost() const { return cost_; }
    Packet last() const { return room_[count_ - 1]; }

    /// Adds a frame that is complete.
    void add(Packet packet) {
        shaper_.send(now_, packet.length());
        room_[count_++] = packet;
    }

    /// Adds a packet of the QP, and gives the place for its extension headers. Null if no buffer is left,
    /// which also ends the burst. The payload follows through `gather`.
    [[gnu::always_inline]] std::byte* add(QueuePair& qp, const wire::Bth& bth,
                                          std::uint32_t payload_length = 0,
                                          std::uint32_t own_extension_length = 0) {
        const std::uint32_t extension_length =
            wire::traits(bth.opcode).extension_length + own_extension_length;
        const std::uint32_t after_headers = payload_length + bth.padding() + wire::icrc_length;
        const std::uint32_t body_length = extension_length + after_headers - wire::icrc_length;
        const std::uint32_t length = qp.path.frame_length(body_length);
        const Packet packet = allocate(elides_ ? length - after_headers : length);
        if (!packet) [[unlikely]] {
            room_ = room_.first(count_);
            return nullptr;
        }
        const wire::Frame frame = qp.path.stamp(packet.data(), bth, body_length);
        if (elides_) {
            packet.set_elided_length(length - after_headers, length);
        } else {
            packet.set_length(length);
            cursor_ = frame.data + length - after_headers;
            drafts_.push_back({frame, &qp, static_cast<std::uint16_t>(length - after_headers),
                               static_cast<std::uint8_t>(count_), static_cast<std::uint8_t>(bth.padding())});
        }
        add(packet);
        cost_ += std::max(payload_length, scheduler::min_packet_cost);
        return frame.data + frame.extension_offset();
    }

    /// Appends a piece of memory to the payload of the packet that was added last.
    void gather(const Region& region, std::uint64_t address, std::uint32_t length) {
        if (!elides_) {
            const Draft& draft = drafts_.back();
            batch_.add(region.transfer(address, cursor_, length, &crcs_[draft.index]),
                       {draft.qp, draft.index});
            cursor_ += length;
        }
    }

    /// Reads the payloads, seals the packets and says how many there are. A packet whose payload could not
    /// be read is left out, as are the later ones of its QP.
    std::size_t finish();

    /// After `finish`: the first such packet of each QP.
    std::span<const Failure> failures() const { return failures_; }

private:
    struct Draft {
        wire::Frame frame;
        QueuePair* qp;
        std::uint16_t header_length;
        std::uint8_t index;
        std::uint8_t padding;
    };

    struct Owner {
        QueuePair* qp;
        std::uint8_t index;

        HostMemory* memory() const { return qp->pd->memory; }
        bool is_abandoned() const { return qp->memory_failed; }
    };

    /// Every store to the frame waits for its address. With a branch and a fixed size, that does not in
    /// turn wait for the length, which is at the end of a long chain of loads.
    [[gnu::always_inline]] Packet allocate(std::uint32_t length) {
        if (length <= PacketPool::small_capacity) [[unlikely]] {
            return pool_.allocate(PacketPool::small_capacity);
        }
        return length <= pool_.capacity()
                   ? pool_.allocate(std::max(pool_.capacity(), PacketPool::small_capacity + 1))
                   : Packet{};
    }

    void discard_from(const Owner& owner);

    PacketPool& pool_;
    Shaper shaper_;
    bool elides_;
    std::uint32_t cost_ = 0;
    Time now_;
    std::span<Packet> room_;
    std::size_t count_ = 0;
    std::byte* cursor_ = nullptr;
    std::vector<Draft> drafts_;
    TransferBatch<Owner> batch_;
    std::vector<Failure> failures_;
    std::array<wire::CrcState, max_burst> crcs_{};
};

}  // namespace spindrift::rnic
