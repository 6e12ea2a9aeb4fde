// The control side of one ethdev: set-up, link state, and finding a peer again.
#pragma once

#include <chrono>

#include "common/driver/counters.hpp"
#include "common/driver/dpdk/memif_relay.hpp"
#include "common/driver/dpdk/mempool.hpp"
#include "common/driver/dpdk/port.hpp"
#include "common/driver/dpdk/settings.hpp"
#include "common/net/link.hpp"

// NOLINTBEGIN(readability-identifier-naming): DPDK's.
struct rte_eth_conf;
struct rte_eth_dev_info;
// NOLINTEND(readability-identifier-naming)

namespace spindrift::dpdk {

/// The frames that can still come out of a device after the decision to pause its peer: those in its rings
/// and bursts, and as many again while the pause waits behind the frames that go the other way.
std::uint32_t frames_in_flight(const DeviceSettings& device, const Settings& settings);

/// Whether the device is given chains of mbufs unless the user says otherwise: that is, it costs its other
/// frames nothing.
bool takes_segments_by_default(const DeviceSpec& spec);

/// Used by the control thread only. An lcore polls a device only while its link is known to be up, so one
/// that is down can be restarted or replaced freely.
class Device {
public:
    /// Checks what it can without DPDK, and touches nothing. Like `open`, it throws `Error`.
    Device(DeviceSettings device, const Settings& settings);
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    ~Device() { close(); }

    const DeviceSettings& settings() const { return settings_; }

    /// What the device asks of its mempool.
    std::uint32_t mbuf_capacity() const;
    std::uint32_t mbufs_held() const;
    /// The kernel maps its mbufs, and takes none that is larger than a page.
    bool needs_own_mempool() const { return settings_.spec.driver() == Pmd::af_xdp; }

    /// The NUMA node of a PCI device once the EAL has started, or -1.
    int socket() const;

    /// Starts the device. One that connects to a server keeps trying in `reconnect`, if there is none yet.
    /// A memif device needs a relay.
    void open(const Mempool& mempool, MemifRelay* relay);
    void close();

    /// The MTU in force, once open.
    std::uint32_t mtu() const { return mtu_; }

    /// The address that the link's other end expects of this port, if the device has one.
    std::optional<wire::MacAddress> mac() const { return mac_; }

    /// Once open.
    const LinkProperties& link_properties() const { return link_; }

    /// Once open: it has an RX and a TX queue for each lane, and not just one of each.
    bool has_queues_for_lanes() const { return queues_ > 1; }

    /// Once open: it was asked to send chains of mbufs, and can.
    bool takes_segments() const { return takes_segments_; }

    /// It refused to pass frames for other addresses than its own.
    bool has_address_filter() const { return has_address_filter_; }

    /// The queues to poll, if the link is up. It may make a system call.
    std::optional<DeviceQueues> link();

    /// Of a NIC, when `link` last found it up.
    std::optional<Rate> speed() const { return nic_ ? nic_->speed : std::nullopt; }

    /// Call it now and then while the link is down.
    void reconnect();

    /// The counters that the device itself keeps.
    DeviceCounters counters() const;
    /// Empty for a virtual device.
    std::optional<NicReading> read_nic() const;

private:
    using Clock = std::chrono::steady_clock;

    bool is_client() const;
    std::optional<std::uint16_t> find_port() const;
    void probe();
    void configure();
    void set_up_queues(const rte_eth_conf& conf);
    void choose_queues(const rte_eth_dev_info& info, rte_eth_conf& conf);
    void choose_mtu(std::uint32_t reported);
    bool can_send_chains(std::uint64_t tx_offloads) const;
    void start();
    void set_up_nic();
    void remove();
    void check(int result, std::string_view action) const;
    [[noreturn]] void fail(std::string_view message) const;

    DeviceSettings settings_;
    std::optional<ControlSocket> socket_;
    std::uint16_t rx_descriptors_;
    std::uint16_t tx_descriptors_;
    std::uint16_t queues_ = 1;
    LinkProperties link_;
    std::optional<NicReading> nic_;
    std::uint32_t looped_frames_ = 0;
    std::uint32_t mtu_;
    std::optional<wire::MacAddress> mac_;

    const Mempool* mempool_ = nullptr;
    MemifRelay* relay_ = nullptr;
    MemifRelay::Id memif_id_;
    std::optional<std::uint16_t> port_;
    bool is_started_ = false;
    bool is_connecting_ = false;
    bool has_address_filter_ = false;
    bool takes_segments_ = false;
    Clock::time_point last_attempt_;
    DeviceCounters earlier_counters_;  ///< Of the ethdevs that this one replaced.
};

}  // namespace spindrift::dpdk
