// What gives engines their packets and their time. dpdk/ has the live driver; virtual/ and replay/ have those
// of the virtual clock, for a scenario and for a daemon.
#pragma once

#include <functional>

#include "common/driver/counters.hpp"
#include "common/driver/layout.hpp"
#include "common/net/link.hpp"

namespace spindrift {

namespace capture {
class Capture;
class CaptureSet;
}  // namespace capture

/// What a node's engine is built with.
struct NodeResources {
    PacketPool& pool;
    Duration shaper_slack;
    /// The most packets that it may hold.
    std::uint32_t max_packets = UINT32_MAX;
    /// And how many more for the segments of chains.
    std::uint32_t spare_packets = 0;
    /// For the `LinkProperties` of its cables.
    std::uint32_t frames_in_flight = 0;
};

/// What an outlet leads to.
struct DeviceProperties {
    std::uint32_t mtu = 0;
    std::optional<wire::MacAddress> mac;
    LinkProperties link;
    bool takes_segments = false;
};

struct PortReading {
    /// A frame that a fault loses on a cable counts at the port that it was going to.
    DeviceCounters counters;
    bool is_up = false;
    std::optional<Rate> rate;
    std::optional<NicReading> nic;
};

struct LcoreReading {
    Time taken;
    Duration busy;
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

/// What the virtual clock's threads had to share. An event is an arrival, a timer, or a departure that
/// waited.
struct WindowWork {
    std::size_t threads = 1;
    std::uint64_t windows = 0;
    std::uint64_t events = 0;
    /// The sum over the windows of their busiest thread's.
    std::uint64_t busiest_events = 0;
};

/// Used by one thread, in this order: build engines on `resources`, `add` them, `connect`, `start`, `step`
/// and `call` at will, `stop`, read the results, destroy the engines, and `close`.
class Driver {
public:
    static constexpr Duration max_deferral = microseconds(1);

    using Job = std::function<void(Time)>;
    using NodeJob = std::function<void(NodeId, Time)>;

    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;
    virtual ~Driver();

    virtual NodeResources resources(NodeId node) = 0;
    /// By the index of its outlet.
    virtual DeviceProperties device(std::size_t outlet) const;
    virtual void add(NodeId node, Engine& engine) = 0;

    /// The live driver takes it again while it runs, with other faults and captures. Throws `config::Error`
    /// if a capture cannot be created, and then changes nothing.
    virtual void connect(const Layout& layout) = 0;

    /// Time zero.
    virtual void start() = 0;

    /// Lets time pass, but not beyond `end`. False once there is nothing more to do before then.
    virtual bool step(Time end) = 0;
    void run_until(Time end) {
        while (step(end)) {
        }
    }
    virtual Time now() const = 0;

    /// Nothing happens before this. Under the virtual clock it is never once all has drained.
    virtual Time next_event() const = 0;
    /// Whether a frame may still arrive or leave, if no engine's timer makes one.
    virtual bool has_frames_to_come() const { return next_event() != Time::never(); }

    /// Runs `job` where each node's engine runs, and waits for it. Not from inside an engine's call.
    virtual void call_each(std::span<const NodeId> nodes, const NodeJob& job) = 0;
    void call(NodeId node, const Job& job) {
        call_each({&node, 1}, [&](NodeId /*node*/, Time now) { job(now); });
    }

    /// The same for a job that changes nothing in its engine, and may run for several nodes at once.
    virtual void read_each(std::span<const NodeId> nodes, const NodeJob& job) { call_each(nodes, job); }

    /// From inside an engine's call: runs `job` on another node's thread. The virtual driver does so within
    /// `max_deferral`, and runs what that defers in turn at the same instant. The replay driver cannot.
    virtual void defer(NodeId node, const Job& job);

    /// No engine is driven after it. It may be called again.
    virtual void stop() = 0;

    virtual std::vector<PortReading> read_ports(std::span<const CableEnd> ends) = 0;
    DeviceCounters counters(CableEnd end) { return read_ports({&end, 1}).front().counters; }
    // The virtual clock has no lcores, and never lags.
    virtual std::vector<LcoreReading> read_lcores() { return {}; }
    virtual Lag lag() { return {}; }
    virtual WindowWork window_work() const { return {}; }

    /// Once stopped: a sentence for each capture that lacks frames, as on a full disk.
    std::vector<std::string> capture_problems();

    /// Says how many packets were never returned.
    virtual std::uint64_t close() = 0;

protected:
    /// One that `may_wait` for the disk never skips a frame of a capture.
    explicit Driver(bool may_wait);

    capture::CaptureSet& captures() { return *captures_; }
    std::vector<capture::Capture*> open(std::span<const std::filesystem::path> files);

private:
    std::unique_ptr<capture::CaptureSet> captures_;
};

}  // namespace spindrift
