#include "rnic_emu/recovery/bitmaps.hpp"

#include "rnic_emu/qp/queue_pair.hpp"

namespace spindrift::rnic::recovery {

Room Bitmaps::View::extend(Psn base, Psn psn, std::uint32_t count) const {
    const Psn reach = base + static_cast<std::uint32_t>(words_.size()) * word_bits;
    append(earlier_of(psn, reach), true);
    if (reach - psn < (count > 0 ? 1 : 0)) {
        return Room::out_of_reach;
    }
    append(psn + std::min(count, static_cast<std::uint32_t>(reach - psn)), false);
    return Room::enough;
}

void Bitmaps::View::append(Psn until, bool is_missing) const {
    for (Psn& end = bounds_.end; until - end > 0;) {
        const std::uint32_t first = end.value() % word_bits;
        const std::uint32_t count = std::min(word_bits - first, static_cast<std::uint32_t>(until - end));
        const std::uint64_t mask = ~std::uint64_t{0} >> (word_bits - count) << first;
        word_of(end) = is_missing ? word_of(end) | mask : word_of(end) & ~mask;
        end += count;
    }
}

Room Bitmaps::View::fill(Psn psn) const {
    word_of(psn) &= ~(std::uint64_t{1} << psn.value() % word_bits);
    return Room::enough;
}

Psn Bitmaps::View::next_missing(Psn from) const {
    for (; end() - from > 0; from += word_bits - from.value() % word_bits) {
        if (const std::uint64_t bits = word_of(from) >> from.value() % word_bits; bits != 0) {
            return earlier_of(from + std::countr_zero(bits), end());
        }
    }
    return end();
}

Bitmaps::Bitmaps(const std::array<std::uint32_t, gap_count>& packets) {
    for (std::size_t gap = 0; gap < gap_count; ++gap) {
        first_word_[gap + 1] = first_word_[gap] + packets[gap] / word_bits;
    }
}

void Bitmaps::attach(const QueuePair& qp) {
    entries_.resize(std::max<std::size_t>(entries_.size(), qp.slot() + 1));
    entries_[qp.slot()].words.resize(first_word_.back());
}

void Bitmaps::detach(const QueuePair& qp) {
    entries_[qp.slot()] = {};
}

std::size_t Bitmaps::words_of(Gap gap) const {
    const auto index = static_cast<std::size_t>(gap);
    return first_word_[index + 1] - first_word_[index];
}

bool Bitmaps::open(Time /*now*/, const QueuePair& qp, Gap gap, Psn base) {
    entries_[qp.slot()].bounds[static_cast<std::size_t>(gap)] = {base, base};
    peak_gaps_ = std::max(peak_gaps_, ++open_gaps_);
    peak_words_ = std::max(peak_words_, open_words_ += words_of(gap));
    return true;
}

void Bitmaps::close(const QueuePair& /*qp*/, Gap gap) {
    --open_gaps_;
    open_words_ -= words_of(gap);
}

Bitmaps::View Bitmaps::holes(const QueuePair& qp, Gap gap) {
    Entry& entry = entries_[qp.slot()];
    const auto index = static_cast<std::size_t>(gap);
    return {entry.bounds[index], std::span{entry.words}.subspan(first_word_[index], words_of(gap))};
}

Footprint Bitmaps::footprint(bool has_bits_in_host) const {
    Footprint footprint{.peak_in_gaps = peak_gaps_ * sizeof(Bounds)};
    for (const Gap gap : {Gap::requests, Gap::responses, Gap::reported}) {
        footprint.per_qp += words_of(gap) > 0 ? sizeof(Bounds) : 0;
    }
    (has_bits_in_host ? footprint.per_qp_in_host : footprint.per_qp) +=
        first_word_.back() * sizeof(std::uint64_t);
    footprint.peak_in_gaps += has_bits_in_host ? 0 : peak_words_ * sizeof(std::uint64_t);
    return footprint;
}

}  // namespace spindrift::rnic::recovery
