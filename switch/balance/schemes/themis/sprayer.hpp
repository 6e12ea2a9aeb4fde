// Themis on the way up: a packet's PSN modulo the path count, its lane, decides its path.
#pragma once

#include "common/wire/icrc_patch.hpp"
#include "switch/balance/ecmp.hpp"
#include "switch/balance/schemes/themis/counters.hpp"
#include "switch/balance/schemes/themis/lane.hpp"
#include "switch/balance/schemes/themis/settings.hpp"
#include "switch/balance/spraying.hpp"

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
    Sprayer(const SchemeSetup& setup, const Settings& settings, Counters& counters)
        : ecmp_(setup),
          ports_(setup.context.ports),
          counters_(counters),
          lanes_(settings.paths.value_or(0)),
          mode_(settings.mode) {}

    void at_source(std::span<Transit> transits) const {
        for (auto next = transits.begin(); next != transits.end();) {
            if (is_sprayed(*next) && !ports_[next->paths->live.front()].is_host) {
                next += static_cast<std::ptrdiff_t>(spray_run({next, transits.end()}));
            } else {
                next->egress = next->egress == no_port ? ecmp_.path_of(*next) : path_of_ack(*next);
                ++next;
            }
        }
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
    static bool is_sprayed(const Transit& transit) {
        return is_rc_request(transit.frame) && !transit.is_last_hop;
    }

    /// Takes the requests at the front that have the same paths, and says how many.
    std::size_t spray_run(std::span<Transit> transits) const {
        const Paths& paths = *transits.front().paths;
        const std::span live{paths.live};
        const std::uint32_t lanes = lanes_ != 0 ? lanes_ : static_cast<std::uint32_t>(paths.all.size());
        const Ecmp ecmp = ecmp_;
        std::size_t count = 0;
        for (; count < transits.size() && transits[count].paths == &paths && is_sprayed(transits[count]);
             ++count) {
            Transit& transit = transits[count];
            const wire::Psn psn = transit.frame.bth().psn();
            const std::uint32_t hash = ecmp.hash_of(transit.frame);
            std::uint32_t turn =
                lane_number(psn, lanes) + static_cast<std::uint32_t>(scale_hash(hash, lanes));
            turn -= turn >= lanes ? lanes : 0;
            transit.egress =
                live[live.size() == lanes ? turn : port_index(paths, lanes, turn, psn.value(), hash)];
        }
        for (const Transit& transit : transits.first(mode_ == Mode::source_port ? count : 0)) {
            if (const std::uint32_t lane = lane_number(transit.frame.bth().psn(), lanes); lane != 0) {
                rewrite_source_port(transit, lane);
            }
        }
        counters_.sprayed_packets += count;
        return count;
    }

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
