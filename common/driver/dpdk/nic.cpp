// FEC is still among DPDK's experimental calls.
#define ALLOW_EXPERIMENTAL_API

#include "common/driver/dpdk/nic.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <rte_ethdev.h>

namespace spindrift::dpdk {
namespace {

bool is_among(std::string_view driver, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, driver) != names.end();
}

std::uint32_t speed_flag(Rate speed) {
    return rte_eth_speed_bitflag(static_cast<std::uint32_t>(speed.bits_per_second / mbps(1).bits_per_second),
                                 RTE_ETH_LINK_FULL_DUPLEX);
}

/// They would stop every priority, and some NICs have either them or PFC.
void turn_link_pauses_off(std::uint16_t port) {
    if (rte_eth_fc_conf conf{}; rte_eth_dev_flow_ctrl_get(port, &conf) == 0 && conf.mode != RTE_ETH_FC_NONE) {
        conf.mode = RTE_ETH_FC_NONE;
        rte_eth_dev_flow_ctrl_set(port, &conf);
    }
}

/// Asks for MAC control frames. True if they then pass both ways.
bool pass_pauses_through(std::uint16_t port, std::string_view driver) {
    rte_eth_fc_conf conf{};
    if (rte_eth_dev_flow_ctrl_get(port, &conf) != 0) {
        return driver == "net_virtio";  // It has no MAC that could keep them.
    }
    conf.mode = RTE_ETH_FC_NONE;
    conf.mac_ctrl_frame_fwd = 1;
    // i40e passes them up, but has a filter against those that software sends.
    if (rte_eth_dev_flow_ctrl_set(port, &conf) != 0 || driver == "net_i40e") {
        return false;
    }
    // These act on the flag, though they do not all report it. Others refuse it, or ignore it.
    conf = {};
    return is_among(driver,
                    {"net_e1000_em", "net_e1000_igb", "net_igc", "net_ixgbe", "net_txgbe", "net_ngbe"}) ||
           (rte_eth_dev_flow_ctrl_get(port, &conf) == 0 && conf.mac_ctrl_frame_fwd != 0);
}

bool leave_pauses_to_nic(std::uint16_t port, PrioritySet lossless) {
    rte_eth_pfc_conf conf{};
    // The driver's own watermarks stay.
    rte_eth_dev_flow_ctrl_get(port, &conf.fc);
    conf.fc.mode = RTE_ETH_FC_FULL;
    conf.fc.pause_time = UINT16_MAX;
    conf.fc.mac_ctrl_frame_fwd = conf.fc.autoneg = 0;
    for (; conf.priority < priority_count; ++conf.priority) {
        if ((lossless >> conf.priority & 1) != 0 && rte_eth_dev_priority_flow_ctrl_set(port, &conf) != 0) {
            return false;
        }
    }
    return true;
}

}  // namespace

bool is_nic(const rte_eth_dev_info& info) {
    return !is_among(info.driver_name, {"net_memif", "net_vhost", "net_virtio_user", "net_pcap", "net_tap",
                                        "net_af_packet", "net_af_xdp", "net_null", "net_ring"});
}

std::vector<Rate> speeds_of(const rte_eth_dev_info& info) {
    std::vector<Rate> speeds{mbps(10), mbps(100), gbps(1),  mbps(2500), gbps(5),   gbps(10),  gbps(20),
                             gbps(25), gbps(40),  gbps(50), gbps(56),   gbps(100), gbps(200), gbps(400)};
    std::erase_if(speeds, [&](Rate speed) { return (speed_flag(speed) & info.speed_capa) == 0; });
    return speeds;
}

std::uint32_t link_speeds(const rte_eth_dev_info& info, std::optional<Rate> wanted) {
    if (!wanted) {
        return RTE_ETH_LINK_SPEED_AUTONEG;
    }
    const std::vector<Rate> speeds = speeds_of(info);
    if (std::ranges::count(speeds, *wanted) == 0) {
        std::vector<double> offered(speeds.size());
        std::ranges::transform(speeds, offered.begin(), &Rate::gbps);
        throw Error{
            fmt::format("speed is {:g} Gb/s, but its driver offers {}", wanted->gbps(),
                        speeds.empty() ? "no choice" : fmt::format("{:g} Gb/s", fmt::join(offered, ", ")))};
    }
    return RTE_ETH_LINK_SPEED_FIXED | speed_flag(*wanted);
}

int set_fec(std::uint16_t port, Fec fec) {
    constexpr std::array modes{RTE_ETH_FEC_NOFEC, RTE_ETH_FEC_AUTO, RTE_ETH_FEC_BASER, RTE_ETH_FEC_RS};
    return rte_eth_fec_set(port, RTE_ETH_FEC_MODE_TO_CAPA(modes[static_cast<std::size_t>(fec)]));
}

Pauses set_up_pauses(std::uint16_t port, std::string_view driver, std::optional<Pauses> wanted,
                     PrioritySet lossless) {
    turn_link_pauses_off(port);
    if (wanted == Pauses::none || lossless == 0) {
        return Pauses::none;
    }
    if (wanted != Pauses::nic && (pass_pauses_through(port, driver) || wanted)) {
        return Pauses::software;
    }
    return leave_pauses_to_nic(port, lossless) || wanted ? Pauses::nic : Pauses::none;
}

decltype(NicReading::xstats) read_xstats(std::uint16_t port) {
    const int count = std::max(rte_eth_xstats_get_names(port, nullptr, 0), 0);
    std::vector<rte_eth_xstat_name> names(count);
    std::vector<rte_eth_xstat> values(count);
    decltype(NicReading::xstats) xstats;
    if (count > 0 && rte_eth_xstats_get_names(port, names.data(), count) == count &&
        rte_eth_xstats_get(port, values.data(), count) == count) {
        for (const rte_eth_xstat& each : values) {
            if (each.value != 0) {
                xstats.emplace_back(names.at(each.id).name, each.value);
            }
        }
    }
    return xstats;
}

}  // namespace spindrift::dpdk
