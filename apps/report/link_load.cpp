#include "apps/report/link_load.hpp"

#include <cmath>

namespace spindrift::apps::report {
namespace {

constexpr std::uint64_t frame_overhead_bytes = 24;

struct Span {
    Time begin = Time::never();
    Time end;

    void cover(const Span& other) { *this = {std::min(begin, other.begin), std::max(end, other.end)}; }
};

/// A running total between two samples. It grows evenly, but only while there is `traffic`.
template <typename TotalOf>
double total_at(Time time, const Series& series, const Span& traffic, TotalOf total_of) {
    const std::vector<Series::Sample>& samples = series.samples();
    const auto after = std::ranges::lower_bound(samples, time, {}, &Series::Sample::time);
    if (after == samples.begin() || after == samples.end()) {
        return static_cast<double>(total_of(after == samples.end() ? samples.back() : *after));
    }
    const Series::Sample& before = *std::prev(after);
    const Time from = std::clamp(traffic.begin, before.time, time);
    const Time to = std::clamp(traffic.end, time, after->time);
    const double part = to > from ? (time - from).seconds() / (to - from).seconds() : 0;
    return std::lerp(static_cast<double>(total_of(before)), static_cast<double>(total_of(*after)), part);
}

/// From the first message, which may be of a warm-up, until nothing is left to send.
Span traffic_of(const workload::Profile& profile, const workload::Result& totals, Time end_of_run) {
    const Duration since_start = *totals.first_post - Time{};
    const bool has_ended = totals.ok() && !totals.is_partial && totals.completed > 0;
    return {Time{} + std::max(since_start - profile.warmup, Duration{}),
            has_ended ? totals.last_completion : end_of_run};
}

/// Empty unless there are enough to speak of a rate.
std::optional<Span> arrivals_of(const WorkloadReport& workload) {
    constexpr std::size_t fewest_times = 10;
    Span span;
    std::size_t times = 0;
    for (const MessageRow& row : workload.rows) {
        if (const Time posted = row.message.posted; posted != Time::never()) {
            times += times == 0 || posted > span.end ? 1 : 0;
            span.cover({posted, posted});
        }
    }
    return times >= fewest_times ? std::optional{span} : std::nullopt;
}

/// A flow file may be a steady load with a drain, or a burst whose whole work comes after its last arrival.
Span offer_of(const workload::Profile& profile, const WorkloadReport& workload, std::size_t index,
              const Series& series, const Span& traffic) {
    const bool is_file = profile.timing == workload::Profile::Timing::listed;
    const auto arrivals =
        profile.timing != workload::Profile::Timing::own ? arrivals_of(workload) : std::nullopt;
    const auto delivered_at = [&](Time time) {
        return total_at(time, series, traffic,
                        [&](const Series::Sample& sample) { return sample.acknowledged_bytes[index]; });
    };
    const bool is_steady =
        arrivals && (!is_file || delivered_at(arrivals->end) * 2 >= delivered_at(traffic.end));
    return is_steady ? *arrivals : Span{*workload.totals.first_post, traffic.end};
}

}  // namespace

std::uint64_t LinkLoads::Direction::wire_bytes(const Series::Sample& sample) const {
    const switching::PortProbe& probe = sample.ports[meter];
    return is_metered_at_receiver ? probe.rx_bytes + probe.rx_packets * frame_overhead_bytes
                                  : probe.tx_bytes + probe.tx_packets * frame_overhead_bytes;
}

LinkLoads link_loads(const FabricPlan& plan, const Summary& summary, const Series& series) {
    const Time end_of_run = series.samples().back().time;
    Span traffic;
    Span offer;
    for (std::size_t index = 0; index < summary.workloads.size(); ++index) {
        if (const WorkloadReport& workload = summary.workloads[index]; workload.totals.first_post) {
            const workload::Profile& profile = plan.workloads().profiles[index];
            const Span own = traffic_of(profile, workload.totals, end_of_run);
            traffic.cover(own);
            offer.cover(offer_of(profile, workload, index, series, own));
        }
    }
    offer.end = std::min(offer.end, end_of_run);
    if (offer.end <= offer.begin) {
        offer = traffic = {Time{}, end_of_run};
    }

    std::map<std::pair<NodeId, PortId>, std::size_t> places;
    for (const auto& [node, port] : series.ports()) {
        places.emplace(std::pair{node, port}, places.size());
    }
    LinkLoads loads{offer.begin, offer.end};
    for (const Link& link : plan.topology().links) {
        const double capacity =
            static_cast<double>(link.rate.bits_per_second) / 8 * (offer.end - offer.begin).seconds();
        for (const auto& [from, to] : {std::pair{link.a, link.b}, {link.b, link.a}}) {
            // A host's link is counted at its leaf, since a device may have taken the host's place.
            const bool is_from_host = plan.topology().is_host(from.node);
            const LinkEnd meter = is_from_host ? to : from;
            LinkLoads::Direction direction{from.node,   to.node,   0,
                                           from.port,   link.rate, places.at({meter.node, meter.port}),
                                           is_from_host};
            const auto bytes_of = [&](const Series::Sample& sample) { return direction.wire_bytes(sample); };
            const double bytes = total_at(offer.end, series, traffic, bytes_of) -
                                 total_at(offer.begin, series, traffic, bytes_of);
            direction.load = capacity > 0 ? bytes * 100 / capacity : 0;
            loads.directions.push_back(direction);
        }
    }
    std::ranges::stable_sort(loads.directions, std::greater{}, &LinkLoads::Direction::load);
    return loads;
}

}  // namespace spindrift::apps::report
