// Drives a daemon on DPDK devices, in real time.
#include <random>

#include <fmt/format.h>

#include "apps/daemon/log.hpp"
#include "apps/daemon/node_driver.hpp"

namespace spindrift::apps {
namespace {

/// How often links and progress are looked at, and captures are written.
constexpr Duration control_interval = milliseconds(10);

void log_runtime(dpdk::Severity severity, const std::string& text) {
    (severity == dpdk::Severity::warning ? log::warning : log::info)(text);
}

std::uint32_t packets_in_faults(const NodeConfig& node) {
    constexpr Rate fast_port = gbps(100);
    std::uint32_t packets = 0;
    for (const NodeConfig::Port& port : node.ports) {
        const dpdk::Wiring wiring = node.wiring_of(port);
        packets +=
            packets_delayed(wiring.in.faults, fast_port) + packets_delayed(wiring.out.faults, fast_port);
    }
    return packets;
}

class LiveDriver final : public NodeDriver {
public:
    LiveDriver(const NodeConfig& node, const Placement& placement, std::uint32_t engine_packets,
               const OutputFolder& folder)
        : NodeDriver(node, folder, capture::WhenFull::skip),
          placement_(placement),
          runtime_(placement.dpdk, placement.devices, {engine_packets, packets_in_faults(node)},
                   log_runtime) {
        for (std::size_t index = 0; index < placement.devices.size(); ++index) {
            links_.push_back(runtime_.device(index).link_properties());
        }
    }

    PortProperties port(std::size_t index) const override {
        return {runtime_.device(index).mtu(), runtime_.device(index).mac(), links_[index],
                runtime_.device(index).takes_segments()};
    }
    PacketPool& pool(std::size_t lcore) override { return runtime_.lcore(lcore).pool(); }
    Duration shaper_slack() const override { return placement_.dpdk.shaper_slack; }
    std::uint32_t engine_packets() const override { return runtime_.engine_packets(); }
    std::uint32_t spare_packets() const override { return runtime_.spare_packets(); }

    std::uint64_t fresh_seed() const override {
        std::random_device entropy;
        return std::uint64_t{entropy()} << 32 | entropy();
    }

    void attach(PortId port, Engine& engine, std::optional<Rate> rate) override {
        runtime_.attach(port, engine, port, wire(port, rate));
    }
    void join(const dpdk::Runtime::End& a, const dpdk::Runtime::End& b) override { runtime_.join(a, b); }

    void start() override {
        runtime_.start();
        captures().set_epoch(capture::wall_time() - capture::Timestamp{(now() - Time{}).nanoseconds()});
        log_start();
    }
    Time now() const override { return runtime_.now(); }

    void step(Time end) override {
        const Time from = now();
        const Duration rest = std::min(end, from + control_interval) - from;
        std::this_thread::sleep_for(std::chrono::nanoseconds{rest.nanoseconds()});
        runtime_.maintain();
        captures().flush();
    }

    void call(const std::function<void(Time)>& job) override { runtime_.lcore(0).call(job); }
    bool has_drained(const std::function<bool()>& /*is_idle*/) const override { return false; }

    dpdk::Runtime* runtime() override { return &runtime_; }

    void linger(Duration span) override {
        for (const Time end = now() + span; now() < end;) {
            step(end);
        }
    }

    void stop() override { runtime_.stop(); }
    dpdk::PortCounters counters(std::size_t port) override { return runtime_.counters(port); }
    std::uint64_t close() override { return runtime_.close(); }

private:
    void log_start() const;

    const Placement& placement_;
    dpdk::Runtime runtime_;
    std::vector<LinkProperties> links_;
};

void LiveDriver::log_start() const {
    for (std::size_t index = 0; index < placement_.devices.size(); ++index) {
        const dpdk::DeviceSettings& device = placement_.devices[index];
        if (runtime_.device(index).has_address_filter()) {
            log::warning(fmt::format(
                "port {}: {} refuses promiscuous mode, so it hears only its own MAC and broadcasts; "
                "a VF needs `ip link set PF vf N trust on`",
                device.name, device.spec.name()));
        }
        if (device.wants_segments && !runtime_.device(index).takes_segments()) {
            log::info(fmt::format("port {}: {} cannot send segments, so its multicast copies are whole",
                                  device.name, device.spec.name()));
        }
        if (!device.mtu && runtime_.device(index).mtu() < dpdk::default_mtu) {
            log::info(fmt::format("port {}: the MTU is {}, which is the most that {} carries", device.name,
                                  runtime_.device(index).mtu(), device.spec.name()));
        }
    }
    const std::vector<std::uint16_t>& cpus = placement_.dpdk.lcores;
    log::info(fmt::format("polling {} {}", fmt::join(names_of(placement_.devices), ", "),
                          cpus.empty() ? "on one lcore" : fmt::format("on CPU {}", fmt::join(cpus, ", "))));
}

}  // namespace

std::unique_ptr<NodeDriver> make_live_driver(const NodeConfig& node, const Placement& placement,
                                             std::uint32_t engine_packets, const OutputFolder& folder) {
    return std::make_unique<LiveDriver>(node, placement, engine_packets, folder);
}

}  // namespace spindrift::apps
