#include "apps/fabric/live_network.hpp"

#include <numeric>

#include <fmt/core.h>

#include "common/capture/capture.hpp"

namespace spindrift::apps {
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

std::uint32_t link_packets(const LivePlan& plan) {
    constexpr std::uint64_t short_frame = 256;
    std::uint64_t packets = 0;
    for (const Cable& cable : plan.cables) {
        packets += 2 * (frames_one_way + cable.rate.bytes_in(cable.delay).count / short_frame);
        packets += packets_delayed(cable.a_to_b, cable.rate) + packets_delayed(cable.b_to_a, cable.rate);
    }
    if (packets > max_link_packets) {
        throw dpdk::Error{fmt::format(
            "these links can hold {} packets, and the live clock sets aside at most {}: use fewer, slower or "
            "shorter links, or --clock virtual",
            packets, max_link_packets)};
    }
    return static_cast<std::uint32_t>(packets);
}

std::vector<std::uint64_t> wanted_packets(const LivePlan& plan) {
    std::vector<std::uint64_t> wanted{plan.node_packets.begin(), plan.node_packets.end()};
    for (const Cable& cable : plan.cables) {
        wanted.at(cable.a.node) += cable_frames_in_flight;
        wanted.at(cable.b.node) += cable_frames_in_flight;
    }
    for (const LivePlan::Attachment& attachment : plan.attachments) {
        wanted.at(attachment.node) += dpdk::frames_in_flight(attachment.device.spec, plan.dpdk);
    }
    return wanted;
}

std::vector<dpdk::DeviceSettings> placed_devices(const LivePlan& plan) {
    std::vector<dpdk::DeviceSettings> devices;
    devices.reserve(plan.attachments.size());
    for (const LivePlan::Attachment& attachment : plan.attachments) {
        devices.emplace_back(attachment.device).lcore = attachment.node % plan.dpdk.lcore_count();
    }
    return devices;
}

using Plug = dpdk::Runtime::Plug;

class RingNetwork final : public LiveNetwork {
public:
    explicit RingNetwork(const LivePlan& plan);

    NodeResources resources(NodeId node) override;
    DeviceProperties device(std::size_t attachment) const override {
        return attachments_[attachment].properties;
    }
    void add(NodeId node, Engine& engine) override { engines_.at(node) = &engine; }
    void connect(const Cable& cable) override;
    void attach(std::size_t attachment, const Cable& cable) override;
    dpdk::Runtime& runtime() override { return runtime_; }
    Plug plug(CableEnd end) const override { return plugs_.at({end.node, end.port}); }
    void rewire(std::span<const Cable> cables) override;
    void start() override;
    void run_until(Time end) override;
    Time now() const override { return is_started_ ? stopped_at_.value_or(runtime_.now()) : Time{}; }
    Time next_event() const override { return now(); }
    void call(NodeId node, const Job& job) override { runtime_.lcore(lcore_of(node)).call(job); }
    void defer(NodeId /*node*/, Job /*job*/) override {
        throw std::logic_error{"under the live clock, nodes reach each other by frames only"};
    }
    void stop() override;
    dpdk::PortCounters counters(CableEnd end) override;
    Lag lag() override;
    std::vector<std::string> capture_problems() override { return captures_.finish(); }
    std::uint64_t close() override { return runtime_.close(); }

private:
    struct Attachment {
        NodeId node;
        DeviceProperties properties;
    };

    std::size_t lcore_of(NodeId node) const { return node % lcore_count_; }
    dpdk::Wiring::Way way(const Cable& cable, std::vector<Fault> faults);
    dpdk::Runtime::End end_of(const Cable& cable, bool is_a);
    dpdk::Runtime::End device_end_of(const Cable& cable, bool is_a);

    std::uint64_t seed_;
    std::size_t lcore_count_;
    Duration slack_;
    std::vector<std::uint64_t> wanted_;
    std::uint64_t total_wanted_;
    capture::CaptureSet captures_{capture::WhenFull::skip};
    dpdk::Runtime runtime_;
    std::vector<Engine*> engines_;
    std::vector<Attachment> attachments_;
    std::map<std::pair<NodeId, PortId>, Plug> plugs_;
    bool is_started_ = false;
    std::optional<Time> stopped_at_;
};

RingNetwork::RingNetwork(const LivePlan& plan)
    : seed_(plan.seed),
      lcore_count_(plan.dpdk.lcore_count()),
      slack_(plan.dpdk.shaper_slack),
      wanted_(wanted_packets(plan)),
      total_wanted_(std::reduce(wanted_.begin(), wanted_.end(), std::uint64_t{1})),
      runtime_(plan.dpdk, placed_devices(plan),
               {static_cast<std::uint32_t>(std::min(total_wanted_, max_engine_packets)), link_packets(plan),
                plan.packet_capacity},
               plan.log),
      engines_(wanted_.size()) {
    for (const LivePlan::Attachment& attachment : plan.attachments) {
        const dpdk::Device& device = runtime_.device(attachments_.size());
        attachments_.push_back({attachment.node, {device.mtu(), device.link_properties()}});
        attachments_.back().properties.link.frames_in_flight += cable_frames_in_flight;
    }
}

NodeResources RingNetwork::resources(NodeId node) {
    const auto share =
        static_cast<std::uint32_t>(wanted_.at(node) * runtime_.engine_packets() / total_wanted_);
    return {runtime_.lcore(lcore_of(node)).pool(), slack_, share, cable_frames_in_flight};
}

dpdk::Wiring::Way RingNetwork::way(const Cable& cable, std::vector<Fault> faults) {
    return {std::move(faults), captures_.open(cable.captures), cable.delay};
}

/// Each end plays the direction that leads to it.
dpdk::Runtime::End RingNetwork::end_of(const Cable& cable, bool is_a) {
    const CableEnd end = is_a ? cable.a : cable.b;
    return {lcore_of(end.node),
            *engines_.at(end.node),
            end.port,
            {.in = way(cable, is_a ? cable.faults_into_a() : cable.faults_into_b()),
             .seed = fault_seed(seed_, end),
             .rate = cable.rate,
             .slack = slack_}};
}

void RingNetwork::connect(const Cable& cable) {
    const auto [a, b] = runtime_.join(end_of(cable, true), end_of(cable, false), ring_slots);
    plugs_[{cable.a.node, cable.a.port}] = {a, lcore_of(cable.a.node)};
    plugs_[{cable.b.node, cable.b.port}] = {b, lcore_of(cable.b.node)};
}

/// A device has no end of ours, so this one plays both directions.
dpdk::Runtime::End RingNetwork::device_end_of(const Cable& cable, bool is_a) {
    dpdk::Runtime::End end = end_of(cable, is_a);
    end.wiring.out = way(cable, is_a ? cable.faults_into_b() : cable.faults_into_a());
    return end;
}

void RingNetwork::attach(std::size_t attachment, const Cable& cable) {
    const NodeId node = attachments_.at(attachment).node;
    const dpdk::Runtime::End end = device_end_of(cable, cable.a.node == node);
    runtime_.attach(attachment, end.engine, end.port, end.wiring);
    plugs_[{node, end.port}] = runtime_.plug_of(attachment);
}

void RingNetwork::rewire(std::span<const Cable> cables) {
    std::vector<std::pair<Plug, dpdk::Wiring>> ports;
    for (const Cable& cable : cables) {
        for (const bool is_a : {true, false}) {
            const CableEnd end = is_a ? cable.a : cable.b;
            if (const auto found = plugs_.find({end.node, end.port}); found != plugs_.end()) {
                const Plug& plug = found->second;
                ports.emplace_back(plug,
                                   (plug.device ? device_end_of(cable, is_a) : end_of(cable, is_a)).wiring);
            }
        }
    }
    runtime_.rewire(ports, captures_);
}

void RingNetwork::start() {
    runtime_.start();
    is_started_ = true;
    captures_.set_epoch(capture::wall_time() - capture::Timestamp{(now() - Time{}).nanoseconds()});
}

void RingNetwork::run_until(Time end) {
    for (Time from = now(); !stopped_at_ && from < end; from = now()) {
        const Duration rest = std::min(end, from + control_interval) - from;
        std::this_thread::sleep_for(std::chrono::nanoseconds{rest.nanoseconds()});
        runtime_.maintain();
        captures_.flush();
    }
}

void RingNetwork::stop() {
    runtime_.stop();
    stopped_at_ = now();
}

dpdk::PortCounters RingNetwork::counters(CableEnd end) {
    dpdk::PortCounters counters;
    if (const auto found = plugs_.find({end.node, end.port}); found != plugs_.end()) {
        const Plug& plug = found->second;
        if (plug.device) {
            return runtime_.counters(*plug.device);
        }
        call(end.node, [&](Time /*now*/) { counters = plug.port->counters(); });
    }
    return counters;
}

Lag RingNetwork::lag() {
    Lag worst;
    Duration busiest;
    for (std::size_t lcore = 0; lcore < lcore_count_; ++lcore) {
        runtime_.lcore(lcore).call([&](Time /*now*/) {
            for (const auto& [end, plug] : plugs_) {
                const dpdk::LagMeter* meter = lcore_of(end.first) == lcore ? plug.port->lag() : nullptr;
                if (meter != nullptr && meter->behind() > worst.lost) {
                    worst = {{end.first, end.second}, meter->behind()};
                }
                busiest = std::max(busiest, meter != nullptr ? meter->busy() : Duration{});
            }
        });
    }
    worst.share = worst.lost > Duration{} ? worst.lost.seconds() / (worst.lost + busiest).seconds() : 0;
    return worst;
}

}  // namespace

std::unique_ptr<LiveNetwork> make_live_network(const LivePlan& plan) {
    return std::make_unique<RingNetwork>(plan);
}

}  // namespace spindrift::apps
