// The network on DPDK lcores, in real time: cables are rings, and a device can stand in for a node.
#pragma once

#include "apps/fabric/network.hpp"
#include "common/core/link.hpp"
#include "common/dpdk/runtime.hpp"

namespace spindrift::apps {

/// All that must be known before DPDK's memory is set aside.
struct LivePlan {
    struct Attachment {
        /// Its `lcore` is chosen by the network.
        dpdk::DeviceSettings device;
        /// The node that it is plugged into.
        NodeId node = 0;
    };

    std::uint64_t seed = 1;
    dpdk::Settings dpdk;
    /// The longest frame on a cable.
    std::uint32_t packet_capacity = 0;
    /// For each node, the packets that its engine would like to be able to hold. The network adds what can be
    /// in flight to its ports.
    std::vector<std::uint32_t> node_packets;
    /// Those that will be connected or attached.
    std::span<const Cable> cables;
    std::vector<Attachment> attachments;
    dpdk::Log log;
};

class LiveNetwork : public Network {
public:
    /// For the settings of the port that a device is plugged into.
    struct DeviceProperties {
        std::uint32_t mtu = 0;
        LinkProperties link;
    };

    /// `attachment` is an index into the plan's.
    virtual DeviceProperties device(std::size_t attachment) const = 0;

    /// In place of `connect`: the device takes the end of the cable that is not at the attachment's node.
    virtual void attach(std::size_t attachment, const Cable& cable) = 0;

    virtual dpdk::Runtime& runtime() = 0;
    virtual dpdk::Runtime::Plug plug(CableEnd end) const = 0;
    /// The same cables, with other faults and captures. Throws `std::runtime_error` if a capture cannot be
    /// created, and then changes nothing.
    virtual void rewire(std::span<const Cable> cables) = 0;
};

/// Starts the EAL, so there can be one in a process. Throws `dpdk::Error`.
std::unique_ptr<LiveNetwork> make_live_network(const LivePlan& plan);

}  // namespace spindrift::apps
