// Engines joined by cables: one interface over both clocks.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "common/core/engine.hpp"
#include "common/core/fault.hpp"
#include "common/dpdk/counters.hpp"

namespace spindrift::apps {

/// Dense, from 0.
using NodeId = std::uint32_t;

struct CableEnd {
    NodeId node = 0;
    PortId port = 0;
};

struct Cable {
    CableEnd a;
    CableEnd b;
    /// Both engines must shape their ports to it.
    Rate rate;
    Duration delay;
    /// A `down` or `rate` fault in either list acts on both directions.
    std::vector<Fault> a_to_b;
    std::vector<Fault> b_to_a;
    /// They get the frames of both directions as they arrive. Several cables may name one file.
    std::vector<std::filesystem::path> captures;

    std::vector<Fault> faults_into_a() const { return with_link_wide(b_to_a, a_to_b); }
    std::vector<Fault> faults_into_b() const { return with_link_wide(a_to_b, b_to_a); }
};

/// The seed of the faults on the way into a port.
constexpr std::uint64_t fault_seed(std::uint64_t seed, CableEnd end) {
    return mix(seed) ^ mix((std::uint64_t{end.node} << 16 | end.port) + 1);
}

/// What a node's engine is built with.
struct NodeResources {
    PacketPool& pool;
    Duration shaper_slack;
    /// The most packets that it may hold.
    std::uint32_t max_packets = UINT32_MAX;
    /// For the `LinkProperties` of its cables.
    std::uint32_t frames_in_flight = 0;
};

/// The link time that the worst port lost for want of CPU, while it had frames to send.
struct Lag {
    CableEnd port;
    Duration lost;
    /// Of that and the time for which the busiest port sent, so that an idle stretch does not dilute it.
    double share = 0;

    /// Enough to show in the results.
    bool is_behind() const { return share > 0.05; }
};

/// Used by one thread, in this order: build engines on `resources`, `add` and `connect` them, `start`,
/// `run_until` and `call` at will, `stop`, read the results, destroy the engines, and `close`.
class Network {
public:
    static constexpr Duration max_deferral = microseconds(1);

    using Job = std::function<void(Time)>;

    Network() = default;
    Network(const Network&) = delete;
    Network& operator=(const Network&) = delete;
    virtual ~Network() = default;

    virtual NodeResources resources(NodeId node) = 0;
    virtual void add(NodeId node, Engine& engine) = 0;

    /// Both nodes have been added. Throws `std::runtime_error` if a capture cannot be created.
    virtual void connect(const Cable& cable) = 0;

    /// Time zero.
    virtual void start() = 0;

    /// The virtual clock runs the events up to and including `end`. The live one waits for it.
    virtual void run_until(Time end) = 0;
    virtual Time now() const = 0;

    /// Nothing happens before this. Under the virtual clock it is never once all has drained.
    virtual Time next_event() const = 0;

    /// Runs `job` where the node's engine runs, and waits for it. Not from inside an engine's call.
    virtual void call(NodeId node, const Job& job) = 0;

    /// From inside an engine's call: runs `job` for another node within `max_deferral`, and what that defers
    /// in turn at the same instant. Only the virtual clock can.
    virtual void defer(NodeId node, Job job) = 0;

    /// No engine is driven after it. It may be called again.
    virtual void stop() = 0;

    /// A frame that a fault loses on a cable counts at the port that it was going to.
    virtual dpdk::PortCounters counters(CableEnd end) = 0;

    virtual Lag lag() = 0;

    /// Once stopped: a sentence for each capture that lacks frames, as on a full disk.
    virtual std::vector<std::string> capture_problems() = 0;

    /// Says how many packets were never returned.
    virtual std::uint64_t close() = 0;
};

/// A deterministic event loop. `packet_capacity` is the most bytes of a frame that are ever stored.
std::unique_ptr<Network> make_virtual_network(std::uint64_t seed, std::uint32_t packet_capacity);

}  // namespace spindrift::apps
