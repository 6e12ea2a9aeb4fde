// What can be found out about a device from the host, without DPDK: its drivers fail with little explanation.
#pragma once

#include "common/driver/dpdk/device_spec.hpp"

namespace spindrift::dpdk {

/// Whether a process has bound this path. It makes no connection, which a memif server would not survive.
bool is_bound(const std::string& socket_path);

/// Throws `Error` if the device plainly cannot work on this host. It changes nothing.
void check_host(const DeviceSpec& spec);

/// Removes the socket file that a killed server left behind, if this device is a server and there is one.
void remove_stale_socket(const DeviceSpec& spec);

/// The mbufs that a pcap device keeps for itself to replay a capture for ever.
std::uint32_t looped_frames(const DeviceSpec& spec);

/// The MTU of a kernel interface, if it exists.
std::optional<std::uint32_t> interface_mtu(const std::string& name);

}  // namespace spindrift::dpdk
