#include "switch/balance/schemes/letflow.hpp"

#include "switch/balance/timer_rules.hpp"

namespace spindrift::switching {

LetFlow::LetFlow(const Settings& settings, const SchemeSetup& setup)
    : ecmp_(setup),
      counters_(setup.context.counters),
      random_(setup.salt() + setup.context.shard),
      gap_(settings.flowlet_gap.value_or(scaled_timer(setup.settings, microseconds(100)))),
      flows_(setup.settings.fabric.max_flows, gap_ * 16) {}

void LetFlow::choose(Time now, PortId /*ingress*/, std::span<Transit> transits) {
    for (Transit& transit : transits) {
        const std::vector<PortId>& live = transit.paths->live;
        const auto draw = [&] { return live[random_.below(live.size())]; };
        const auto start = [&](Flow& flow) {
            flow.port = flows_.has_refused_lately(now) ? ecmp_.path_of(transit) : draw();
        };
        Flow* flow = live.size() > 1 ? membership_.flow_of(now, transit.frame, flows_, start) : nullptr;
        if (flow == nullptr) {
            transit.egress = ecmp_.path_of(transit);
            continue;
        }
        if (now - flow->last_seen > gap_ || !transit.paths->is_live(flow->port)) {
            const PortId port = draw();
            counters_.reroutes += port != flow->port ? 1 : 0;
            flow->port = port;
        }
        flow->last_seen = now;
        transit.egress = flow->port;
    }
}

void describe(config::Section& section, LetFlow::Settings& settings) {
    section.key("flowlet_gap", settings.flowlet_gap, "The silence after which a flow may take another path.",
                timer_rules("100us, scaled to the fabric"));
}

}  // namespace spindrift::switching
