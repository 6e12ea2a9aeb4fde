// The control side of one ethdev: set-up, link state, and finding a peer again.
#pragma once

#include <chrono>

#include "common/core/link.hpp"
#include "common/dpdk/counters.hpp"
#include "common/dpdk/mempool.hpp"
#include "common/dpdk/port.hpp"
#include "common/dpdk/settings.hpp"

namespace spindrift::dpdk {

/// The frames that can still come out of a device after the decision to pause its peer: those in its rings
/// and bursts, and as many again while the pause waits behind the frames that go the other way.
std::uint32_t frames_in_flight(const DeviceSpec& spec, const Settings& settings);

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
    std::uint32_t mbufs_held() const { return rx_descriptors_ + tx_descriptors_ + looped_frames_; }

    /// The NUMA node of a PCI device once the EAL has started, or -1.
    int socket() const;

    /// Starts the device. One that connects to a server keeps trying in `reconnect`, if there is none yet.
    void open(const Mempool& mempool);
    void close();

    /// The MTU in force, once open.
    std::uint32_t mtu() const { return mtu_; }

    /// The address that the link's other end expects of this port, if the device has one.
    std::optional<wire::MacAddress> mac() const { return mac_; }

    /// Once open. It waits up to 9 s for a NIC's link, and without one takes the NIC's highest speed.
    LinkProperties link_properties() const;

    /// Once open: it was asked to send chains of mbufs, and can.
    bool takes_segments() const { return takes_segments_; }

    /// It refused to pass frames for other addresses than its own.
    bool has_address_filter() const { return has_address_filter_; }

    /// The queues to poll, if the link is up. It may make a system call.
    std::optional<DeviceQueues> link();

    /// Call it now and then while the link is down.
    void reconnect();

    /// The counters that the device itself keeps.
    PortCounters counters() const;

private:
    using Clock = std::chrono::steady_clock;

    bool is_client() const;
    std::optional<std::uint16_t> find_port() const;
    void probe();
    void configure();
    void choose_mtu(std::uint32_t reported);
    bool can_send_chains(std::uint64_t tx_offloads) const;
    void start();
    void remove();
    void check(int result, std::string_view action) const;
    [[noreturn]] void fail(std::string_view message) const;

    DeviceSettings settings_;
    std::optional<ControlSocket> socket_;
    std::uint16_t rx_descriptors_;
    std::uint16_t tx_descriptors_;
    std::uint32_t frames_in_flight_;
    std::uint32_t looped_frames_ = 0;
    std::uint32_t mtu_;
    std::optional<wire::MacAddress> mac_;

    const Mempool* mempool_ = nullptr;
    std::optional<std::uint16_t> port_;
    bool is_started_ = false;
    bool has_address_filter_ = false;
    bool takes_segments_ = false;
    Clock::time_point next_attempt_;
    PortCounters earlier_counters_;  ///< Of the ethdevs that this one replaced.
};

}  // namespace spindrift::dpdk
