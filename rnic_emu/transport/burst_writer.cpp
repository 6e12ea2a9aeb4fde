#include "rnic_emu/transport/burst_writer.hpp"

#include <utility>

#include "common/wire/icrc.hpp"

namespace spindrift::rnic {

std::size_t BurstWriter::finish() {
    failures_.clear();
    if (drafts_.empty()) {
        return count_;
    }
    // Summing the headers only now lets their narrow stores retire before they are read 16 bytes at a time.
    for (const Draft& draft : drafts_) {
        crcs_[draft.index] = wire::icrc_up_to(draft.frame, draft.header_length);
    }
    batch_.run(&HostMemory::gather, [&](std::size_t, const Owner& owner) { discard_from(owner); });
    for (const Draft& draft : drafts_) {
        std::byte* icrc = draft.frame.data + draft.frame.icrc_offset();
        wire::CrcState crc = crcs_[draft.index];
        if (draft.padding != 0) {
            std::memset(icrc - draft.padding, 0, draft.padding);
            crc = wire::crc32.update(crc, icrc - draft.padding, draft.padding);
        }
        wire::store_icrc(icrc, crc);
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

void BurstWriter::discard_from(const Owner& owner) {
    owner.qp->memory_failed = true;
    std::erase_if(drafts_, [&](const Draft& draft) {
        if (draft.qp != owner.qp || draft.index < owner.index) {
            return false;
        }
        if (draft.index == owner.index) {
            const wire::Bth& bth = draft.frame.bth();
            failures_.push_back({draft.qp, bth.psn(), wire::traits(bth.opcode).is_response()});
        }
        pool_.release(std::exchange(room_[draft.index], Packet{}));
        return true;
    });
}

}  // namespace spindrift::rnic
