// Splits a burst by the scheme of each packet's traffic class, and calls each scheme once.
#pragma once

#include "switch/balance/scheme.hpp"

namespace spindrift::switching {

class Balancer {
public:
    /// The settings name only schemes that exist.
    explicit Balancer(const SchemeSetup& setup);

    /// Gives back the packets that go on. It may reorder those of different classes, but never those of one.
    std::span<Transit> choose(Time now, PortId ingress, std::span<Transit> transits) {
        for (AnyScheme* scheme : screening_) {
            transits = scheme->screen(now, ingress, transits);
        }
        split(transits,
              [&](AnyScheme& scheme, std::span<Transit> part) { scheme.choose(now, ingress, part); });
        return transits;
    }

    void land(Time now, std::span<Transit> transits) {
        split(transits, [&](AnyScheme& scheme, std::span<Transit> part) { scheme.land(now, part); });
    }

    void on_control(Time now, PortId ingress, const Control& control);
    bool uses_tags() const { return uses_tags_; }

    void advance(Time now);
    Time next_deadline() const {
        Time deadline = Time::never();
        for (const AnyScheme* scheme : timed_) {
            deadline = std::min(deadline, scheme->next_deadline());
        }
        return deadline;
    }

    Counts counts() const;
    void list_hot(HotLines& hot) const;

private:
    struct Use {
        std::string_view name;
        std::unique_ptr<AnyScheme> scheme;
    };

    std::uint8_t find_or_add(std::string_view name, const SchemeSetup& setup);

    void split(std::span<Transit> transits, auto action) {
        for (std::size_t index = 0; !transits.empty(); ++index) {
            const bool is_last = index + 1 == in_use_.size();
            const std::span<Transit> part = is_last ? transits : gather(index, transits);
            if (!part.empty()) {
                action(*in_use_[index].scheme, part);
            }
            transits = transits.subspan(part.size());
        }
    }

    std::span<Transit> gather(std::size_t index, std::span<Transit> transits) const;

    std::vector<Use> in_use_;
    std::vector<AnyScheme*> screening_;
    std::vector<AnyScheme*> timed_;
    bool uses_tags_ = false;
    std::array<std::uint8_t, 64> scheme_of_dscp_{};
};

}  // namespace spindrift::switching
