// The way to the hosts below the gateway that had frames lately. It saves two hash look-ups for each.
#pragma once

#include "switch/forwarding/mac_table.hpp"

namespace spindrift::switching {

class HostCache {
public:
    struct Way {
        wire::IpAddress host{};
        wire::MacAddress mac{};
        /// It ends when the neighbour is due for a check, too.
        MacTable::Sighting sighting;
    };

    /// The one place that a host can have. Another may be there.
    [[gnu::always_inline]] Way& place_of(const wire::IpAddress& host) {
        if (ways_.empty()) [[unlikely]] {
            ways_.resize(size);
        }
        return ways_[host.octets.back() % size];
    }

private:
    static constexpr std::size_t size = 128;

    std::vector<Way> ways_;
};

}  // namespace spindrift::switching
