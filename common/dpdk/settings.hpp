// What the live driver is told before it starts, and how it reports back.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/core/time.hpp"
#include "common/dpdk/device_spec.hpp"

namespace spindrift::dpdk {

/// The last stage that an idle lcore goes on to.
enum class Idle : std::uint8_t { spin, yield, sleep };

constexpr auto enum_names(Idle /*unused*/) {
    return std::to_array<std::string_view>({"spin", "yield", "sleep"});
}

inline constexpr std::size_t max_lcores = 64;
inline constexpr std::uint32_t default_mtu = 9000;

/// The longest frame of a port with this MTU: an Ethernet header and a VLAN tag come on top.
constexpr std::uint32_t frame_length_for(std::uint32_t mtu) {
    return mtu + 18;
}

struct Settings {
    /// The CPU of each lcore. With none there is one lcore, which the kernel places.
    std::vector<std::uint16_t> lcores;
    std::optional<Idle> idle;
    std::uint16_t burst = 32;
    Duration shaper_slack = milliseconds(1);
    std::optional<bool> hugepages;
    std::optional<std::uint32_t> mbufs;
    std::uint16_t rx_descriptors = 1024;
    std::uint16_t tx_descriptors = 256;

    /// Passed to the EAL as they are. Ours give way to them.
    std::vector<std::string> eal_arguments;
    /// The EAL's file prefix, under which its telemetry listens. Empty for none.
    std::string telemetry_prefix;

    std::size_t lcore_count() const { return lcores.empty() ? 1 : lcores.size(); }
};

struct DeviceSettings {
    std::string name;  ///< The port's, for messages.
    DeviceSpec spec;
    std::optional<std::uint32_t> mtu;
    std::size_t lcore = 0;  ///< An index into `Settings::lcores`.
    /// Its engine would like to send chains of mbufs. See `Device::takes_segments`.
    bool wants_segments = false;
};

/// This host cannot give what the settings ask for. The message is one sentence, with the cause and the fix.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

enum class Severity : std::uint8_t { info, warning };

/// Called on the thread that controls the runtime, never on an lcore.
using Log = std::function<void(Severity, const std::string&)>;

}  // namespace spindrift::dpdk
