// ethdev's calls, for the ports that are a `NicModel`.
#include <cstdio>

#include "tests/doubles/nic_model.hpp"
#include "tests/doubles/original.hpp"

using spindrift::test::NicModel;

namespace {

std::map<std::string, std::uint64_t> xstats_of(NicModel& nic) {
    const std::scoped_lock lock{nic.mutex};
    nic.notes["rx_phy_discard_packets"] = nic.own().discards;
    // Always the same names, as a driver has.
    for (const char* name :
         {"tx_ring_peak_bytes", "rx_q0_packets", "rx_q1_packets", "tx_q0_packets", "tx_q1_packets"}) {
        nic.notes.try_emplace(name);
    }
    return nic.notes;
}

}  // namespace

extern "C" {

int rte_eth_dev_info_get(std::uint16_t port_id, rte_eth_dev_info* dev_info) {
    const int result = ORIGINAL(rte_eth_dev_info_get)(port_id, dev_info);
    if (const NicModel* nic = NicModel::of(port_id)) {
        dev_info->driver_name = nic->driver.c_str();
        dev_info->speed_capa = RTE_ETH_LINK_SPEED_100M | RTE_ETH_LINK_SPEED_1G | RTE_ETH_LINK_SPEED_100G;
        dev_info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_SCATTER;
        dev_info->max_rx_queues = dev_info->max_tx_queues = spindrift::test::Cable::queues;
        dev_info->flow_type_rss_offloads = nic->has("no-rss") ? 0 : RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP;
    }
    return result;
}

/// As ena does, it ignores the MTU.
int rte_eth_dev_configure(std::uint16_t port_id, std::uint16_t nb_rx_queue, std::uint16_t nb_tx_queue,
                          const rte_eth_conf* eth_conf) {
    if (NicModel* nic = NicModel::of(port_id)) {
        nic->conf = *eth_conf;
        nic->queue_count = nb_rx_queue;
    }
    return ORIGINAL(rte_eth_dev_configure)(port_id, nb_rx_queue, nb_tx_queue, eth_conf);
}

int rte_eth_dev_set_mtu(std::uint16_t port_id, std::uint16_t mtu) {
    NicModel::of(port_id)->own().mtu = mtu;
    return 0;
}

int rte_eth_rx_queue_setup(std::uint16_t port_id, std::uint16_t rx_queue_id, std::uint16_t nb_rx_desc,
                           unsigned socket_id, const rte_eth_rxconf* rx_conf, rte_mempool* mb_pool) {
    if (NicModel* nic = NicModel::of(port_id)) {
        if (nic->has("short-buffers") && (nic->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER) == 0) {
            return -EINVAL;
        }
        nic->rx_descriptors = nb_rx_desc;
        nic->pool = mb_pool;
    }
    return ORIGINAL(rte_eth_rx_queue_setup)(port_id, rx_queue_id, nb_rx_desc, socket_id, rx_conf, mb_pool);
}

int rte_eth_tx_queue_setup(std::uint16_t port_id, std::uint16_t tx_queue_id, std::uint16_t nb_tx_desc,
                           unsigned socket_id, const rte_eth_txconf* tx_conf) {
    if (NicModel* nic = NicModel::of(port_id)) {
        nic->tx_descriptors = nb_tx_desc;
    }
    return ORIGINAL(rte_eth_tx_queue_setup)(port_id, tx_queue_id, nb_tx_desc, socket_id, tx_conf);
}

int rte_eth_dev_start(std::uint16_t port_id) {
    const int result = ORIGINAL(rte_eth_dev_start)(port_id);
    NicModel* nic = NicModel::of(port_id);
    return result == 0 && nic != nullptr ? nic->start(port_id) : result;
}

int rte_eth_dev_stop(std::uint16_t port_id) {
    if (NicModel* nic = NicModel::of(port_id)) {
        nic->stop();
    }
    return ORIGINAL(rte_eth_dev_stop)(port_id);
}

int rte_eth_link_get_nowait(std::uint16_t port_id, rte_eth_link* link) {
    const NicModel* nic = NicModel::of(port_id);
    if (nic == nullptr) {
        return ORIGINAL(rte_eth_link_get_nowait)(port_id, link);
    }
    link->link_speed = nic->cable->megabits;
    link->link_status = link->link_speed != 0;
    return 0;
}

int rte_eth_dev_flow_ctrl_get(std::uint16_t port_id, rte_eth_fc_conf* fc_conf) {
    const bool is_off = NicModel::of(port_id)->notes["link_pauses_off"] != 0;
    *fc_conf = {.mode = is_off ? RTE_ETH_FC_NONE : RTE_ETH_FC_FULL, .autoneg = 1};
    return 0;
}

/// Most drivers ignore the flag, and hns3 refuses it.
int rte_eth_dev_flow_ctrl_set(std::uint16_t port_id, rte_eth_fc_conf* fc_conf) {
    NicModel& nic = *NicModel::of(port_id);
    if (nic.has("pfc") && fc_conf->mac_ctrl_frame_fwd != 0) {
        return -EINVAL;
    }
    if (nic.has("forwards-pauses")) {
        nic.own().forwards_mac_control = fc_conf->mac_ctrl_frame_fwd;
    }
    nic.notes["link_pauses_off"] = fc_conf->mode == RTE_ETH_FC_NONE ? 1 : 0;
    return 0;
}

int rte_eth_dev_priority_flow_ctrl_set(std::uint16_t port_id, rte_eth_pfc_conf* pfc_conf) {
    NicModel& nic = *NicModel::of(port_id);
    if (!nic.has("pfc") || nic.notes["link_pauses_off"] == 0 || pfc_conf->fc.autoneg != 0) {
        return -ENOTSUP;
    }
    nic.notes["pfc_priorities"] |= 1U << pfc_conf->priority;
    nic.own().has_pfc = pfc_conf->fc.mode == RTE_ETH_FC_FULL ? 1 : 0;
    return 0;
}

int rte_eth_fec_set(std::uint16_t port_id, std::uint32_t fec_capa) {
    NicModel& nic = *NicModel::of(port_id);
    nic.notes["fec"] = fec_capa;
    return nic.has("fec") ? 0 : -ENOTSUP;
}

int rte_eth_xstats_get_names(std::uint16_t port_id, rte_eth_xstat_name* xstats_names, unsigned size) {
    unsigned count = 0;
    for (const auto& [name, value] : xstats_of(*NicModel::of(port_id))) {
        if (count++ < size) {
            std::snprintf(xstats_names[count - 1].name, RTE_ETH_XSTATS_NAME_SIZE, "%s", name.c_str());
        }
    }
    return static_cast<int>(count);
}

int rte_eth_xstats_get(std::uint16_t port_id, rte_eth_xstat* xstats, unsigned n) {
    unsigned count = 0;
    for (const auto& [name, value] : xstats_of(*NicModel::of(port_id))) {
        if (count++ < n) {
            xstats[count - 1] = {count - 1, value};
        }
    }
    return static_cast<int>(count);
}

}  // extern "C"
