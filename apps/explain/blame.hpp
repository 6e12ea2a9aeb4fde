// Which ports a message's delays are due to.
#pragma once

#include "apps/explain/delays.hpp"

namespace spindrift::apps::explain {

struct Blame {
    /// In microseconds.
    std::map<CableEnd, double> ports;
    /// What nothing ties to a port, as for reordering.
    double unplaced = 0;

    /// A rate cut counts for the ports that gave the signal, and recovery for those that lost packets.
    void add(const Scene& scene, const Delays& delays, const Trace& trace);
    /// Empty if more is unplaced.
    std::optional<CableEnd> worst() const;
};

}  // namespace spindrift::apps::explain
