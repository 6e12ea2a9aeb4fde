// What drives a daemon's engines: DPDK devices under the live clock, or pcap files under the virtual one.
#pragma once

#include "apps/daemon/node_config.hpp"
#include "common/capture/capture.hpp"
#include "common/dpdk/runtime.hpp"

namespace spindrift::apps {

/// Used in the order of its declarations, and the engines are destroyed before `close`.
class NodeDriver {
public:
    struct PortProperties {
        std::uint32_t mtu = 0;
        std::optional<wire::MacAddress> mac;
        LinkProperties link;
        bool takes_segments = false;
    };

    NodeDriver(const NodeDriver&) = delete;
    NodeDriver& operator=(const NodeDriver&) = delete;
    virtual ~NodeDriver() = default;

    virtual PortProperties port(std::size_t index) const = 0;
    virtual PacketPool& pool(std::size_t lcore) = 0;
    virtual Duration shaper_slack() const = 0;

    /// How many packets the engines may hold in all.
    virtual std::uint32_t engine_packets() const = 0;
    /// And how many more for the segments of chains.
    virtual std::uint32_t spare_packets() const { return 0; }

    /// Another at each live start, and one that follows from the config under the virtual clock.
    virtual std::uint64_t fresh_seed() const = 0;

    /// Makes the config's port of this index the engine's, which shapes it to `rate`.
    virtual void attach(PortId port, Engine& engine, std::optional<Rate> rate) = 0;

    /// Links engines on two lcores.
    virtual void join(const dpdk::Runtime::End& a, const dpdk::Runtime::End& b) = 0;

    virtual void start() = 0;
    virtual Time now() const = 0;

    /// Lets a little time pass, but not past `end`.
    virtual void step(Time end) = 0;

    /// Runs `job` where the first lcore's engine runs.
    virtual void call(const std::function<void(Time)>& job) = 0;

    /// Nothing more will arrive or leave. `is_idle` says that the engines wait for no timer.
    virtual bool has_drained(const std::function<bool()>& is_idle) const = 0;

    /// Null under the virtual clock.
    virtual dpdk::Runtime* runtime() { return nullptr; }
    /// With a runtime: takes on the faults and captures of a config with the same ports. Throws
    /// `config::Error`, and then changes nothing.
    void rewire(const NodeConfig& node);

    /// Gives the peers this long to hear the engines out, if there are any that can.
    virtual void linger(Duration span) = 0;

    virtual void stop() = 0;
    virtual dpdk::PortCounters counters(std::size_t port) = 0;

    /// Says how many packets were never returned.
    virtual std::uint64_t close() = 0;

    /// A sentence for each file that lacks frames.
    std::vector<std::string> capture_problems() { return captures_.finish(); }

protected:
    NodeDriver(const NodeConfig& node, const OutputFolder& folder, capture::WhenFull when_full)
        : node_(node), folder_(folder), captures_(when_full) {}

    /// Creates the port's captures. Throws `config::Error` if it cannot.
    dpdk::Wiring wire(PortId port, std::optional<Rate> rate);

    const NodeConfig& node() const { return node_; }
    capture::CaptureSet& captures() { return captures_; }

private:
    dpdk::Wiring wiring_in(const NodeConfig& node, PortId port);

    const NodeConfig& node_;
    std::map<PortId, std::optional<Rate>> rates_;
    const OutputFolder& folder_;
    capture::CaptureSet captures_;
};

/// `node`, `placement` and `folder` must outlive the driver.
std::unique_ptr<NodeDriver> make_live_driver(const NodeConfig& node, const Placement& placement,
                                             std::uint32_t engine_packets, const OutputFolder& folder);
std::unique_ptr<NodeDriver> make_replay_driver(const NodeConfig& node, const Placement& placement,
                                               const OutputFolder& folder);

}  // namespace spindrift::apps
