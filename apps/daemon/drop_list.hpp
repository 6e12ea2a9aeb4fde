// What was dropped, by reason, as one line for the terminal.
#pragma once

#include <string>
#include <vector>

#include "apps/daemon/summary.hpp"

namespace spindrift::apps {

/// Adds "NAME COUNT" to a comma-separated list for each counter that is not zero.
template <typename Counters>
void list_nonzero(const Counters& counters, std::string& list) {
    for (const CounterField<Counters>& field : Counters::fields()) {
        if (const std::uint64_t count = counters.*field.member; count > 0) {
            list += (list.empty() ? "" : ", ") + std::string{field.name} + ' ' + std::to_string(count);
        }
    }
}

/// One line with what an engine and its devices dropped, by reason.
template <typename Drops>
std::string list_drops(const Drops& drops, const std::vector<PortResult>& ports) {
    dpdk::PortCounters devices;
    for (const PortResult& port : ports) {
        merge_counters(devices, port.device);
    }
    devices.link_losses = 0;
    std::string list;
    list_nonzero(drops, list);
    list_nonzero(devices, list);
    return "dropped: " + (list.empty() ? "nothing" : list) + '\n';
}

}  // namespace spindrift::apps
