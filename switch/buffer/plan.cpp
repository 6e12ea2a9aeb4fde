#include "switch/buffer/plan.hpp"

#include <bit>

#include "common/net/traffic_class.hpp"

namespace spindrift::switching {
namespace {

/// The defaults are those of a common switch with 24 ports at this rate, and scale from there.
constexpr Rate reference_rate = gbps(100);
constexpr std::uint64_t reference_ports = 24;
constexpr Bytes reference_buffer = mebibytes(9);
constexpr Bytes reference_kmin{100'000};
constexpr Bytes reference_kmax{400'000};

/// Frames do not shrink with the rate, so neither does a default below these.
constexpr Bytes least_default_buffer = mebibytes(1);
constexpr Rate least_marking_rate = gbps(5);

constexpr Bytes buffer_without_rates = mebibytes(32);

/// One part in this many stays shared, for the lossy priorities, which carry CNPs and ARP.
constexpr std::uint64_t least_shared_part = 8;

std::uint64_t scaled(std::uint64_t value, std::uint64_t numerator, std::uint64_t denominator) {
    return static_cast<std::uint64_t>(__uint128_t{value} * numerator / denominator);
}

/// A size that was given for a port of `given_rate`, if for any.
std::optional<Bytes> for_port(std::optional<Bytes> size, std::optional<Rate> given_rate,
                              std::optional<Rate> rate) {
    if (!size || !given_rate || !rate) {
        return size;
    }
    const auto bytes = __uint128_t{size->count} * rate->bits_per_second / given_rate->bits_per_second;
    return Bytes{static_cast<std::uint64_t>(std::min<__uint128_t>(bytes, max_buffer.count))};
}

std::uint32_t max_frame_length(const PortSettings& port) {
    return wire::link_bytes(port.mtu + sizeof(wire::EthernetHeader) + sizeof(wire::VlanTag));
}

Bytes link_headroom(const PortSettings& port) {
    if (port.link.pauses == Pauses::none) {
        return {};
    }
    return LinkProperties{.delay = port.link.delay}.headroom(pause_rate(port), max_frame_length(port));
}

/// A switch with few ports gets the buffer of 24, or PFC would act before a queue is long enough for ECN.
Bytes nominal_buffer(const std::vector<PortSettings>& ports) {
    if (std::ranges::none_of(ports, [](const PortSettings& port) { return port.line_rate().has_value(); })) {
        return buffer_without_rates;
    }
    std::uint64_t sum = 0;
    std::uint64_t fastest = 0;
    for (const PortSettings& port : ports) {
        const std::uint64_t rate = port.line_rate().value_or(reference_rate).bits_per_second;
        sum += rate;
        fastest = std::max(fastest, rate);
    }
    return std::max(least_default_buffer,
                    Bytes{scaled(reference_buffer.count, std::max(sum, fastest * reference_ports),
                                 reference_rate.bits_per_second * reference_ports)});
}

}  // namespace

PrioritySet protected_priorities(const Settings& settings) {
    return settings.pfc.enabled ? lossless_priorities(settings.classes) : 0;
}

PrioritySet trimmed_priorities(const Settings& settings) {
    PrioritySet of_roce = 1U << default_roce_priority;
    for (const TrafficClass& each : settings.classes) {
        of_roce |= 1U << each.priority;
    }
    return settings.trim.enabled ? of_roce & ~protected_priorities(settings) : 0;
}

Rate pause_rate(const PortSettings& port) {
    return port.link.pause_rate(port.rate);
}

double share_of_ports(const Settings& settings, ShardId shard) {
    double own = 0;
    for (const PortSettings& port : settings.ports) {
        own += port.is_on(shard) ? 1 / static_cast<double>(port.lane_count()) : 0;
    }
    return settings.ports.empty() ? 1 : own / static_cast<double>(settings.ports.size());
}

BufferPlan::BufferPlan(const Settings& settings)
    : settings_(settings), lossless_count_(std::popcount(protected_priorities(settings))) {
    std::uint64_t largest = 0;
    for (const PortSettings& port : settings.ports) {
        const std::uint64_t bytes = link_headroom(port).count;
        // All that is on its way may be for any one lane.
        needed_ += bytes * lossless_count_ * port.lane_count();
        largest = std::max(largest, bytes);
    }
    if (settings.buffer) {
        size_ = *settings.buffer;
    } else {
        // At the default alpha a paused port then holds more than a round trip, so resuming leaves no gap.
        const std::uint64_t without_gaps = lossless_count_ != 0 ? largest * 24 : 0;
        const std::uint64_t nominal = nominal_buffer(settings.ports).count;
        const std::uint64_t shared = std::max({nominal / 2, needed_ / 4, without_gaps});
        size_ = std::min(Bytes{std::max(nominal, needed_ + shared)}, max_buffer);
    }
    reserved_ = needed_ <= size_.count - size_.count / least_shared_part ? needed_ : size_.count / 2;
}

Headroom BufferPlan::headroom(const PortSettings& port) const {
    const std::uint64_t needed = link_headroom(port).count;
    const std::uint64_t link = needed_ != 0 ? scaled(needed, reserved_, needed_) : 0;
    const std::uint64_t frames = needed != 0 ? port.link.frames_in_flight : 0;
    return {Bytes{link}, {link + frames * max_frame_length(port), frames + link / wire::min_frame_length}};
}

std::uint64_t BufferPlan::headroom_packets(const PortSettings& port) const {
    return headroom(port).total.packets * lossless_count_;
}

Occupancy BufferPlan::share_of(ShardId shard, std::uint32_t max_packets) const {
    std::uint64_t reserved_packets = 0;
    for (const PortSettings& port : settings_.ports) {
        reserved_packets += port.is_on(shard) ? headroom_packets(port) : 0;
    }
    // Headroom is counted in the smallest frames on all ports at once, so a small pool can overbook it.
    return {
        static_cast<std::uint64_t>(static_cast<double>(shared().count) * share_of_ports(settings_, shard)),
        max_packets - std::min<std::uint64_t>(reserved_packets, max_packets / 2)};
}

std::uint32_t BufferPlan::packets_wanted() const {
    constexpr std::uint64_t most = 1U << 18;
    std::uint64_t packets = shared().count / 1024;
    for (const PortSettings& port : settings_.ports) {
        packets += headroom_packets(port) * port.lane_count();
    }
    return static_cast<std::uint32_t>(std::min(packets, most));
}

std::optional<std::string> BufferPlan::warning() const {
    if (reserved_ == needed_) {
        return std::nullopt;
    }
    const auto kib = [](std::uint64_t bytes) { return std::to_string((bytes + 1023) / 1024) + "KiB"; };
    return kib(size_.count) + " cannot be lossless: " + std::to_string(settings_.ports.size()) +
           " ports need " + kib(needed_) + " of PFC headroom; give at least " +
           kib(needed_ + needed_ / (least_shared_part - 1) + 1) + ", or leave it unset";
}

std::optional<EcnThresholds> ecn_thresholds(const EcnSettings& ecn, std::optional<Rate> rate) {
    if (!ecn.enabled || (!rate && !(ecn.kmin && ecn.kmax))) {
        return std::nullopt;
    }
    const auto at_rate = [&](Bytes reference) {
        return Bytes{scaled(reference.count,
                            std::max(rate.value_or(Rate{}), least_marking_rate).bits_per_second,
                            reference_rate.bits_per_second)};
    };
    // A default gives way to the threshold that was given.
    const std::optional<Bytes> kmax = for_port(ecn.kmax, ecn.at_rate, rate);
    const Bytes kmin = for_port(ecn.kmin, ecn.at_rate, rate)
                           .value_or(std::min(at_rate(reference_kmin), kmax.value_or(max_buffer)));
    return EcnThresholds{kmin, kmax.value_or(std::max(at_rate(reference_kmax), kmin))};
}

Bytes trim_depth(const TrimSettings& trim, std::optional<Rate> rate) {
    constexpr Bytes least{40'000};
    return for_port(trim.depth, trim.at_rate, rate)
        .value_or(std::max(rate.value_or(reference_rate).bytes_in(microseconds(16)), least));
}

}  // namespace spindrift::switching
