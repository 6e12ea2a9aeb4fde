// What a scenario tells a scheme about its fabric, so that the scheme can choose its own defaults.
#pragma once

#include <algorithm>
#include <string_view>

#include "common/core/units.hpp"

namespace spindrift::scheme {

/// A scheme in use gets it once, in `static void fit(Settings&, Scenario&)`. What that fills in shows in
/// `--check`.
class Scenario {
public:
    struct Facts {
        /// Of the fastest host.
        Rate host_rate;
        Duration round_trip;
        Duration ack_timeout;
        bool has_pfc = false;
        /// Switches mark all of the scheme's traffic.
        bool has_ecn = false;
        /// The scenario is `like` a simulator whose receivers report every ECN mark.
        bool reports_every_mark = false;
        /// Some of the scheme's traffic is sprayed.
        bool is_sprayed = false;
        /// Switches trim some of it.
        bool is_trimmed = false;
        std::uint32_t path_mtu = 0;

        /// On a short or slow fabric, it is still eight packets.
        Bytes queue_of_one_bdp() const {
            return std::max(host_rate.bytes_in(round_trip), Bytes{(path_mtu + 128ULL) * 8});
        }
    };

    virtual ~Scenario() = default;

    virtual Facts facts() const = 0;

    /// The most paths from one leaf to another, up to the tier where they turn down.
    virtual std::uint32_t count_paths() const = 0;
    /// How long a packet can be queued under PFC, but less than the ACK timeout.
    virtual Duration longest_queueing() const = 0;

    /// Whether a flow comes down to its leaf through the same switch, whichever core it crosses.
    virtual bool has_planes() const = 0;
    /// Only the leaves' ports will count as uplinks. The user gets `reason` as a warning.
    virtual void keep_to_leaves(std::string_view reason) = 0;

    /// How switches are to mark the scheme's traffic at a port of the hosts' rate, unless the scenario says.
    virtual void mark(Bytes kmin, Bytes kmax, double pmax) = 0;

    /// The scheme cannot work in this fabric. The message is its name, followed by `reason`.
    virtual void refuse(std::string_view reason) = 0;

    /// Warns that the scheme's table "has no effect" followed by `reason`, if the scenario has that table.
    virtual void no_effect(std::string_view reason) = 0;
};

}  // namespace spindrift::scheme
