#include "switch/pipeline/stage_notes.hpp"

namespace spindrift::switching {

std::string StageNotes::name_of(PortId port) const {
    return port == gateway_port ? "the gateway's subnet" : std::string{trace_.name_of(port)};
}

void StageNotes::add(Stage stage, const Transit& transit) {
    if (stage == Stage::classified) {
        trace_.note(id_, "classify", "priority " + std::to_string(transit.priority) + ", for the router");
    } else if (stage == Stage::routed) {
        const wire::IpPrefix prefix{transit.frame.destination(), transit.route_length};
        std::string ports;
        for (const PortId port : transit.paths->live) {
            ports += (ports.empty() ? "" : ", ") + name_of(port);
        }
        trace_.note(id_, "route",
                    to_string(prefix.network()) + '/' + std::to_string(prefix.length) + " by " + ports);
    } else {
        is_routed_ = true;
        if (transit.egress != gateway_port) {
            trace_.note(id_, "path",
                        name_of(transit.egress) + ", where " +
                            std::to_string(egress_.queued_bytes(transit.egress)) + " B wait");
        }
    }
}

void StageNotes::conclude() const {
    const Counters& after = context_.counters;
    const auto rose = [&](std::uint64_t Counters::* counter) { return after.*counter > counters_.*counter; };
    const bool is_consumed =
        !is_routed_ &&
        (rose(&Counters::link_control_frames) || rose(&Counters::flooded) || rose(&Counters::local_packets) ||
         rose(&Counters::multicast_copies) || rose(&Counters::multicast_feedback_merged));
    trace_.conclude(id_, gains(counters_, after), gains(drops_, context_.drops), is_consumed);
}

}  // namespace spindrift::switching
