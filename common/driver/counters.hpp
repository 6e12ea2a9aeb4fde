// What a driver counts for a port, outside its engine.
#pragma once

#include <string>

#include "common/core/counters.hpp"
#include "common/net/link.hpp"

namespace spindrift {

struct DeviceCounters {
    std::uint64_t fault_drops = 0;
    std::uint64_t rx_too_long = 0;
    std::uint64_t rx_missed = 0;
    std::uint64_t rx_errors = 0;
    std::uint64_t rx_no_mbuf = 0;
    std::uint64_t tx_link_down = 0;
    std::uint64_t tx_unsendable = 0;
    std::uint64_t tx_errors = 0;
    std::uint64_t link_losses = 0;

    static constexpr auto fields() {
        using C = DeviceCounters;
        return std::to_array<CounterField<C>>({
            {"fault_drops", &C::fault_drops, "Frames lost to a `[fault.*]`, in either direction"},
            {"rx_too_long", &C::rx_too_long, "Frames dropped because they did not fit in one mbuf"},
            {"rx_missed", &C::rx_missed, "Frames that the device dropped because its RX ring was full"},
            {"rx_errors", &C::rx_errors, "Frames that the device reports as received in error"},
            {"rx_no_mbuf", &C::rx_no_mbuf, "Times that the device found no free mbuf"},
            {"tx_link_down", &C::tx_link_down,
             "Frames lost because the link had gone down, or because the run ended while they waited"},
            {"tx_unsendable", &C::tx_unsendable, "Frames dropped because the device would never take them"},
            {"tx_errors", &C::tx_errors, "Frames that the device reports as failed to send"},
            {"link_losses", &C::link_losses, "Times that the link went down"},
        });
    }
};

/// What only a NIC has to tell.
struct NicReading {
    std::string driver;
    Pauses pauses = Pauses::software;
    /// When its link was last up.
    std::optional<Rate> speed;
    /// The driver's extended statistics that are not zero, by its own names.
    std::vector<std::pair<std::string, std::uint64_t>> xstats;
};

}  // namespace spindrift
