#include "rnic_emu/transport/burst_writer.hpp"

#include <utility>

#include "common/core/burst_icrcs.hpp"

namespace spindrift::rnic {

std::size_t BurstWriter::finish() {
    failures_.clear();
    if (drafts_.empty()) {
        return count_;
    }
    // Summing the headers only now lets their narrow stores retire before they are read in wide ones.
    sum(false);
    batch_.run(&HostMemory::gather, [&](std::size_t, const Owner& owner) { discard_from(owner); });
    for (const Draft& draft : drafts_) {
        for (std::size_t index = draft.index; draft.padding != 0 && index < draft.index + draft.count;
             ++index) {
            std::byte* padding = room_[index].data() + draft.frame.icrc_offset() - draft.padding;
            std::memset(padding, 0, draft.padding);
            crcs_[index] = wire::crc32.update(crcs_[index], padding, draft.padding);
        }
    }
    sum(true);
    for (const Draft& draft : drafts_) {
        const std::uint32_t offset = draft.frame.icrc_offset();
        const wire::CrcState* crc = &crcs_[draft.index];
        for (const Packet packet : room_.subspan(draft.index, draft.count)) {
            wire::store_icrc(packet.data() + offset, *crc++);
        }
    }
    drafts_.clear();

    if (!failures_.empty()) [[unlikely]] {
        for (const Failure& failure : failures_) {
            failure.qp->memory_failed = false;
        }
        const auto packets = room_.first(count_);
        count_ -= std::ranges::remove_if(packets, [](Packet packet) { return !packet; }).size();
    }
    return count_;
}

void BurstWriter::sum(bool of_short) {
    const auto end_of = [&](const Draft& draft) {
        return of_short ? draft.frame.icrc_offset() : draft.header_length;
    };
    for (auto next = drafts_.begin(); next != drafts_.end();) {
        const Draft& first = *next++;
        if (first.is_short() != of_short) {
            continue;
        }
        // The packets of different QPs are often laid out alike too.
        std::size_t count = first.count;
        for (; next != drafts_.end() && next->index == first.index + count && next->is_short() == of_short &&
               end_of(*next) == end_of(first) && next->frame.transport_offset == first.frame.transport_offset;
             ++next) {
            count += next->count;
        }
        icrcs_up_to(first.frame, end_of(first), room_.subspan(first.index, count), &crcs_[first.index]);
    }
}

std::uint32_t BurstWriter::admitted(std::uint32_t most, std::uint32_t length) const {
    std::uint32_t count = shaper_.has_rate() || !shaper_.is_free(now_) ? 0 : most;
    for (Shaper shaper = shaper_; count < most && shaper.is_free(now_); ++count) {
        shaper.send(now_, length);
    }
    return count;
}

std::uint32_t BurstWriter::take_link(std::span<const Packet> packets) {
    for (const Packet packet : packets.first(shaper_.has_rate() ? packets.size() : 0)) {
        shaper_.send(now_, packet.length());
    }
    count_ += packets.size();
    return static_cast<std::uint32_t>(packets.size());
}

void BurstWriter::discard_from(const Owner& owner) {
    owner.qp->memory_failed = true;
    for (Draft& draft : drafts_) {
        for (; draft.qp == owner.qp && draft.count > 0 && draft.index + draft.count > owner.index;
             --draft.count) {
            const std::size_t index = draft.index + draft.count - 1;
            if (wire::Frame frame = draft.frame; index == owner.index) {
                frame.data = room_[index].data();
                failures_.push_back(
                    {draft.qp, frame.bth().psn(), wire::traits(frame.bth().opcode).is_response()});
            }
            pool_.release(std::exchange(room_[index], Packet{}));
        }
    }
}

}  // namespace spindrift::rnic
