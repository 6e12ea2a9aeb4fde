#include "switch/balance/schemes/gemma/scores.hpp"

namespace spindrift::switching::gemma {
namespace {

constexpr Score packet = 1024;
constexpr std::size_t max_racks = 4096;

}  // namespace

Scores::Scores(const SchemeSetup& setup, const Settings& settings)
    : egress_(setup.egress),
      random_(setup.salt() + setup.context.shard),
      rule_(settings.rule),
      threshold_(settings.threshold.value_or(settings.rule == Rule::published ? 100 : 16) * packet),
      local_weight_(setup.settings.fabric.fan_out > 1 ? 4 : 3),
      lifetime_(settings.score_lifetime.value_or(scaled_timer(setup.settings, microseconds(100)))),
      ordinals_(setup.context.ports.size()) {
    for (std::size_t port = 0; port < ordinals_.size(); ++port) {
        ordinals_[port] =
            static_cast<std::uint16_t>(setup.context.ports[port].is_uplink ? uplink_count_++ : 0);
        const Duration time = egress_.time_for(static_cast<PortId>(port), packet);
        bytes_per_tick_ = std::max(bytes_per_tick_, double{packet} / static_cast<double>(time.ticks));
    }
    reports_.resize(uplink_count_);
    egress_.share_queue_depths();
}

Scores::RackId Scores::rack_of(FlowKey rack) {
    if (const auto found = racks_.find(rack); found != racks_.end()) {
        return found->second;
    }
    if (racks_.size() == max_racks) {
        return 0;
    }
    reports_.resize(reports_.size() + uplink_count_);
    return racks_.emplace(rack, static_cast<RackId>(racks_.size() + 1)).first->second;
}

std::uint32_t Scores::measure(Time now, PortId port) const {
    const std::uint64_t value = rule_ == Rule::published ? egress_.queued_bytes(port) / packet
                                                         : egress_.wait_at(now, port, 0).nanoseconds();
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(value, UINT32_MAX));
}

void Scores::note_report(Time now, RackId rack, PortId uplink, std::uint32_t value) {
    if (rack != 0) {
        reports_[rack * uplink_count_ + ordinals_[uplink]] = {
            now, rule_ == Rule::published ? value * packet : bytes_in(nanoseconds(value))};
    }
}

/// The search starts anywhere, so that equal paths share the load. `no_port` if all are paused.
std::pair<PortId, Score> Scores::find_best(Time now, RackId rack, const Transit& transit) {
    const std::vector<PortId>& ports = transit.paths->live;
    std::pair<PortId, Score> best{no_port, UINT64_MAX};
    std::size_t index = random_.below(ports.size());
    for (std::size_t left = ports.size(); left > 0; --left) {
        const PortId port = ports[index];
        if (const Score score = score_of(now, rack, port);
            score < best.second && (egress_.paused_by_peer(now, port) >> transit.priority & 1) == 0) {
            best = {port, score};
        }
        index = index + 1 < ports.size() ? index + 1 : 0;
    }
    return best;
}

PortId Scores::find_better(Time now, RackId rack, const Transit& transit, Score current) {
    const auto [port, score] = find_best(now, rack, transit);
    if (port == no_port) {
        return no_port;
    }
    const bool is_better = score + threshold_ < current || (rule_ == Rule::published && score < threshold_);
    return is_better ? port : no_port;
}

PortId Scores::first_path(Time now, RackId rack, const Transit& transit) {
    const PortId best = rule_ == Rule::least_wait ? find_best(now, rack, transit).first : no_port;
    return best != no_port ? best : transit.paths->live[random_.below(transit.paths->live.size())];
}

}  // namespace spindrift::switching::gemma
