#include "rnic_emu/congestion/pacer.hpp"

namespace spindrift::rnic::congestion {

Pacer::Pacer(const Settings& settings, Rate line_rate, Duration slack)
    : scheme_(Schemes::make(settings.congestion_control, settings.schemes, line_rate)),
      cnp_interval_(std::visit([](const auto& scheme) { return scheme.cnp_interval(); }, scheme_)),
      slack_(slack) {}

void Pacer::resize(std::size_t count) {
    flows_.resize(std::max(count, flows_.size()));
    timers_.resize(count);
}

void Pacer::on_cnp(Time now, QueuePair& qp) {
    Flow& flow = flows_[qp.slot()];
    std::visit(
        [&]<typename Scheme>(const Scheme& scheme) {
            if (!qp.is_paced) {
                flow = {typename Scheme::State{}, now};
            }
            scheme.on_cnp(std::get<typename Scheme::State>(flow.state), now);
        },
        scheme_);
    qp.is_paced = true;
}

bool Pacer::admits(Time now, QueuePair& qp) {
    Flow& flow = flows_[qp.slot()];
    const std::optional<Limit> limit = std::visit(
        [&]<typename Scheme>(const Scheme& scheme) {
            return scheme.limit(std::get<typename Scheme::State>(flow.state), now);
        },
        scheme_);
    if (!limit) {
        qp.is_paced = false;
        return true;
    }
    const double ticks = flow.owed_bytes * 8.0 * Duration::ticks_per_second / limit->bits_per_second;
    const Time due = flow.last_start + Duration{static_cast<std::int64_t>(ticks)};
    if (due > now) {
        qp.waits_for_pacer = true;
        timers_.set(qp.slot(), std::min(due, limit->until));
        return false;
    }
    flow.last_start = due + std::max(now - due - slack_, Duration{});
    flow.owed_bytes = 0;
    return true;
}

}  // namespace spindrift::rnic::congestion
