// The live driver as a whole: the EAL, mempools, devices and lcores of one process.
#pragma once

#include <deque>
#include <map>

#include "common/dpdk/device.hpp"
#include "common/dpdk/lcore.hpp"

namespace spindrift::capture {
class CaptureSet;
}

namespace spindrift::dpdk {

/// Used in this order: construct it, build engines on the lcores' pools, `attach` and `join` their ports,
/// `start`, `maintain` every few milliseconds, `stop`, read the results, destroy the engines, and `close`.
/// There can be one in a process.
class Runtime {
public:
    /// The most devices that DPDK was built for.
    static std::size_t max_devices();

    /// What the mempools are for, beside the devices.
    struct Demand {
        /// How many packets the engines would like to be able to hold, in all.
        std::uint32_t engine_packets = 0;
        /// Those on their way through faults and cables.
        std::uint32_t link_packets = 0;
        /// The longest frame that passes no device.
        std::uint32_t frame_length = 0;
    };

    /// The size of a link's rings. The default suits the shards of a switch.
    static constexpr unsigned link_slots = 512;

    /// Throws `Error`.
    Runtime(const Settings& settings, std::span<const DeviceSettings> devices, const Demand& demand, Log log);
    ~Runtime();

    Lcore& lcore(std::size_t index) { return lcores_[index]; }
    std::size_t lcore_count() const { return lcores_.size(); }
    const Device& device(std::size_t index) const { return devices_[index].device; }

    /// How many packets the engines may hold in all, without starving the devices.
    std::uint32_t engine_packets() const { return engine_packets_; }

    /// Beyond those, for the segments of chains. None unless a device wants segments.
    std::uint32_t spare_packets() const { return spare_packets_; }

    /// Makes a device the port of an engine, which that device's lcore then drives.
    Port& attach(std::size_t device, Engine& engine, PortId port, const Wiring& wiring);

    /// A port, and where it runs.
    struct Plug {
        Port* port = nullptr;
        std::size_t lcore = 0;
        std::optional<std::size_t> device;
    };

    Plug plug_of(std::size_t device) const {
        return {devices_[device].port, devices_[device].device.settings().lcore, device};
    }

    /// Gives ports other faults and captures. Afterwards nothing records to a capture that these lack, so it
    /// is closed.
    void rewire(std::span<const std::pair<Plug, Wiring>> ports, capture::CaptureSet& captures);

    struct End {
        std::size_t lcore;
        Engine& engine;
        PortId port;
        Wiring wiring;
    };

    /// Links two ports by a pair of rings. Each end moves at most half a ring at a time.
    std::array<Port*, 2> join(const End& a, const End& b, unsigned slots = link_slots);

    /// Time zero.
    void start();
    Time now() const { return clock_->now(); }

    /// Passes link changes on to the engines, and reconnects. Throws what stopped an lcore, if anything did.
    void maintain();

    void stop();

    PortCounters counters(std::size_t device);

    /// Closes the devices, and says how many mbufs were never returned.
    std::uint64_t close();

private:
    struct Attachment {
        Attachment(const DeviceSettings& settings, const Settings& common) : device(settings, common) {}

        Device device;
        Port* port = nullptr;
        bool is_up = false;
        std::string last_error;
    };

    Mempool::Shape plan_mempool(const Demand& demand);
    void fit_to_memory(Mempool::Shape& shape);
    const Mempool& mempool_on(int socket, const Mempool::Shape& shape);
    void add_lcores(const Mempool::Shape& shape);
    static Link watch(Attachment& attachment);
    void reconnect(Attachment& attachment);

    Settings settings_;
    Log log_;
    TscClock::Sample created_ = TscClock::Sample::take();
    std::optional<TscClock> clock_;
    std::uint32_t engine_packets_ = 0;
    std::uint32_t spare_packets_ = 0;
    bool has_hugepages_;
    std::map<int, Mempool> mempools_;
    std::deque<Attachment> devices_;
    std::vector<std::unique_ptr<Ring<Packet>>> rings_;
    std::deque<Lcore> lcores_;
};

}  // namespace spindrift::dpdk
