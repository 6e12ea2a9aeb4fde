#include "switch/balance/schemes/themis/settings.hpp"

#include <bit>

#include "common/config/section.hpp"

namespace spindrift::switching::themis {

void describe(config::Section& section, Settings& settings) {
    section.key(
        "paths", settings.paths,
        "The path count N: packets whose PSNs are equal modulo N share a path. It must be the same on both "
        "ToRs. A spine without it keeps each flow on one port.",
        {.min = 1,
         .max = Settings::max_paths,
         .unset = "the ports of the route to the other ToR; in a scenario, the topology's paths"});
    section.key(
        "mode", settings.mode,
        "\"source-port\" also gives each path its own UDP source port, for spines that only know ECMP.");
    section.key("filter_naks", settings.filter_naks,
                "Turn it off to see what spraying by PSN does alone. Every NAK then passes.");
    section.key("spread_acks", settings.spread_acks,
                "Whether a QP's ACKs take all paths in turn. That is Spindrift's own addition.");
    section.key("max_qps", settings.max_qps,
                "The most QPs that one lcore filters for. The NAKs of others pass.",
                {.min = 0, .max = 1U << 22});
    section.key("window", settings.window,
                "How many PSNs back the filter knows which packets it has seen. A power of two, a bit each.",
                {.min = 128, .max = 1U << 20});
    section.key("ageing", settings.ageing, "How long the filter remembers a silent QP.",
                {.min = microseconds(1), .max = seconds(1'000'000)});
    section.key(
        "tail_timeout", settings.tail_timeout,
        "How long a receiver may wait for one packet before the switch asks for it. It must exceed the "
        "paths' difference in delay. \"0s\" turns it off.",
        {.min = Duration{},
         .max = seconds(60),
         .unset = "8ms; in a scenario, an eighth of `rnic.ack_timeout`"});
    if (std::uint64_t{settings.max_qps} * settings.window / 8 > std::uint64_t{8} << 30) {
        section.error("window", "expected `max_qps` times `window` to come to at most 8 GiB of bits");
    }
    if (!std::has_single_bit(settings.window)) {
        section.error("window", "expected a power of two");
    }
}

}  // namespace spindrift::switching::themis
