#include "switch/balance/schemes/gemma/settings.hpp"

#include "switch/balance/timer_rules.hpp"

namespace spindrift::switching::gemma {

void describe(config::Section& section, Settings& settings) {
    section.key(
        "rule", settings.rule,
        "\"published\" starts a flow on any path, and weighs the local queue three times. \"least-wait\" "
        "starts it on the best, and scores a path by how long a packet would wait on it.");
    section.key("threshold", settings.threshold,
                "The score above which a flow looks for a better path, in packets of 1 KiB; under "
                "\"least-wait\", of the fastest port.",
                {.min = 1, .max = 1'000'000, .unset = "100; under \"least-wait\", 16"});
    section.key("report_every", settings.report_every,
                "A spine reports a queue to a ToR after so many of that ToR's data packets.",
                {.min = 1, .max = 65535});
    section.key("score_lifetime", settings.score_lifetime, "How long a report is believed.",
                timer_rules("100us, scaled to the fabric"));
    section.key(
        "hold_timeout", settings.hold_timeout,
        "How long packets wait for the tail. A source waits twice as long for its answer.",
        timer_rules(
            "200us, scaled to the fabric. With PFC, at least the time that the slowest port needs for "
            "four buffers; in a scenario for sixteen, but at most 3/4 of `rnic.ack_timeout`"));
    section.key("hold_queues", settings.hold_queues,
                "The queues for holding packets, at each port that leads down.", {.min = 0, .max = 4096});
    section.key(
        "quota", settings.quota, "The moves towards one host that an lcore may have unanswered.",
        {.min = 0, .max = 4096, .unset = "`hold_queues` over the other ToRs and the lcores, and at least 1"});
}

}  // namespace spindrift::switching::gemma
