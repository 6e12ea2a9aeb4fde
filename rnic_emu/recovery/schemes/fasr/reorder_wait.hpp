// How long a receiver waits before it takes a hole for a loss. It is learnt from what fills the holes.
#pragma once

#include <algorithm>

#include "common/core/time.hpp"

namespace spindrift::rnic::recovery {

class ReorderWait {
public:
    struct Limits {
        Duration round_trip;
        Duration longest;
    };

    /// From zero, a fabric that keeps order pays nothing.
    explicit ReorderWait(Duration first = {}) : span_(first) {}

    Duration span() const { return span_; }

    /// An original has filled a hole.
    void note_late(Time now) { last_late_ = now; }

    /// A packet that had been taken for lost has come after all.
    void lengthen(Time now, const Limits& limits) {
        if (now >= lengthen_from_) {
            span_ = std::min(std::max(span_ * 2, limits.round_trip / 4), limits.longest);
            lengthen_from_ = shorten_from_ = now + span_ + limits.round_trip;
        }
    }

    /// A resend has filled a hole, which the wait has kept open for nothing.
    void shorten(Time now, const Limits& limits) {
        if (now - last_late_ > (span_ + limits.round_trip) * 4) {
            span_ = {};  // The fabric keeps order again.
        } else if (now >= shorten_from_) {
            span_ = span_ > limits.round_trip / 8 ? span_ - span_ / 32 : Duration{};
            shorten_from_ = now + span_ + limits.round_trip;
        }
    }

private:
    Duration span_;
    Time last_late_;
    // A change shows only after a wait and a round trip, and until then the evidence is that of the old span.
    Time lengthen_from_;
    Time shorten_from_;
};

}  // namespace spindrift::rnic::recovery
