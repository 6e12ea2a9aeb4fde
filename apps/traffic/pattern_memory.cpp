#include "apps/traffic/pattern_memory.hpp"

#include <array>
#include <cstring>
#include <functional>
#include <numeric>

namespace spindrift::apps::workload {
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

void PatternMemory::close(std::uint32_t tag) {
    islands_ -= streams_.find(tag)->islands.size();
    streams_.erase(tag);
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
        if (!mark_written(stream, transfer.address, transfer.address + transfer.length)) [[unlikely]] {
            return &transfer - transfers.data();
        }
    }
    return transfers.size();
}

bool PatternMemory::mark_written(Stream& stream, std::uint64_t begin, std::uint64_t end) {
    auto& islands = stream.islands;
    std::uint64_t* run_end = &stream.written;
    auto next = islands.begin();
    if (begin > stream.written) [[unlikely]] {
        // A run behind a gap is one island, however many packets it has.
        next = islands.upper_bound(begin);
        if (next != islands.begin() && std::prev(next)->second >= begin) {
            run_end = &std::prev(next)->second;
        } else if (islands.size() < max_islands && islands_ < max_islands_in_all) {
            run_end = &islands[begin];
            ++islands_;
        } else {
            return false;
        }
    }
    *run_end = std::max(*run_end, end);
    for (; next != islands.end() && next->first <= *run_end; next = islands.erase(next), --islands_) {
        *run_end = std::max(*run_end, next->second);
    }
    return true;
}

}  // namespace spindrift::apps::workload
