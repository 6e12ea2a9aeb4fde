#include "rnic_emu/workload/pattern_memory.hpp"

#include <array>
#include <cstring>
#include <functional>
#include <numeric>

namespace spindrift::rnic::workload {
namespace {

/// The pattern around one transfer. Its words step by an odd number, so none occurs twice in a stream.
class Pattern {
public:
    static constexpr std::size_t max_length = 4096;

    Pattern(std::uint64_t seed, const Transfer& transfer) : skew_(transfer.address % 8) {
        constexpr std::uint64_t step = 0x9e3779b97f4a7c15;
        std::uint64_t word = seed + transfer.address / 8 * step;
        for (std::size_t i = 0, count = (skew_ + transfer.length + 7) / 8; i < count; ++i, word += step) {
            words_[i] = word;
        }
    }

    const std::byte* bytes() const { return reinterpret_cast<const std::byte*>(words_.data()) + skew_; }

private:
    alignas(64) std::array<std::uint64_t, max_length / 8 + 1> words_;
    std::size_t skew_;
};

}  // namespace

std::uint32_t PatternMemory::open(std::uint64_t seed) {
    const std::uint32_t tag = *streams_.insert();
    streams_.find(tag)->seed = seed;
    return tag;
}

std::uint64_t PatternMemory::corrupt_bytes(std::uint32_t tag, std::uint64_t length) const {
    const Stream& stream = *streams_.find(tag);
    std::uint64_t missing = 0;
    std::uint64_t covered = stream.written;
    for (const auto& [begin, end] : stream.islands) {
        missing += std::min(begin, length) - std::min({covered, begin, length});
        covered = std::max(covered, end);
    }
    return stream.wrong_bytes + missing + length - std::min(covered, length);
}

std::size_t PatternMemory::gather(std::span<const Transfer> transfers) {
    for (const Transfer& transfer : transfers) {
        const Pattern pattern{streams_.find(transfer.tag)->seed, transfer};
        transfer.fill_from(pattern.bytes());
    }
    return transfers.size();
}

std::size_t PatternMemory::scatter(std::span<const Transfer> transfers) {
    for (const Transfer& transfer : transfers) {
        Stream& stream = *streams_.find(transfer.tag);
        const Pattern pattern{stream.seed, transfer};
        if (std::memcmp(transfer.frame, pattern.bytes(), transfer.length) != 0) [[unlikely]] {
            stream.wrong_bytes +=
                std::transform_reduce(transfer.frame, transfer.frame + transfer.length, pattern.bytes(),
                                      std::uint64_t{0}, std::plus{}, std::not_equal_to{});
        }
        stream.mark_written(transfer.address, transfer.address + transfer.length);
    }
    return transfers.size();
}

void PatternMemory::Stream::mark_written(std::uint64_t begin, std::uint64_t end) {
    if (begin > written) [[unlikely]] {
        // A run behind a gap is one island, however many packets it has.
        auto after = islands.upper_bound(begin);
        const bool extends = after != islands.begin() && std::prev(after)->second >= begin;
        std::uint64_t& island_end = extends ? std::prev(after)->second : islands[begin];
        island_end = std::max(island_end, end);
        return;
    }
    written = std::max(written, end);
    while (!islands.empty() && islands.begin()->first <= written) {
        written = std::max(written, islands.begin()->second);
        islands.erase(islands.begin());
    }
}

}  // namespace spindrift::rnic::workload
