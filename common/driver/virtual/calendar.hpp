// Frames on their links, by the window in which they arrive.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "common/driver/layout.hpp"

namespace spindrift {

struct Delivery {
    Time time;
    Packet packet;
    NodeId node;
    PortId port;

    /// Field by field: the copy of a whole one that was just built would wait for its narrow stores.
    void set(Time arrival, Packet frame, CableEnd to) {
        // They are written in sequence, into memory that has long left the cache.
        __builtin_prefetch(reinterpret_cast<const std::byte*>(this) + 256, 1);
        time = arrival;
        packet = frame;
        node = to.node;
        port = to.port;
    }
};

/// Sending is one store in sequence, and touches nothing of the far node. The order is found when the window
/// comes.
class Calendar {
public:
    /// Windows lie on a fixed grid, so that nothing depends on who looks at the fabric and when.
    static Time end_of_window(Time time, Duration window) {
        const auto ticks = static_cast<std::uint64_t>(window.ticks);
        return {(time.ticks + ticks - 1) / ticks * ticks};
    }

    void set_window(Duration window) { window_ = window; }

    [[gnu::always_inline]] void add(Time time, Packet packet, CableEnd to) {
        const auto holds = [&](const Recent& recent) {
            return recent.end.ticks - time.ticks < static_cast<std::uint64_t>(window_.ticks);
        };
        const Recent& recent = recent_[holds(recent_[1]) ? 1 : 0];
        Page& page = holds(recent) ? *recent.page : turn_to(time);
        page.earliest = std::min(page.earliest, time);
        page.deliveries.emplace_back().set(time, packet, to);
    }

    Time earliest() const { return pages_.empty() ? Time::never() : pages_.begin()->second.earliest; }

    /// Replaces `due` with those of the first window that arrive by `last`, in the order of their adding.
    void take(Time last, std::vector<Delivery>& due) {
        due.clear();
        if (pages_.empty() || earliest() > last) {
            return;
        }
        spare_ = pages_.extract(pages_.begin());
        const Time end = spare_.key();
        due.swap(spare_.mapped().deliveries);
        recent_ = {};
        if (last < end) [[unlikely]] {
            const auto later =
                std::ranges::stable_partition(due, [&](const Delivery& each) { return each.time <= last; });
            for (const Delivery& each : later) {
                add(each.time, each.packet, {each.node, each.port});
            }
            due.erase(later.begin(), later.end());
        }
    }

private:
    struct Page {
        Time earliest = Time::never();
        std::vector<Delivery> deliveries;
    };
    using Pages = std::map<Time, Page>;

    /// Nothing arrives at time zero.
    struct Recent {
        Time end;
        Page* page;
    };

    [[gnu::noinline]] Page& turn_to(Time time) {
        const Time end = end_of_window(time, window_);
        if (spare_ && !pages_.contains(end)) {
            spare_.key() = end;
            spare_.mapped().earliest = Time::never();
            pages_.insert(std::exchange(spare_, {}));
        }
        recent_ = {Recent{end, &pages_[end]}, recent_[0]};
        return *recent_[0].page;
    }

    /// On links of one length, frames arrive in the next window or in the one after it.
    std::array<Recent, 2> recent_{};
    Duration window_;
    /// By the ends of their windows.
    Pages pages_;
    Pages::node_type spare_;
};

}  // namespace spindrift
