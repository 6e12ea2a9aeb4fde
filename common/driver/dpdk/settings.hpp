// What the live driver is told before it starts, and how it reports back.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/core/time.hpp"
#include "common/driver/dpdk/device_spec.hpp"
#include "common/net/link.hpp"
#include "common/net/traffic_class.hpp"

namespace spindrift::dpdk {

/// The last stage that an idle lcore goes on to.
enum class Idle : std::uint8_t { spin, yield, sleep };

constexpr auto enum_names(Idle /*unused*/) {
    return std::to_array<std::string_view>({"spin", "yield", "sleep"});
}

enum class Fec : std::uint8_t { off, automatic, baser, rs };

constexpr auto enum_names(Fec /*unused*/) {
    return std::to_array<std::string_view>({"off", "auto", "baser", "rs"});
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
    std::uint16_t burst = 64;
    Duration shaper_slack = milliseconds(1);
    std::optional<bool> hugepages;
    std::optional<std::uint32_t> mbufs;
    std::uint16_t rx_descriptors = 1024;
    std::uint16_t tx_descriptors = 256;
    Bytes tx_ring_bytes = LinkProperties{}.ring_bytes;

    /// Passed to the EAL as they are. Ours give way to them.
    std::vector<std::string> eal_arguments;
    /// The EAL's file prefix, under which its telemetry listens. Empty for none.
    std::string telemetry_prefix;

    std::size_t lcore_count() const { return lcores.empty() ? 1 : lcores.size(); }
};

/// What is not set is left to the NIC, or chosen by its driver's name.
struct NicSettings {
    std::optional<Rate> speed;
    std::optional<Fec> fec;
    std::optional<Pauses> pauses;
};

struct DeviceSettings {
    std::string name;  ///< The port's, for messages.
    DeviceSpec spec;
    std::optional<std::uint32_t> mtu;
    /// For each of the port's lanes, an index into `Settings::lcores`.
    std::vector<std::size_t> lcores{0};
    /// Its engine would like to send chains of mbufs. See `Device::takes_segments`.
    bool wants_segments = false;
    /// False if a flow's frames are not all alike to RSS, which would reorder them.
    bool allows_rss = true;
    PrioritySet lossless = 1U << default_roce_priority;
    NicSettings nic;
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
