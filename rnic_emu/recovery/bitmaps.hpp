// Holes in bitmaps of a fixed size, which every QP has for itself.
#pragma once

#include <span>
#include <vector>

#include "rnic_emu/recovery/scheme.hpp"

namespace spindrift::rnic::recovery {

class Bitmaps {
    struct Bounds {
        Psn end;
        Psn cursor;
    };

public:
    static constexpr std::uint32_t word_bits = 64;
    static constexpr std::uint32_t max_packets = 1U << 16;

    /// A ring with a bit for each PSN, which is set if it is missing.
    class View {
    public:
        View(Bounds& bounds, std::span<std::uint64_t> words) : bounds_(bounds), words_(words) {}

        Psn end() const { return bounds_.end; }
        Psn& cursor() const { return bounds_.cursor; }
        Room extend(Psn base, Psn psn, std::uint32_t count) const;
        Room fill(Psn psn) const;
        Psn next_missing(Psn from) const;
        void drop_before(Psn base) const { cursor() = later_of(cursor(), base); }

    private:
        std::uint64_t& word_of(Psn psn) const {
            return words_[psn.value() / word_bits & (words_.size() - 1)];
        }
        void append(Psn until, bool is_missing) const;

        Bounds& bounds_;
        std::span<std::uint64_t> words_;
    };

    /// The packets that each gap can span: 0, or a power of two that is at least a word.
    explicit Bitmaps(const std::array<std::uint32_t, gap_count>& packets);

    void attach(const QueuePair& qp);
    void detach(const QueuePair& qp);
    bool open(Time now, const QueuePair& qp, Gap gap, Psn base);
    void close(const QueuePair& qp, Gap gap);
    View holes(const QueuePair& qp, Gap gap);

    /// With the bits on the chip, or only their bounds.
    Footprint footprint(bool has_bits_in_host) const;

private:
    struct Entry {
        std::array<Bounds, gap_count> bounds;
        std::vector<std::uint64_t> words;
    };

    std::size_t words_of(Gap gap) const;

    /// Where each gap's words begin, and then their number.
    std::array<std::size_t, gap_count + 1> first_word_{};
    std::vector<Entry> entries_;  ///< By QP slot.
    std::size_t open_gaps_ = 0;
    std::size_t open_words_ = 0;
    std::size_t peak_gaps_ = 0;
    std::size_t peak_words_ = 0;
};

}  // namespace spindrift::rnic::recovery
