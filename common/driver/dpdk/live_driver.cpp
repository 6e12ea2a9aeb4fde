#include "common/driver/dpdk/live_driver.hpp"

#include <numeric>

#include <fmt/format.h>

#include "common/capture/capture.hpp"
#include "common/driver/dpdk/runtime.hpp"

namespace spindrift::dpdk {
namespace {

/// How often devices are looked at, and captures are written.
constexpr Duration control_interval = milliseconds(10);

/// Shallow, since a pause cannot recall what is in a ring.
constexpr std::uint32_t ring_slots = 32;
/// In one direction and beyond the cable's own: a ring, and a burst of half as many before and behind it.
constexpr std::uint32_t frames_one_way = 2 * ring_slots;
/// The pause itself waits behind those that go the other way, and for a round of each lcore.
constexpr std::uint32_t cable_frames_in_flight = 2 * frames_one_way + ring_slots;

constexpr std::uint64_t max_engine_packets = 1U << 18;
constexpr std::uint64_t max_link_packets = 1U << 19;

std::uint64_t packets_on(const Outlet& link) {
    constexpr std::uint64_t short_frame = 256;
    constexpr Rate fast_port = gbps(100);
    const Rate rate = link.delay ? link.rate.value_or(fast_port) : fast_port;
    const std::uint64_t one_way =
        link.delay ? frames_one_way + rate.bytes_in(*link.delay).count / short_frame : 0;
    return 2 * one_way + packets_delayed(link.in.faults, rate) + packets_delayed(link.out.faults, rate);
}

std::uint32_t link_packets(const Layout& layout) {
    std::uint64_t packets = 0;
    for (const Cable& cable : layout.cables) {
        packets += packets_on(Outlet::of(cable, cable.a, layout.seed));
    }
    for (const Outlet& outlet : layout.outlets) {
        packets += packets_on(outlet);
    }
    if (packets > max_link_packets) {
        throw Error{fmt::format(
            "these links can hold {} packets, and the live clock sets aside at most {}: use fewer, slower or "
            "shorter links, or --clock virtual",
            packets, max_link_packets)};
    }
    return static_cast<std::uint32_t>(packets);
}

std::vector<std::uint64_t> wanted_packets(const LivePlan& plan, const Layout& layout) {
    std::vector<std::uint64_t> wanted(plan.nodes.size());
    std::ranges::transform(plan.nodes, wanted.begin(), &LivePlan::Node::packets);
    for (const Cable& cable : layout.cables) {
        wanted.at(cable.a.node) += cable_frames_in_flight;
        wanted.at(cable.b.node) += cable_frames_in_flight;
    }
    for (const Outlet& outlet : layout.outlets) {
        wanted.at(outlet.end.node) += outlet.delay ? cable_frames_in_flight : 0;
    }
    return wanted;
}

class LiveDriver final : public Driver {
public:
    LiveDriver(const LivePlan& plan, const Layout& layout);

    NodeResources resources(NodeId node) override;
    DeviceProperties device(std::size_t outlet) const override { return devices_[outlet]; }
    void add(NodeId node, Engine& engine) override { engines_.at(node) = &engine; }
    void connect(const Layout& layout) override;
    void start() override;
    bool step(Time end) override;
    Time now() const override { return is_started_ ? stopped_at_.value_or(runtime_.now()) : Time{}; }
    Time next_event() const override { return now(); }
    void call_each(std::span<const NodeId> nodes, const NodeJob& job) override {
        on_lcores(
            nodes.size(), [&](std::size_t index) { return nodes[index]; },
            [&](std::size_t index, Time now) { job(nodes[index], now); });
    }
    void defer(NodeId node, const Job& job) override { runtime_.lcore(plan_.nodes[node].lcore).post(job); }
    void stop() override;
    std::vector<PortReading> read_ports(std::span<const CableEnd> ends) override;
    std::vector<LcoreReading> read_lcores() override;
    Lag lag() override;
    std::uint64_t close() override { return runtime_.close(); }

private:
    struct Plug {
        Port* port = nullptr;
        std::optional<std::size_t> device;
        std::vector<CableEnd> more_ends;
    };

    /// Calls `job(index, now)` on the lcore of `node_of(index)`. A call waits for a whole round of an lcore,
    /// so one call serves all that is on it.
    void on_lcores(std::size_t count, auto node_of, auto job) {
        std::map<std::size_t, std::vector<std::size_t>> by_lcore;
        for (std::size_t index = 0; index < count; ++index) {
            by_lcore[plan_.nodes[node_of(index)].lcore].push_back(index);
        }
        for (const auto& own : by_lcore) {
            runtime_.lcore(own.first).call([&](Time now) {
                std::ranges::for_each(own.second, [&](std::size_t index) { job(index, now); });
            });
        }
    }

    Runtime::End end_at(CableEnd end, Wiring wiring = {}) {
        return {plan_.nodes[end.node].lcore, *engines_.at(end.node), end.port, std::move(wiring)};
    }
    Wiring wiring_of(const Outlet& link, bool has_far_end);
    std::vector<std::pair<CableEnd, Wiring>> lanes_of(const Outlet& outlet, std::size_t device);
    void rewire(const Layout& layout);
    void report_devices() const;

    LivePlan plan_;
    std::vector<std::uint64_t> wanted_;
    std::uint64_t total_wanted_;
    Runtime runtime_;
    std::vector<Engine*> engines_;
    std::vector<DeviceProperties> devices_;
    std::map<CableEnd, Plug> plugs_;
    bool is_started_ = false;
    std::optional<Time> stopped_at_;
};

LiveDriver::LiveDriver(const LivePlan& plan, const Layout& layout)
    : Driver(false),
      plan_(plan),
      wanted_(wanted_packets(plan, layout)),
      total_wanted_(std::max<std::uint64_t>(std::reduce(wanted_.begin(), wanted_.end()), 1)),
      // The nodes of a large fabric do not all fill their buffers at once.
      runtime_(plan.dpdk, plan.devices,
               {static_cast<std::uint32_t>(std::min<std::uint64_t>(
                    total_wanted_, layout.cables.empty() ? UINT32_MAX : max_engine_packets)),
                link_packets(layout), plan.packet_capacity},
               plan.log),
      engines_(wanted_.size()) {
    for (const Outlet& outlet : layout.outlets) {
        const Device& device = runtime_.device(devices_.size());
        devices_.push_back({device.mtu(), device.mac(), device.link_properties(), device.takes_segments()});
        devices_.back().link.frames_in_flight += outlet.delay ? cable_frames_in_flight : 0;
    }
}

NodeResources LiveDriver::resources(NodeId node) {
    const auto share_of = [&](std::uint32_t packets) {
        return static_cast<std::uint32_t>(wanted_.at(node) * packets / total_wanted_);
    };
    return {runtime_.lcore(plan_.nodes[node].lcore).pool(), plan_.dpdk.shaper_slack,
            share_of(runtime_.engine_packets()), share_of(runtime_.spare_packets()), cable_frames_in_flight};
}

/// Each end of a cable plays the direction that leads to it. A device has no end of ours.
Wiring LiveDriver::wiring_of(const Outlet& link, bool has_far_end) {
    const auto way = [&](const Outlet::Way& wanted) {
        return Wiring::Way{wanted.faults, open(wanted.captures), link.delay.value_or(Duration{})};
    };
    return {way(link.in), has_far_end ? Wiring::Way{} : way(link.out), link.seed, link.rate,
            link.delay ? std::optional{plan_.dpdk.shaper_slack} : std::nullopt};
}

/// Faults and captures act where a frame meets the device.
std::vector<std::pair<CableEnd, Wiring>> LiveDriver::lanes_of(const Outlet& outlet, std::size_t device) {
    std::vector<std::pair<CableEnd, Wiring>> lanes{{outlet.end, wiring_of(outlet, false)}};
    for (const CableEnd end : outlet.more_ends) {
        Wiring wiring = wiring_of(outlet, !runtime_.device(device).has_queues_for_lanes());
        wiring.seed = mix(wiring.seed + lanes.size());
        lanes.emplace_back(end, std::move(wiring));
    }
    return lanes;
}

void LiveDriver::connect(const Layout& layout) {
    if (is_started_) {
        rewire(layout);
        return;
    }
    for (const Cable& cable : layout.cables) {
        const auto end = [&](CableEnd own) {
            return end_at(own, wiring_of(Outlet::of(cable, own, layout.seed), true));
        };
        const auto [a, b] = runtime_.join(end(cable.a), end(cable.b), ring_slots);
        plugs_[cable.a] = {a};
        plugs_[cable.b] = {b};
    }
    for (std::size_t device = 0; device < layout.outlets.size(); ++device) {
        const Outlet& outlet = layout.outlets[device];
        const auto lanes = lanes_of(outlet, device);
        std::vector<Runtime::End> ends;
        ends.reserve(lanes.size());
        for (const auto& [end, wiring] : lanes) {
            ends.push_back(end_at(end, wiring));
        }
        const std::span ports = runtime_.attach(device, ends);
        for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
            plugs_[lanes[lane].first] = {ports[lane]};
        }
        plugs_[outlet.end] = {ports.front(), device, outlet.more_ends};
    }
    for (const auto& [a, b] : layout.joints) {
        runtime_.join(end_at(a), end_at(b));
    }
}

void LiveDriver::rewire(const Layout& layout) {
    std::vector<std::pair<CableEnd, Wiring>> ports;
    for (const Cable& cable : layout.cables) {
        for (const CableEnd end : {cable.a, cable.b}) {
            ports.emplace_back(end, wiring_of(Outlet::of(cable, end, layout.seed), true));
        }
    }
    for (std::size_t device = 0; device < layout.outlets.size(); ++device) {
        std::ranges::move(lanes_of(layout.outlets[device], device), std::back_inserter(ports));
    }
    std::vector<capture::Capture*> used;
    for (const auto& [end, wiring] : ports) {
        std::ranges::copy(wiring.in.captures, std::back_inserter(used));
        std::ranges::copy(wiring.out.captures, std::back_inserter(used));
    }
    on_lcores(
        ports.size(), [&](std::size_t index) { return ports[index].first.node; },
        [&](std::size_t index, Time now) {
            plugs_.at(ports[index].first).port->rewire(now, ports[index].second);
        });
    captures().keep_only(used);
}

void LiveDriver::start() {
    runtime_.start();
    is_started_ = true;
    captures().set_epoch(capture::wall_time() - capture::Timestamp{(now() - Time{}).nanoseconds()});
    report_devices();
}

void LiveDriver::report_devices() const {
    for (std::size_t index = 0; index < plan_.devices.size(); ++index) {
        const DeviceSettings& wanted = plan_.devices[index];
        const Device& device = runtime_.device(index);
        if (device.has_address_filter()) {
            plan_.log(
                Severity::warning,
                fmt::format(
                    "port {}: {} refuses promiscuous mode, so it hears only its own MAC and broadcasts; "
                    "a VF needs `ip link set PF vf N trust on`",
                    wanted.name, wanted.spec.name()));
        }
        if (wanted.wants_segments && !device.takes_segments()) {
            plan_.log(Severity::info,
                      fmt::format("port {}: {} cannot send segments, so its multicast copies are whole",
                                  wanted.name, wanted.spec.name()));
        }
        if (wanted.lossless != 0 && !wanted.nic.pauses && device.link_properties().pauses == Pauses::none) {
            plan_.log(
                Severity::warning,
                fmt::format("port {}: not lossless, since {} neither passes pause frames nor makes them: "
                            "`spindrift probe` tests that, and `pauses` overrides it",
                            wanted.name, device.read_nic()->driver));
        }
        if (wanted.lcores.size() > 1 && !device.has_queues_for_lanes()) {
            plan_.log(
                Severity::info,
                fmt::format("port {}: one lcore reads and writes {}, and shares its frames with the others",
                            wanted.name, wanted.spec.name()));
        }
        if (!wanted.mtu && device.mtu() < default_mtu) {
            plan_.log(Severity::info, fmt::format("port {}: the MTU is {}, which is the most that {} carries",
                                                  wanted.name, device.mtu(), wanted.spec.name()));
        }
    }
}

bool LiveDriver::step(Time end) {
    const Time from = now();
    if (stopped_at_ || from >= end) {
        return false;
    }
    runtime_.wait(std::min(end, from + control_interval) - from);
    runtime_.maintain();
    captures().flush();
    return true;
}

void LiveDriver::stop() {
    runtime_.stop();
    stopped_at_ = now();
}

std::vector<PortReading> LiveDriver::read_ports(std::span<const CableEnd> ends) {
    std::vector<PortReading> readings(ends.size());
    on_lcores(
        ends.size(), [&](std::size_t index) { return ends[index].node; },
        [&](std::size_t index, Time /*now*/) { readings[index] = plugs_.at(ends[index]).port->read(); });
    for (std::size_t index = 0; index < ends.size(); ++index) {
        const Plug& plug = plugs_.at(ends[index]);
        if (!plug.device) {
            continue;
        }
        merge_counters(readings[index].counters, runtime_.device(*plug.device).counters());
        readings[index].nic = runtime_.device(*plug.device).read_nic();
        for (PortReading& lane : read_ports(plug.more_ends)) {
            lane.counters.link_losses = 0;
            merge_counters(readings[index].counters, lane.counters);
        }
    }
    return readings;
}

std::vector<LcoreReading> LiveDriver::read_lcores() {
    std::vector<LcoreReading> readings(runtime_.lcore_count());
    for (std::size_t index = 0; index < readings.size(); ++index) {
        runtime_.lcore(index).call(
            [&](Time now) { readings[index] = {now, runtime_.lcore(index).busy_time()}; });
    }
    return readings;
}

Lag LiveDriver::lag() {
    const std::vector<std::pair<CableEnd, Plug>> plugs(plugs_.begin(), plugs_.end());
    Lag worst;
    Duration busiest;
    on_lcores(
        plugs.size(), [&](std::size_t index) { return plugs[index].first.node; },
        [&](std::size_t index, Time /*now*/) {
            if (const LagMeter* meter = plugs[index].second.port->lag()) {
                worst = meter->behind() > worst.lost ? Lag{plugs[index].first, meter->behind()} : worst;
                busiest = std::max(busiest, meter->busy());
            }
        });
    worst.share = worst.lost > Duration{} ? worst.lost.seconds() / (worst.lost + busiest).seconds() : 0;
    return worst;
}

}  // namespace

std::unique_ptr<Driver> make_live_driver(const LivePlan& plan, const Layout& layout) {
    return std::make_unique<LiveDriver>(plan, layout);
}

}  // namespace spindrift::dpdk
