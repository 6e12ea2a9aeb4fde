// Builds one burst: headers first, then all payloads in one gather that also computes the ICRCs.
#pragma once

#include "common/core/engine.hpp"
#include "common/core/packet_pool.hpp"
#include "common/net/shaper.hpp"
#include "rnic_emu/memory/transfer_batch.hpp"
#include "rnic_emu/qp/queue_pair.hpp"
#include "rnic_emu/scheduler/scheme.hpp"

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
            Draft& draft = drafts_.emplace_back();
            draft.frame = frame;
            draft.qp = &qp;
            draft.header_length = static_cast<std::uint16_t>(length - after_headers);
            draft.index = static_cast<std::uint8_t>(count_);
            draft.count = 1;
            draft.padding = static_cast<std::uint8_t>(bth.padding());
        }
        add(packet);
        cost_ += std::max(payload_length, scheduler::min_packet_cost);
        return frame.data + frame.extension_offset();
    }

    /// Appends a piece of memory to the payload of the packet that was added last.
    [[gnu::always_inline]] void gather(const Region& region, std::uint64_t address, std::uint32_t length) {
        if (!elides_) {
            const Draft& draft = drafts_.back();
            batch_.add(
                region.transfer(address, cursor_, length, draft.is_short() ? nullptr : &crcs_[draft.index]),
                {draft.qp, draft.index});
            cursor_ += length;
        }
    }

    /// How many more packets the burst has places for, if it can `repeat` any.
    std::uint32_t room_for_repeats() const {
        return elides_ ? 0 : static_cast<std::uint32_t>(room_.size() - count_);
    }

    /// Adds up to `most` packets with the headers of the last, which had a payload of one piece, and says how
    /// many. `amend(index, bth)` changes what differs, and gives the address of that packet's payload in
    /// `region`.
    template <typename Amend>
    [[gnu::always_inline]] std::uint32_t repeat(std::uint32_t most, const Region region, Amend amend) {
        // A store to a frame could change any member, for all that the compiler knows. So the loop reads
        // none.
        const Draft model = drafts_.back();
        const auto headers = wire::load<std::array<std::byte, longest_headers>>(model.frame.data);
        const std::uint32_t payload_length = model.frame.icrc_offset() - model.padding - model.header_length;
        const std::uint32_t length = model.frame.datagram_end;
        const std::size_t first = count_;
        const std::uint32_t count =
            take_link(pool_.allocate(length, room_.subspan(first, admitted(most, length))));
        const Packet* packets = &room_[first];
        const auto [transfers, owners] = batch_.extend(count);
        for (std::uint32_t index = 0; index < count; ++index) {
            std::byte* data = packets[index].data();
            wire::store(data, headers);
            const std::uint64_t address = amend(
                index,
                wire::view_as<wire::Bth>(data + model.frame.transport_offset + sizeof(wire::UdpHeader)));
            transfers[index] = region.transfer(address, data + model.header_length, payload_length,
                                               model.is_short() ? nullptr : &crcs_[first + index]);
            owners[index] = {model.qp, first + index};
        }
        drafts_.back().count += static_cast<std::uint8_t>(count);
        cost_ += count * std::max(payload_length, scheduler::min_packet_cost);
        return count;
    }

    /// Reads the payloads, seals the packets and says how many there are. A packet whose payload could not
    /// be read is left out, as are the later ones of its QP.
    std::size_t finish();

    /// After `finish`: the first such packet of each QP.
    std::span<const Failure> failures() const { return failures_; }

    void list_hot(HotLines& hot) const { hot.add_between(shaper_, failures_); }

private:
    static constexpr std::size_t longest_headers = 96;
    static_assert(longest_headers >=
                  wire::RocePath::max_header_length + sizeof(wire::Bth) + sizeof(wire::Reth));

    /// Of `count` packets in a row, whose headers lie alike.
    struct Draft {
        wire::Frame frame;
        QueuePair* qp;
        std::uint16_t header_length;
        std::uint8_t index;
        std::uint8_t count;
        std::uint8_t padding;

        bool is_short() const { return frame.datagram_end <= wire::Crc32::short_length; }
    };

    struct Owner {
        QueuePair* qp;
        std::size_t index;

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

    /// How many frames of this length the shaper lets go now.
    std::uint32_t admitted(std::uint32_t most, std::uint32_t length) const;
    /// For packets that have been put in the next places of the burst.
    std::uint32_t take_link(std::span<const Packet> packets);
    /// Fills in `crcs_` with the ICRCs of the short packets, or else with those of the others' headers.
    void sum(bool of_short);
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
