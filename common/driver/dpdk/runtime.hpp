// The EAL, mempools, devices and lcores of one process.
#pragma once

#include <deque>
#include <map>

#include "common/driver/dpdk/device.hpp"
#include "common/driver/dpdk/lcore.hpp"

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

    struct End {
        std::size_t lcore;
        Engine& engine;
        PortId port;
        Wiring wiring;
    };

    /// Makes a device the port of these engines, one for each of its lanes.
    std::span<Port* const> attach(std::size_t device, std::span<const End> ends);

    /// Links two ports by a pair of rings. Each end moves at most half a ring at a time.
    std::array<Port*, 2> join(const End& a, const End& b, unsigned slots = link_slots);

    /// Time zero.
    void start();
    Time now() const { return clock_->now(); }

    /// Sleeps for this long, or until a memif peer has said something.
    void wait(Duration most);

    /// Passes link changes on to the engines, and reconnects. Throws what stopped an lcore, if anything did.
    void maintain();

    void stop();

    /// Closes the devices, and says how many mbufs were never returned.
    std::uint64_t close();

private:
    struct Attachment {
        Attachment(const DeviceSettings& settings, const Settings& common) : device(settings, common) {}

        Device device;
        /// By lane.
        std::vector<Port*> ports;
        std::unique_ptr<Lanes> lanes;
        bool is_up = false;
        std::optional<Rate> speed;
        std::string last_error;
    };

    Mempool::Shape plan_mempool(const Demand& demand);
    void fit_to_memory(Mempool::Shape& shape);
    const Mempool& mempool_on(int socket, const Mempool::Shape& shape);
    void add_lcores(const Mempool::Shape& shape);
    void open(Device& device, const Mempool::Shape& shape);
    MemifRelay* relay_for(const DeviceSpec& spec);
    Ring<Packet>* make_ring(unsigned slots);
    /// Tells the lanes of a change, or of the first state. True if there was one.
    bool follow_link(Attachment& attachment, bool is_first);
    void reconnect(Attachment& attachment);

    Settings settings_;
    Log log_;
    TscClock::Sample created_ = TscClock::Sample::take();
    std::optional<TscClock> clock_;
    std::uint32_t engine_packets_ = 0;
    std::uint32_t spare_packets_ = 0;
    bool has_hugepages_;
    std::map<int, Mempool> mempools_;
    std::optional<Mempool> paged_mempool_;
    /// By a server's socket, or by a client's name.
    std::map<std::string, MemifRelay> relays_;
    std::deque<Attachment> devices_;
    std::vector<std::unique_ptr<Ring<Packet>>> rings_;
    std::deque<Lcore> lcores_;
};

}  // namespace spindrift::dpdk
