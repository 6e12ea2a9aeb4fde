#include "switch/balance/schemes/gemma/gemma.hpp"

#include "switch/forwarding/path_tagging.hpp"
#include "switch/forwarding/router.hpp"

namespace spindrift::switching {
namespace {

using wire::PathTag;

/// On a lossless fabric a tail is late, not lost, and giving up on it reorders the flow. In an incast it
/// waits behind several full buffers, which all drain through one port.
Duration default_hold_timeout(const Settings& settings) {
    Duration timeout = scaled_timer(settings, microseconds(200));
    const Bytes buffer{BufferPlan{settings}.size().count * 4};
    for (const PortSettings& port : settings.ports) {
        if (const auto rate = port.line_rate(); rate && settings.pfc.enabled) {
            timeout =
                std::max(timeout, rate->time_for(std::min(buffer.count, rate->bytes_in(seconds(60)).count)));
        }
    }
    return timeout;
}

[[gnu::always_inline]] inline bool is_reported(const Transit& transit) {
    return transit.frame.is_roce && transit.frame.bth().opcode != wire::Opcode::acknowledge &&
           !transit.is_last_hop;
}

}  // namespace

void Gemma::fit(Settings& settings, scheme::Scenario& scenario) {
    if (!scenario.has_planes()) {
        scenario.keep_to_leaves(
            "a core reaches a leaf through several switches, so no one of them could restore a flow's order; "
            "only the leaves will move flows");
    }
    if (scenario.facts().has_pfc && !settings.hold_timeout) {
        settings.hold_timeout = scenario.longest_queueing();
    }
}

Gemma::Gemma(const Settings& settings, const SchemeSetup& setup)
    : context_(setup.context),
      egress_(setup.egress),
      router_(*setup.router),
      ecmp_(setup),
      control_(setup),
      scores_(setup, settings),
      random_(derive_seed(setup.salt(), "phase") + setup.context.shard),
      hold_timeout_(settings.hold_timeout.value_or(default_hold_timeout(setup.settings))),
      quota_(settings.quota.value_or(std::max(
          settings.hold_queues / std::max(setup.settings.fabric.tors - 1, 1U) / setup.context.shard_count,
          std::min(settings.hold_queues, 1U)))),
      report_every_(setup.settings.fabric.fan_out > 1 && settings.rule == gemma::Rule::published
                        ? 0
                        : settings.report_every),
      has_uplinks_(std::ranges::any_of(setup.context.ports, &Port::is_uplink)),
      // A source remembers a flow for longer than its destination, so a new phase is never taken for an old
      // one.
      flows_(setup.settings.fabric.max_flows, hold_timeout_ * 4),
      quotas_(setup.settings.fabric.max_flows, hold_timeout_ * 4),
      holds_(setup, answer_kind, settings.hold_queues, hold_timeout_ * 3),
      probes_(setup),
      since_report_(setup.settings.ports.size()) {}

void Gemma::start(Time now, const Transit& transit, Flow& flow) {
    flow.rack = scores_.rack_of(rack_key(transit.frame.destination(), transit.route_length));
    flow.port =
        flows_.has_refused_lately(now) ? ecmp_.path_of(transit) : scores_.first_path(now, flow.rack, transit);
    flow.phase = static_cast<std::uint8_t>(random_.next());
}

bool Gemma::begin_move(Time now, std::size_t tier, const Transit& transit, Flow& flow) {
    // The queues belong to the port that leads down: to a host, or from the tier above to a ToR.
    const wire::IpAddress destination = transit.frame.destination();
    flow.destination = tier == 0 ? address_key(destination) : rack_key(destination, transit.route_length);
    Quota* quota = quotas_.find_or_add(now, flow.destination);
    if (quota == nullptr) {
        return false;
    }
    std::erase_if(quota->answers_due, [&](Time due) { return due <= now; });
    if (quota->answers_due.size() >= quota_) {
        return false;
    }
    flow.answer_due = quota->answers_due.emplace_back(now + hold_timeout_ * 2);
    ++flow.phase;
    ++context_.counters.reroutes;
    return true;
}

void Gemma::end_move(Flow& flow) {
    if (Quota* quota = quotas_.find(flow.destination)) {
        if (const auto own = std::ranges::find(quota->answers_due, flow.answer_due);
            own != quota->answers_due.end()) {
            quota->answers_due.erase(own);
        }
    }
    flow.answer_due = Time::never();
}

[[gnu::always_inline]] inline void Gemma::go_up(Time now, std::size_t tier, Transit& transit, Flow* flow) {
    if (flow == nullptr) {
        transit.egress = ecmp_.path_of(transit);
        return;
    }
    flow->last_seen = now;
    if (flow->answer_due <= now) [[unlikely]] {
        ++context_.counters.unanswered_moves;
        end_move(*flow);
    }
    if (!transit.paths->is_live(flow->port)) [[unlikely]] {
        // No tail can take a dead path, and what was on it is lost.
        flow->port = scores_.first_path(now, flow->rack, transit);
        ++context_.counters.reroutes;
    }
    transit.egress = flow->port;
    MoveMark::Role role = MoveMark::Role::follower;
    if (flow->answer_due == Time::never()) [[likely]] {
        const PortId better = scores_.better_path(now, flow->rack, transit, flow->port);
        if (better == no_port || !begin_move(now, tier, transit, *flow)) [[likely]] {
            return;
        }
        flow->port = better;
        role = MoveMark::Role::tail;
        probes_.follow(now, transit, static_cast<std::uint8_t>(tier), flow->phase);
    }
    Marks marks =
        transit.has_tag && tag_of(transit).kind == tag_kind ? tag_of(transit).read<Marks>() : Marks{};
    marks[tier] = {role, flow->phase};
    set_tag(transit, PathTag::make(tag_kind, marks));
}

void Gemma::probe_tails(Time now) {
    while (const gemma::TailProbes::Probe* probe = probes_.front()) {
        const Flow* flow = flows_.find(probe->flow);
        if (flow == nullptr || flow->phase != probe->phase || flow->answer_due == Time::never() ||
            flow->answer_due <= now) {
            probes_.drop_front();
        } else if (probe->due <= now) {
            Marks marks{};
            marks[probe->tier] = {MoveMark::Role::probe, probe->phase};
            probes_.send_front(now, PathTag::make(tag_kind, marks), flow->port);
        } else {
            return;
        }
    }
}

void Gemma::advance(Time now) {
    holds_.advance(now);
    probe_tails(now);
}

void Gemma::report(Time now, PortId ingress, const Transit& transit) {
    control_.send(now, transit.frame.source(), transit.frame.destination(),
                  {.kind = report_kind, .value = wire::Be32{scores_.measure(now, transit.egress)}}, ingress);
}

/// No queue changes while a burst's paths are chosen, so a train of packets to one rack needs its scores
/// once.
[[gnu::always_inline]] inline std::size_t Gemma::keep_calm_flows(Time now, std::span<Transit> transits,
                                                                 Flow* const* flows) {
    if (transits.empty() || flows[0] == nullptr || !goes_up(context_.ports, transits[0]) ||
        transits.size() < 2 * transits[0].paths->live.size()) {
        return 0;
    }
    const Paths* paths = transits[0].paths;
    const gemma::Scores::RackId rack = flows[0]->rack;
    const std::uint64_t calm = scores_.calm_ports(now, rack, *paths);
    std::size_t count = 0;
    for (; count < transits.size(); ++count) {
        Flow* flow = flows[count];
        if (flow == nullptr || transits[count].paths != paths || transits[count].is_last_hop ||
            flow->rack != rack || flow->answer_due != Time::never() || flow->port >= 64 ||
            (calm >> flow->port & 1) == 0) {
            break;
        }
        flow->last_seen = now;
        transits[count].egress = flow->port;
    }
    return count;
}

void Gemma::choose(Time now, PortId ingress, std::span<Transit> transits) {
    const Port& from = context_.ports[ingress];
    if (from.is_uplink) {
        ecmp_.choose(now, ingress, transits);
        return;
    }
    // With nothing between the look-ups, their cache misses overlap.
    std::array<Flow*, max_burst> known;
    std::size_t known_count = has_uplinks_ ? std::min(transits.size(), known.size()) : 0;
    for (std::size_t index = 0; index < known_count; ++index) {
        const wire::Frame& frame = transits[index].frame;
        known[index] = is_rc_request(frame) ? flows_.find(flow_key(frame)) : nullptr;
    }
    const std::size_t first =
        from.is_host ? keep_calm_flows(now, transits.first(known_count), known.data()) : 0;
    const std::size_t tier = from.is_host ? 0 : 1;
    const bool reports = !from.is_host && report_every_ != 0;
    std::uint32_t since_report = since_report_[ingress];
    for (std::size_t index = first; index < transits.size(); ++index) {
        Transit& transit = transits[index];
        if (has_uplinks_ && goes_up(context_.ports, transit)) {
            Flow* flow = index < known_count ? known[index] : nullptr;
            if (flow == nullptr) {
                flow = membership_.flow_of(now, transit.frame, flows_,
                                           [&](Flow& fresh) { start(now, transit, fresh); });
                known_count = 0;  // It may have moved the entries.
            }
            go_up(now, tier, transit, flow);
        } else {
            transit.egress = ecmp_.path_of(transit);
        }
        if (reports && is_reported(transit) && ++since_report >= report_every_) {
            since_report = 0;
            report(now, ingress, transit);
        }
    }
    since_report_[ingress] = since_report;
}

void Gemma::land(Time now, std::span<Transit> transits) {
    for (const Transit& transit : transits) {
        MoveMark mark;
        if (transit.has_tag && tag_of(transit).kind == tag_kind) [[unlikely]] {
            const auto marks = tag_of(transit).read<Marks>();
            // A detour can take a probe past the switch that it was for, but never to a host.
            const bool is_for_tor =
                context_.ports[transit.egress].is_host && marks[1].role != MoveMark::Role::probe;
            mark = marks[is_for_tor ? 0 : 1];
        }
        if (mark.role == MoveMark::Role::none) [[likely]] {
            egress_.land(transit.packet);
        } else if (mark.role == MoveMark::Role::probe) {
            holds_.take_probe(now, transit, mark.phase);
            egress_.discard(transit.packet);
        } else {
            holds_.take(now, transit, mark, now + hold_timeout_);
        }
    }
}

void Gemma::on_control(Time now, PortId ingress, const Control& control) {
    const ControlBody& body = control.body;
    if (body.kind == report_kind && context_.ports[ingress].is_uplink) {
        const FlowKey rack = rack_key(control.subject, router_.routes().length_to(control.subject));
        scores_.note_report(now, scores_.rack_of(rack), ingress, body.value.get());
    } else if (Flow* flow = body.kind == answer_kind ? flows_.find(body.flow.get()) : nullptr;
               flow != nullptr && flow->answer_due != Time::never() && flow->phase == body.serial) {
        end_move(*flow);
        probe_tails(now);
    }
}

}  // namespace spindrift::switching
