// What an engine tells `spindrift ctl trace` of single packets. An engine has one only while a trace runs.
#pragma once

#include <string>

#include "common/core/counters.hpp"
#include "common/core/engine.hpp"

namespace spindrift {

class PacketTrace {
public:
    using Id = std::size_t;

    virtual ~PacketTrace() = default;

    virtual bool wants(PortId port, Packet packet) const = 0;
    virtual std::string_view name_of(PortId port) const = 0;

    /// For a packet that has come in by this port.
    virtual Id begin(Time now, PortId port, Packet packet) = 0;
    virtual void note(Id id, std::string_view stage, std::string text) = 0;
    /// What the engine's counters and drops have gained by it. A drop ends it, and so does `is_consumed`.
    virtual void conclude(Id id, const Counts& counted, const Counts& dropped, bool is_consumed) = 0;

    // These are for any packet, at any time.
    virtual void on_dropped(Packet packet, std::string_view reason, std::string_view help) = 0;
    /// One that `is_own` was made here, and begins its trace if it is wanted.
    virtual void on_sent(Time now, PortId port, Packet packet, bool is_own) = 0;

    /// Calls `plain` for each run of the burst that is not wanted, and `traced` for each packet that is.
    void split(PortId port, std::span<Packet> burst, auto plain, auto traced) const {
        for (auto next = burst.begin(); next != burst.end();) {
            const auto wanted =
                std::find_if(next, burst.end(), [&](Packet each) { return wants(port, each); });
            if (wanted != next) {
                plain(std::span{next, wanted});
                next = wanted;
            } else {
                traced(*next++);
            }
        }
    }
};

/// Those that have risen, each with by how much.
template <typename Counters>
Counts gains(const Counters& before, const Counters& after) {
    Counts risen;
    for (const CounterField<Counters>& field : Counters::fields()) {
        if (field.merge == Merge::sum && after.*field.member > before.*field.member) {
            risen.push_back(
                {field.name, field.help, field.merge, after.*field.member - before.*field.member});
        }
    }
    return risen;
}

}  // namespace spindrift
