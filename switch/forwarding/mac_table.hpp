// The port that each station was last heard on. Entries expire by their time stamp, so nothing scans them.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/core/ring_queue.hpp"
#include "switch/queueing/context.hpp"

namespace spindrift::switching {

class MacTable {
public:
    enum class Learnt : std::uint8_t { nothing, refreshed, added, moved, refused };

    MacTable(std::size_t capacity, Duration ageing) : capacity_(capacity), ageing_(ageing) {}

    static std::uint64_t key(const wire::MacAddress& mac, std::uint16_t vlan) {
        return mac.word() | std::uint64_t{vlan} << 48;
    }

    /// What `find` gives, for as long as that `holds`.
    struct Sighting {
        Time until;
        std::uint64_t version = 0;
        PortId port = no_port;
    };
    Sighting sight(std::uint64_t station) const {
        const auto found = entries_.find(station);
        return found != entries_.end() ? Sighting{found->second.expires_at, version_, found->second.port}
                                       : Sighting{};
    }
    bool holds(Time now, const Sighting& sighting) const {
        return now < sighting.until && sighting.version == version_;
    }

    /// `no_port` if it is not known.
    PortId find(Time now, std::uint64_t station) const {
        const auto found = entries_.find(station);
        return found != entries_.end() && now < found->second.expires_at ? found->second.port : no_port;
    }

    /// An entry lives a sixteenth longer than it has to, and is written only when that has been used up.
    /// So a busy station costs a read, and other shards hear of it just 16 times in an ageing period.
    Learnt learn(Time now, std::uint64_t station, PortId port) {
        const auto found = entries_.find(station);
        if (found != entries_.end() && found->second.port == port &&
            now + ageing_ <= found->second.expires_at) {
            return Learnt::nothing;
        }
        ++version_;
        return write(now, station, port);
    }

    /// Never ages or moves, and does not count against the capacity.
    void set_static(std::uint64_t station, PortId port) { entries_[station] = {Time::never(), port}; }

private:
    struct Entry {
        Time expires_at;
        PortId port = 0;
    };

    Learnt write(Time now, std::uint64_t station, PortId port);
    bool make_room(Time now);

    boost::unordered_flat_map<std::uint64_t, Entry> entries_;
    /// The learnt stations, in the order that they are tried for reuse.
    RingQueue<std::uint64_t> rota_;
    std::size_t capacity_;
    Duration ageing_;
    std::uint64_t version_ = 0;
};

}  // namespace spindrift::switching
