// Themis on the way up: a packet's PSN modulo the path count, its lane, decides its path.
#pragma once

#include "common/wire/icrc_patch.hpp"
#include "switch/balance/ecmp.hpp"
#include "switch/balance/spraying.hpp"
#include "switch/balance/themis/lane.hpp"
#include "switch/balance/themis/settings.hpp"

namespace spindrift::switching::themis {

/// Moves a source port by some lanes, within the quarter of the range that it is in.
constexpr std::uint16_t shifted_port(std::uint16_t port, std::uint32_t lanes) {
    constexpr std::uint32_t moving = 0x3fff;
    return static_cast<std::uint16_t>((port & ~moving) | ((port + lanes) & moving));
}

/// The path count stays what it is when a link fails, so the two ToRs have nothing to agree on again. The
/// lanes that do not divide among the live ports take them in turn, and the far ToR sees that from where they
/// arrive.
class Sprayer {
public:
    Sprayer(const SchemeSetup& setup, const Settings& settings)
        : ecmp_(setup),
          ports_(setup.context.ports),
          counters_(setup.context.counters),
          lanes_(settings.paths.value_or(0)),
          mode_(settings.mode) {}

    void at_source(std::span<Transit> transits) const {
        std::uint64_t sprayed = 0;
        for (Transit& transit : transits) {
            const Paths& paths = *transit.paths;
            if (!is_rc_request(transit.frame) || transit.is_last_hop || ports_[paths.live.front()].is_host) {
                transit.egress = transit.egress == no_port ? ecmp_.path_of(transit) : path_of_ack(transit);
                continue;
            }
            const std::uint32_t lanes = lanes_ != 0 ? lanes_ : static_cast<std::uint32_t>(paths.all.size());
            const std::uint32_t psn = transit.frame.bth().psn().value();
            const std::uint32_t lane = lane_number(wire::Psn{psn}, lanes);
            const std::uint32_t hash = ecmp_.hash_of(transit.frame);
            std::uint32_t turn = lane + static_cast<std::uint32_t>(scale_hash(hash, lanes));
            turn -= turn >= lanes ? lanes : 0;
            transit.egress =
                paths.live[paths.live.size() == lanes ? turn : port_index(paths, lanes, turn, psn, hash)];
            if (mode_ == Mode::source_port && lane != 0) {
                rewrite_source_port(transit, lane);
            }
            ++sprayed;
        }
        counters_.sprayed_packets += sprayed;
    }

    /// A ToR gives each port a run of neighbouring lanes, which the next tier spreads.
    void at_spine(std::span<Transit> transits) const {
        for (Transit& transit : transits) {
            const Paths& paths = *transit.paths;
            if (paths.live.size() == 1 || lanes_ == 0 || mode_ == Mode::source_port ||
                !is_rc_request(transit.frame)) {
                transit.egress = ecmp_.path_of(transit);
                continue;
            }
            const std::uint32_t lane = transit.frame.bth().psn().value() % lanes_;
            const std::uint32_t hash = ecmp_.hash_of(transit.frame);
            const std::size_t index = (lane + scale_hash(hash, paths.all.size())) % paths.all.size();
            transit.egress = Ecmp::or_stand_in(paths, paths.all[index], hash + lane);
        }
    }

private:
    /// Sprayed data cannot give way, so at full load a link with more than its share of ACKs would fill up.
    PortId path_of_ack(const Transit& ack) const {
        const std::vector<PortId>& live = ack.paths->live;
        return live[(ack.egress + ecmp_.hash_of(ack.frame) / 2) % live.size()];
    }

    std::size_t port_index(const Paths& paths, std::uint32_t lanes, std::uint32_t turn, std::uint32_t psn,
                           std::uint32_t hash) const {
        const auto ports = static_cast<std::uint32_t>(paths.live.size());
        const std::uint32_t each = lanes / ports;
        // A lane that moves is judged by the fixed lanes of every path, and hashing spines can leave a path
        // without one.
        if (each == 0 || (mode_ == Mode::source_port && turn >= each * ports)) {
            return (turn + hash % ports) % ports;
        }
        return turn < each * ports ? turn / each : (turn + psn / lanes) % ports;
    }

    static void rewrite_source_port(const Transit& transit, std::uint32_t lane) {
        wire::UdpHeader header = transit.frame.udp();
        header.source_port.set(shifted_port(header.source_port.get(), lane));
        if (transit.packet.is_elided()) {
            transit.frame.udp().source_port = header.source_port;
        } else {
            wire::patch_word(transit.frame, transit.frame.transport_offset,
                             wire::load<std::uint32_t>(&header));
        }
        // RoCEv2 needs none, and the ICRC leaves it out.
        transit.frame.udp().checksum = {};
    }

    Ecmp ecmp_;
    const std::vector<Port>& ports_;
    Counters& counters_;
    std::uint32_t lanes_;  ///< 0 if each route has its own.
    Mode mode_;
};

}  // namespace spindrift::switching::themis
