// What was dropped, by reason, as one line for the terminal.
#pragma once

#include <string>
#include <vector>

#include "apps/results/summary.hpp"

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

/// Each driver has names of its own. Those that all have are among a device's counters already.
inline bool is_nic_discard(std::string_view xstat) {
    constexpr std::array words{"discard", "drop", "out_of_buffer", "overflow", "no_buffer"};
    return std::ranges::any_of(words,
                               [&](const char* word) { return xstat.find(word) != std::string_view::npos; });
}

/// One line with what an engine and its devices dropped, by reason.
template <typename Drops>
std::string list_drops(const Drops& drops, const std::vector<PortResult>& ports) {
    DeviceCounters devices;
    for (const PortResult& port : ports) {
        merge_counters(devices, port.device);
    }
    devices.link_losses = 0;
    std::string list;
    list_nonzero(drops, list);
    list_nonzero(devices, list);
    for (const PortResult& port : ports) {
        for (const NicReading nic = port.nic.value_or(NicReading{}); const auto& [name, count] : nic.xstats) {
            if (is_nic_discard(name)) {
                list += (list.empty() ? "" : ", ") + port.name + "'s " + name + ' ' + std::to_string(count);
            }
        }
    }
    return "dropped: " + (list.empty() ? "nothing" : list) + '\n';
}

}  // namespace spindrift::apps
