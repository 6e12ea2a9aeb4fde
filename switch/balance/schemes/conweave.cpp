#include "switch/balance/schemes/conweave.hpp"

#include "switch/balance/timer_rules.hpp"
#include "switch/forwarding/path_tagging.hpp"
#include "switch/forwarding/router.hpp"

namespace spindrift::switching {
namespace {

using wire::PathTag;

constexpr std::uint32_t max_racks = 4096;
/// A move whose answer has not come after so many hold timeouts has lost it.
constexpr int timeouts_for_an_answer = 8;

}  // namespace

ConWeave::ConWeave(const Settings& settings, const SchemeSetup& setup)
    : context_(setup.context),
      egress_(setup.egress),
      router_(*setup.router),
      ecmp_(setup),
      routes_(setup),
      control_(setup),
      random_(setup.salt() + setup.context.shard),
      reply_timeout_(setup.settings.fabric.round_trip_or_default() +
                     settings.reply_margin.value_or(scaled_timer(setup.settings, microseconds(4)))),
      path_busy_(settings.path_busy.value_or(scaled_timer(setup.settings, microseconds(16)))),
      tail_margin_(settings.tail_margin.value_or(scaled_timer(setup.settings, microseconds(16)))),
      hold_timeout_(settings.hold_timeout.value_or(scaled_timer(setup.settings, microseconds(200)))),
      idle_timeout_(settings.idle_timeout.value_or(scaled_timer(setup.settings, microseconds(300)))),
      flows_(setup.settings.fabric.max_flows, std::max(idle_timeout_, hold_timeout_) * 4),
      racks_(max_racks, path_busy_ * 1024),
      arrivals_(setup.settings.fabric.max_flows, idle_timeout_),
      holds_(setup, clear_kind, settings.hold_queues, std::max(idle_timeout_, hold_timeout_) * 3) {}

std::optional<PathId> ConWeave::draw_good_path(Time now, const Transit& transit) {
    const Rack* rack = racks_.find(rack_key(transit.frame.destination(), transit.route_length));
    for (int tries = 0; tries < 2; ++tries) {
        if (const PathId path = routes_.draw(*transit.paths, random_);
            rack == nullptr || rack->busy_until[path] <= now) {
            return path;
        }
    }
    return std::nullopt;
}

void ConWeave::change_path(Flow& flow, std::optional<PathId> path) {
    context_.counters.reroutes += path && *path != flow.path ? 1 : 0;
    flow.path = path.value_or(flow.path);
}

void ConWeave::at_source(Time now, Transit& transit) {
    const Paths& paths = *transit.paths;
    Flow* flow = membership_.flow_of(now, transit.frame, flows_, [&](Flow& fresh) {
        const std::optional<PathId> good = draw_good_path(now, transit);
        fresh.path = good ? *good : routes_.draw(paths, random_);
        fresh.path = flows_.has_refused_lately(now) ? routes_.id_of(ecmp_.path_of(transit), 0) : fresh.path;
        fresh.phase = static_cast<std::uint8_t>(random_.next());
    });
    if (flow == nullptr) {
        transit.egress = ecmp_.path_of(transit);
        return;
    }
    if (!paths.is_live(routes_.uplink_of(flow->path))) {
        change_path(*flow, routes_.draw(paths, random_));
    } else if (now - flow->last_seen > idle_timeout_) {
        change_path(*flow, draw_good_path(now, transit));
        flow->stage = Stage::between_epochs;
    } else if (flow->stage == Stage::moving && now - flow->since > hold_timeout_ * timeouts_for_an_answer) {
        ++context_.counters.unanswered_moves;
        flow->stage = Stage::between_epochs;
    }
    flow->last_seen = now;
    transit.egress = routes_.uplink_of(flow->path);
    Tag tag{.epoch = flow->epoch, .path = wire::Be16{flow->path}, .sent = wire::Be16{stamp(now)}};
    if (flow->stage == Stage::between_epochs) {
        flow->epoch = static_cast<std::uint8_t>((flow->epoch + 1) % probe_flag);
        tag.epoch = flow->epoch | probe_flag;
        flow->stage = Stage::probing;
        flow->since = now;
    } else if (flow->stage == Stage::moving) {
        tag.mark = {MoveMark::Role::follower, flow->phase};
        tag.tail_sent.set(stamp(flow->since));
    } else if (now - flow->since > reply_timeout_) {
        tag.mark = {MoveMark::Role::tail, ++flow->phase};
        flow->stage = Stage::moving;
        flow->since = now;
        change_path(*flow, draw_good_path(now, transit));
    }
    set_tag(transit, PathTag::make(tag_kind, tag));
}

void ConWeave::choose(Time now, PortId ingress, std::span<Transit> transits) {
    for (Transit& transit : transits) {
        const bool is_upward = goes_up(context_.ports, transit);
        if (is_upward && context_.ports[ingress].is_host) {
            at_source(now, transit);
        } else if (is_upward && transit.has_tag && tag_of(transit).kind == tag_kind) {
            transit.egress = SourceRoutes::follow(tag_of(transit).read<Tag>().path.get(), transit);
        } else {
            transit.egress = ecmp_.path_of(transit);
        }
    }
}

/// The tail is expected to take as long as the latest packet of its path.
Time ConWeave::tail_deadline(Time now, const Arrival& arrival) const {
    if (!arrival.sent || !arrival.tail_sent) {
        return now + hold_timeout_;
    }
    const auto later = static_cast<std::int16_t>(*arrival.tail_sent - *arrival.sent);
    return std::max(arrival.arrived + stamp_unit * std::max<int>(later, 0), now) + tail_margin_;
}

void ConWeave::at_destination(Time now, const Transit& transit, const Tag& tag) {
    const FlowKey key = flow_key(transit.frame);
    const auto epoch = static_cast<std::uint8_t>(tag.epoch % probe_flag);
    const auto tell_source = [&](ControlBody::Kind kind) {
        control_.send(now, transit.frame.source(), transit.frame.destination(),
                      {kind, ControlBody::Scope::tor, epoch, 0, wire::Be32{tag.path.get()}, wire::Be64{key}});
    };
    if (transit.frame.ecn() == wire::Ecn::ce) {
        tell_source(notify_kind);
    }
    if (tag.epoch != epoch) {
        tell_source(reply_kind);
    }
    Arrival without_entry;
    Arrival* found = arrivals_.find_or_add(now, key);
    Arrival& arrival = found != nullptr ? *found : without_entry;
    if (arrival.epoch != epoch) {
        arrival = {.last_seen = now, .epoch = epoch};
    }
    if (tag.mark.role == MoveMark::Role::follower) {
        arrival.tail_sent = tag.tail_sent.get();
    } else {
        arrival.sent = tag.sent.get();
        arrival.arrived = now;
    }
    if (tag.mark.role != MoveMark::Role::none) {
        holds_.take(now, transit, tag.mark, tail_deadline(now, arrival));
        return;
    }
    if (arrival.tail_sent) {
        holds_.set_deadline(key, tail_deadline(now, arrival));
    }
    egress_.land(transit.packet);
}

void ConWeave::land(Time now, std::span<Transit> transits) {
    for (const Transit& transit : transits) {
        if (transit.has_tag && context_.ports[transit.egress].is_host && tag_of(transit).kind == tag_kind) {
            at_destination(now, transit, tag_of(transit).read<Tag>());
        } else {
            egress_.land(transit.packet);
        }
    }
}

void ConWeave::on_control(Time now, PortId /*ingress*/, const Control& control) {
    const ControlBody& body = control.body;
    if (body.kind == notify_kind && body.value.get() < routes_.count()) {
        if (Rack* rack = racks_.find_or_add(
                now, rack_key(control.subject, router_.routes().length_to(control.subject)))) {
            rack->busy_until.resize(routes_.count());
            rack->busy_until[body.value.get()] = now + path_busy_;
        }
    } else if (Flow* flow = flows_.find(body.flow.get())) {
        const bool is_reply =
            body.kind == reply_kind && flow->stage == Stage::probing && body.serial == flow->epoch;
        const bool is_clear =
            body.kind == clear_kind && flow->stage == Stage::moving && body.serial == flow->phase;
        flow->stage = is_reply || is_clear ? Stage::between_epochs : flow->stage;
    }
}

void describe(config::Section& section, ConWeave::Settings& settings) {
    section.key(
        "reply_margin", settings.reply_margin,
        "How much later than `switch.fabric.round_trip` a probe's reply may be before the flow moves.",
        timer_rules("4us, scaled to the fabric"));
    section.key("path_busy", settings.path_busy,
                "How long a path is avoided after a packet on it was marked.",
                timer_rules("16us, scaled to the fabric"));
    section.key("tail_margin", settings.tail_margin,
                "How long packets are held beyond the tail's estimated arrival.",
                timer_rules("16us, scaled to the fabric"));
    section.key("hold_timeout", settings.hold_timeout, "How long they are held without an estimate.",
                timer_rules("200us, scaled to the fabric"));
    section.key("idle_timeout", settings.idle_timeout, "The silence after which a flow starts afresh.",
                timer_rules("300us, scaled to the fabric"));
    section.key("hold_queues", settings.hold_queues, "The queues for holding packets, at each host port.",
                {.min = 0, .max = 4096});
}

}  // namespace spindrift::switching
