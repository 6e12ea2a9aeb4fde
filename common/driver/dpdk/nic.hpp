// What a NIC is asked for beyond a virtual device: its link, its flow control and its own counters.
#pragma once

#include "common/driver/counters.hpp"
#include "common/driver/dpdk/settings.hpp"

struct rte_eth_dev_info;  // NOLINT(readability-identifier-naming): DPDK's.

namespace spindrift::dpdk {

/// A virtual device reports a speed too, which it does not keep to.
bool is_nic(const rte_eth_dev_info& info);

/// Those that it has, in rising order.
std::vector<Rate> speeds_of(const rte_eth_dev_info& info);

/// For `rte_eth_conf::link_speeds`. Throws `Error` if it lacks that speed.
std::uint32_t link_speeds(const rte_eth_dev_info& info, std::optional<Rate> wanted);

/// Zero, or a negative errno value.
int set_fec(std::uint16_t port, Fec fec);

/// Programs a started NIC, and says what came of it. What is `wanted` is believed: the user may have set it
/// up by other means.
Pauses set_up_pauses(std::uint16_t port, std::string_view driver, std::optional<Pauses> wanted,
                     PrioritySet lossless);

decltype(NicReading::xstats) read_xstats(std::uint16_t port);

}  // namespace spindrift::dpdk
