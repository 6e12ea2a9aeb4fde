#include "switch/buffer/ingress_accounts.hpp"

#include <ranges>

namespace spindrift::switching {
namespace {

/// A shard sees only its own part of the buffer, and takes the other parts to be as full.
double alpha_of(const Settings& settings, ShardId shard) {
    return std::min(settings.pfc.alpha / share_of_ports(settings, shard), PfcSettings::max_alpha);
}

}  // namespace

IngressAccounts::IngressAccounts(const Settings& settings, const BufferPlan& plan, ShardId shard,
                                 SharedBuffer& buffer)
    : buffer_(buffer), accounts_(settings.ports.size()) {
    set_alpha(settings, shard);
    limits_.reserve(settings.ports.size());
    for (const PortSettings& port : settings.ports) {
        limits_.push_back({plan.headroom(port), port.mtu + std::uint32_t{sizeof(wire::EthernetHeader)}});
    }
}

void IngressAccounts::set_alpha(const Settings& settings, ShardId shard) {
    alpha_ = static_cast<std::int64_t>(alpha_of(settings, shard) * (1U << fraction_bits));
}

IngressAccounts::Admission IngressAccounts::admit_above_threshold(PortId port, Priority priority,
                                                                  std::uint32_t length) {
    Account& account = accounts_[port][priority];
    const Headroom& headroom = limits_[port].headroom;
    const Occupancy frame{length, 1};
    const Occupancy in_headroom = account.in_headroom + frame;
    const Occupancy in_shared = account.held - account.in_headroom;

    bool is_admitted = true;
    if (is_copying_ && buffer_.admit(length, [] { return Backlog{}; })) {
        // The headroom is left to what is still on the link.
    } else if (in_headroom.bytes <= headroom.total.bytes && in_headroom.packets <= headroom.total.packets) {
        account.in_headroom = in_headroom;
        buffer_.take_headroom(length);
    } else {
        // The peer is late, or deaf. It gets what a lossy queue would, and cannot starve the other ports.
        is_admitted = buffer_.admit(length, [&] { return Backlog{in_shared, in_shared}; });
    }
    if (is_admitted) {
        account.hold(account.held + frame, threshold_at(static_cast<std::int64_t>(buffer_.free().bytes)));
    }
    if (account.held.packets == 0) {
        return {false, false};  // Nothing would ever leave to resume it.
    }
    // More than the link holds means that the pause was lost, or ran out sooner than we reckoned.
    account.bytes_since_pause += length;
    const bool must_pause = !account.is_paused || account.bytes_since_pause > headroom.link.count;
    if (must_pause) {
        account.is_paused = true;
        account.bytes_since_pause = 0;
    }
    return {is_admitted, must_pause};
}

bool IngressAccounts::release_paused(Account& account, const Limits& limits, Occupancy leaving) {
    const Occupancy from_headroom{std::min(leaving.bytes, account.in_headroom.bytes),
                                  std::min(leaving.packets, account.in_headroom.packets)};
    account.in_headroom -= from_headroom;
    buffer_.release_headroom(from_headroom);
    buffer_.release(leaving - from_headroom);

    // The next pause needs all of the headroom again.
    if (account.in_headroom.bytes != 0 || account.in_headroom.packets != 0) {
        return false;
    }
    const Occupancy free = buffer_.free();
    const auto threshold = static_cast<std::uint64_t>(threshold_at(static_cast<std::int64_t>(free.bytes)));
    // An eighth lower, or two frames if that is more. But at least half is kept, to feed the egress port
    // until the peer has heard.
    const std::uint64_t gap =
        std::min(std::max(threshold / 8, std::uint64_t{limits.max_frame_length} * 2), threshold / 2);
    account.is_paused =
        account.held.bytes > threshold - gap || account.held.packets > free.packets - free.packets / 4;
    return !account.is_paused;
}

std::uint64_t IngressAccounts::highest_threshold() const {
    const auto alpha = static_cast<std::uint64_t>(alpha_);
    return buffer_.capacity().bytes * alpha / (alpha + (1U << fraction_bits));
}

void IngressAccounts::list_hot(HotLines& hot) const {
    for (const Account& account : accounts_ | std::views::join) {
        hot.add_bytes(&account, account.peak_bytes > 0 ? sizeof account : 0);
    }
}

void IngressAccounts::report(PortId port, Priority priority, QueueCounters& counters) const {
    const Account& account = accounts_[port][priority];
    counters.peak_ingress_bytes = account.peak_bytes;
    counters.pause_threshold_bytes =
        account.peak_bytes != 0 ? static_cast<std::uint64_t>(account.threshold_at_peak) : highest_threshold();
}

}  // namespace spindrift::switching
