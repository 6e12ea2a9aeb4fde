#include "switch/balance/schemes/conga.hpp"

#include <utility>

#include "switch/balance/timer_rules.hpp"
#include "switch/forwarding/path_tagging.hpp"
#include "switch/forwarding/router.hpp"

namespace spindrift::switching {
namespace {

using wire::PathTag;

constexpr double decay = 0.2;
/// After so many periods, less than a thousandth is left.
constexpr std::int64_t periods_to_zero = 32;
constexpr int levels = 8;
constexpr std::uint32_t max_racks = 4096;

}  // namespace

Conga::Conga(const Settings& settings, const SchemeSetup& setup)
    : context_(setup.context),
      egress_(setup.egress),
      router_(*setup.router),
      ecmp_(setup),
      routes_(setup),
      random_(setup.salt() + setup.context.shard),
      gap_(settings.flowlet_gap.value_or(scaled_timer(setup.settings, microseconds(100)))),
      decay_period_(settings.decay_period.value_or(scaled_timer(setup.settings, microseconds(50)))),
      ageing_(settings.ageing.value_or(scaled_timer(setup.settings, microseconds(500)))),
      flows_(setup.settings.fabric.max_flows, gap_ * 16),
      racks_(max_racks, ageing_ * 16),
      loads_(setup.settings.ports.size()) {}

std::uint8_t Conga::load_of(Time now, PortId port, std::uint32_t more_bytes) {
    Load& load = loads_[port];
    const std::int64_t period = (now - Time{}) / decay_period_;
    load.bytes = period - load.period >= periods_to_zero ? 0 : load.bytes;
    for (; load.period < period && load.bytes > 0; ++load.period) {
        load.bytes *= 1 - decay;
    }
    load.period = period;
    load.bytes += more_bytes * ingress_lanes_;
    const double busy = egress_.time_for(port, static_cast<std::uint64_t>(load.bytes)).seconds();
    return static_cast<std::uint8_t>(std::min(busy * decay / decay_period_.seconds() * levels, levels - 1.0));
}

/// The path that a flow is on wins a tie. Other ties are drawn.
PathId Conga::best_path(Time now, const Paths& paths, const Rack* rack, PathId current) {
    PathId best = no_path;
    int least = INT32_MAX;
    std::uint64_t ties = 0;
    for (const PortId uplink : paths.live) {
        const std::uint8_t local = load_of(now, uplink, 0);
        for (std::uint32_t turn = 0; turn < routes_.fan_out(); ++turn) {
            const PathId path = routes_.id_of(uplink, turn);
            const bool has_remote =
                rack != nullptr && path < rack->to.size() && is_fresh(now, rack->to[path]);
            const int cost =
                2 * std::max<int>(local, has_remote ? rack->to[path].value : 0) + (path == current ? 0 : 1);
            ties = cost < least ? 0 : ties;
            if (cost <= least && random_.below(++ties) == 0) {
                best = path;
                least = cost;
            }
        }
    }
    return best;
}

void Conga::add_feedback(Time now, Rack& rack, Tag& tag) const {
    if (rack.heard_paths.empty()) {
        return;
    }
    rack.turn = (rack.turn + 1) % rack.heard_paths.size();
    if (const PathId path = rack.heard_paths[rack.turn]; is_fresh(now, rack.from[path])) {
        tag.feedback_path.set(path);
        tag.feedback = rack.from[path].value;
    }
}

void Conga::at_source(Time now, Transit& transit) {
    const Paths& paths = *transit.paths;
    Rack* rack = racks_.find(rack_key(transit.frame.destination(), transit.route_length));
    Flow* flow = membership_.flow_of(now, transit.frame, flows_, [&](Flow& fresh) {
        fresh.path = flows_.has_refused_lately(now) ? routes_.id_of(ecmp_.path_of(transit), 0)
                                                    : best_path(now, paths, rack, no_path);
    });
    Tag tag;
    if (flow != nullptr) {
        if (now - flow->last_seen > gap_ || !paths.is_live(routes_.uplink_of(flow->path))) {
            const PathId path = best_path(now, paths, rack, flow->path);
            context_.counters.reroutes += path != flow->path ? 1 : 0;
            flow->path = path;
        }
        flow->last_seen = now;
        tag.path.set(flow->path);
    }
    transit.egress = flow != nullptr ? routes_.uplink_of(flow->path) : ecmp_.path_of(transit);
    tag.congestion = load_of(now, transit.egress, wire::link_bytes(transit.packet.length()));
    if (rack != nullptr) {
        add_feedback(now, *rack, tag);
    }
    if (flow != nullptr || tag.feedback_path.get() != no_path) {
        set_tag(transit, PathTag::make(tag_kind, tag));
    }
}

void Conga::in_fabric(Time now, Transit& transit) {
    transit.egress = ecmp_.path_of(transit);
    if (transit.is_last_hop || context_.ports[transit.egress].is_host) {
        return;
    }
    const bool is_ours = transit.has_tag && tag_of(transit).kind == tag_kind;
    Tag tag = is_ours ? tag_of(transit).read<Tag>() : Tag{};
    if (tag.path.get() != no_path && goes_up(context_.ports, transit)) {
        transit.egress = SourceRoutes::follow(tag.path.get(), transit);
    }
    tag.congestion =
        std::max(tag.congestion, load_of(now, transit.egress, wire::link_bytes(transit.packet.length())));
    if (is_ours) {
        set_tag(transit, PathTag::make(tag_kind, tag));
    }
}

void Conga::choose(Time now, PortId ingress, std::span<Transit> transits) {
    ingress_lanes_ = context_.ports[ingress].lane_count;
    for (Transit& transit : transits) {
        if (context_.ports[ingress].is_host && transit.frame.is_roce && goes_up(context_.ports, transit)) {
            at_source(now, transit);
        } else {
            in_fabric(now, transit);
        }
    }
}

void Conga::land(Time now, std::span<Transit> transits) {
    const auto note = [&](std::vector<Metric>& metrics, PathId path, std::uint8_t value) {
        metrics.resize(std::max<std::size_t>(metrics.size(), path + 1U));
        return std::exchange(metrics[path], {now, value, true}).is_known;
    };
    for (const Transit& transit : transits) {
        const bool is_ours =
            transit.has_tag && context_.ports[transit.egress].is_host && tag_of(transit).kind == tag_kind;
        const wire::IpAddress source = transit.frame.source();
        if (Rack* rack = is_ours
                             ? racks_.find_or_add(now, rack_key(source, router_.routes().length_to(source)))
                             : nullptr) {
            const auto tag = tag_of(transit).read<Tag>();
            if (tag.path.get() != no_path && !note(rack->from, tag.path.get(), tag.congestion)) {
                rack->heard_paths.push_back(tag.path.get());
            }
            if (tag.feedback_path.get() < routes_.count()) {
                note(rack->to, tag.feedback_path.get(), tag.feedback);
            }
        }
        egress_.land(transit.packet);
    }
}

void describe(config::Section& section, Conga::Settings& settings) {
    section.key("flowlet_gap", settings.flowlet_gap, "The silence after which a flow may take another path.",
                timer_rules("100us, scaled to the fabric"));
    section.key("decay_period", settings.decay_period,
                "How often a port's estimate of its load decays by a fifth.",
                timer_rules("50us, scaled to the fabric"));
    section.key("ageing", settings.ageing, "How long a path's congestion is believed without news.",
                timer_rules("500us, scaled to the fabric"));
}

}  // namespace spindrift::switching
