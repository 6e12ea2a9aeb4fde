// The three places where a QP can have holes, and the two bytes by which its fast path knows that it has
// none.
#pragma once

#include "common/wire/psn.hpp"

namespace spindrift::rnic::recovery {

using wire::Psn;

enum class Gap : std::uint8_t {
    requests,   ///< The responder has packets beyond the expected one.
    responses,  ///< The requester has answers beyond a missing READ response or atomic result.
    reported,   ///< The requester has been told of the peer's `requests` gap.
};
inline constexpr std::size_t gap_count = 3;

/// What a requester has to send again.
enum class Repair : std::uint8_t {
    oldest,    ///< The first packet that is not complete.
    expected,  ///< The one that the responder waits for.
    newest,    ///< The last that was sent.
    holes,     ///< Whatever its gaps hold from their cursors on.
    lost,      ///< What its flight has found to be lost.
};

template <typename Member>
class SmallSet {
public:
    bool empty() const { return bits_ == 0; }
    bool has(Member member) const { return (bits_ & bit(member)) != 0; }
    void add(Member member) { bits_ |= bit(member); }

    /// Says whether it was there.
    bool take(Member member) {
        const bool had = has(member);
        bits_ &= static_cast<std::uint8_t>(~bit(member));
        return had;
    }

private:
    static std::uint8_t bit(Member member) {
        return static_cast<std::uint8_t>(1U << static_cast<int>(member));
    }

    std::uint8_t bits_ = 0;
};

struct Flags {
    SmallSet<Gap> gaps;
    SmallSet<Repair> repairs;
};

/// Moves a mask of 64 PSNs on by any count.
constexpr std::uint64_t shifted(std::uint64_t bits, std::uint32_t count) {
    return count < 64 ? bits << count : 0;
}

constexpr Psn later_of(Psn one, Psn other) {
    return one - other > 0 ? one : other;
}

constexpr Psn earlier_of(Psn one, Psn other) {
    return one - other < 0 ? one : other;
}

}  // namespace spindrift::rnic::recovery
