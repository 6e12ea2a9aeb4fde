// The holes that a group's selective receivers have reported, by branch.
#pragma once

#include <vector>

#include "common/wire/selective_ack.hpp"

namespace spindrift::switching::multicast {

/// A packet's place in the group's one stream, whoever sent it. Its low 24 bits are the PSN between switches.
using Sequence = std::uint64_t;

/// It only saves resends: a branch without a gap is taken to lack all that it has not acknowledged.
class Gaps {
public:
    static constexpr Sequence none = UINT64_MAX;

    explicit Gaps(std::size_t branches) : gaps_(branches) {}

    bool is_any_open() const { return open_ > 0; }
    bool is_open(std::size_t branch) const { return gaps_[branch].end != 0; }

    /// Takes a report on the packets from `expected` up to `end`.
    void enter(std::size_t branch, Sequence expected, Sequence end, const wire::SackEth& report);
    void close(std::size_t branch);

    /// One past the last packet of which the branch has said whether it has it; 0 without a gap.
    Sequence end_of(std::size_t branch) const { return gaps_[branch].end; }
    bool has_arrived(std::size_t branch, Sequence packet) const;
    /// At any branch.
    Sequence next_missing(Sequence from) const;

    std::size_t memory() const;

private:
    /// What lies behind more holes is learnt when the first have been filled.
    static constexpr std::size_t max_holes = 256;

    struct Gap {
        Sequence end = 0;
        /// Ascending.
        std::vector<Sequence> holes;
    };

    static void extend(Gap& gap, Sequence end, std::uint64_t arrived);

    std::vector<Gap> gaps_;
    std::size_t open_ = 0;
};

}  // namespace spindrift::switching::multicast
