#include "rnic_emu/congestion/regulator.hpp"

#include <utility>

namespace spindrift::rnic::congestion {
namespace {

using Pacing = QueuePair::Pacing;

/// Whatever a scheme says, time must move on and a QP must go on.
constexpr double least_bits_per_second = 1000;
constexpr Duration least_wait{1};

Setup setup_for(const Settings& settings, Rate line_rate) {
    return {line_rate, settings.round_trip.value_or(Settings::software_round_trip), settings.path_mtu};
}

}  // namespace

Regulator::Regulator(const Settings& settings, std::span<const TrafficClass> classes, Rate line_rate,
                     Duration slack)
    : slack_(slack), line_rate_(line_rate) {
    const Setup setup = setup_for(settings, line_rate);
    use_of_dscp_.fill(find_or_add(settings.congestion_control, settings, setup));
    for (const TrafficClass& each : classes) {
        use_of_dscp_[each.dscp] =
            find_or_add(each.congestion_control.value_or(settings.congestion_control), settings, setup);
    }
}

std::uint8_t Regulator::find_or_add(std::string_view name, const Settings& settings, const Setup& setup) {
    const Kind& kind = kinds()[name];
    const auto index =
        static_cast<std::uint8_t>(std::ranges::find(in_use_, &kind, &Use::kind) - in_use_.begin());
    if (index == in_use_.size()) {
        Use& use = in_use_.emplace_back(Use{&kind, kind.make(settings.schemes, setup)});
        use.cnp_interval = use.control->cnp_interval();
    }
    return index;
}

void Regulator::set_line_rate(const Settings& settings, Rate line_rate) {
    if (std::exchange(line_rate_, line_rate) == line_rate) {
        return;
    }
    earlier_counts_ = scheme_counts();
    for (Use& use : in_use_) {
        use.control = use.kind->make(settings.schemes, setup_for(settings, line_rate));
        use.cnp_interval = use.control->cnp_interval();
        for (std::uint32_t slot = 0; slot < flows_.size(); ++slot) {
            use.control->start(slot);
        }
    }
}

void Regulator::attach(Time now, QueuePair& qp, std::uint8_t traffic_class) {
    qp.attributes.congestion_control = use_of_dscp_[traffic_class >> 2];
    qp.attributes.watches_acks = use_of(qp).kind->watches_acks;
    flows_.resize(std::max<std::size_t>(flows_.size(), qp.slot() + 1));
    timers_.resize(qp.slot() + 1);
    use_of(qp).control->start(qp.slot());
    flows_[qp.slot()] = {now, 0, UINT64_MAX,
                         qp.attributes.watches_acks ? std::make_unique<Flight>() : nullptr};
    // A scheme without ACKs may start below the line rate too.
    if (qp.attributes.watches_acks || use_of(qp).control->rate(qp.slot(), now)) {
        qp.pacing = Pacing::paced;
    }
}

void Regulator::forget(const QueuePair& qp) {
    if (qp.slot() < flows_.size()) {
        timers_.cancel(qp.slot());
        flows_[qp.slot()] = {};
    }
}

void Regulator::follow(Time now, QueuePair& qp) {
    Flow& flow = flows_[qp.slot()];
    if (qp.pacing == Pacing::free) {
        qp.pacing = Pacing::paced;
        flow.last_start = now;
        flow.owed_bytes = 0;
    }
    if (flow.flight) {
        // With nothing in flight no ACK would come, so any window lets one packet out.
        const auto bytes = static_cast<double>(flow.flight->bytes(qp.requester));
        const std::optional<double> window = use_of(qp).control->window(qp.slot());
        qp.requester.is_window_full = window && bytes > 0 && bytes >= *window;
        // The rate may have risen, and the scheme need not say when.
        if (qp.pacing == Pacing::waiting) {
            timers_.set(qp.slot(), now);
        }
    }
}

void Regulator::on_cnp(Time now, QueuePair& qp) {
    if (use_of(qp).control->on_cnp(qp.slot(), now)) {
        follow(now, qp);
    } else if (Flight* flight = flows_[qp.slot()].flight.get()) {
        flight->mark();  // A peer that does not echo marks can still be heard.
    }
}

void Regulator::on_lost(Time now, QueuePair& qp, Lost::Cause cause) {
    const Sequence hole = qp.requester.acknowledged;
    if (cause == Lost::Cause::nak && qp.attributes.resends == Resends::reported &&
        std::exchange(flows_[qp.slot()].last_hole, hole) == hole) {
        return;
    }
    use_of(qp).control->on_lost(qp.slot(),
                                {now, cause, cause == Lost::Cause::nak && qp.attributes.slows_down_on_nak});
    follow(now, qp);
}

void Regulator::on_response(Time now, QueuePair& qp, bool is_marked) {
    assert(qp.attributes.watches_acks);
    Flight& flight = *flows_[qp.slot()].flight;
    if (is_marked) {
        flight.mark();
    }
    if (const std::optional<Acked> acked = flight.take_acked(now, qp.requester)) {
        use_of(qp).control->on_acked(qp.slot(), *acked);
    }
    follow(now, qp);
}

bool Regulator::admits(Time now, QueuePair& qp) {
    assert(qp.is_paced());
    Flow& flow = flows_[qp.slot()];
    const std::optional<Pace> pace = use_of(qp).control->rate(qp.slot(), now);
    Time due = now;
    if (pace) {
        const double rate = std::max(least_bits_per_second, pace->bits_per_second);
        due = flow.last_start +
              Duration{static_cast<std::int64_t>(flow.owed_bytes * 8.0 * Duration::ticks_per_second / rate)};
    } else if (!flow.flight && qp.pacing == Pacing::paced) {
        qp.pacing = Pacing::free;
    }
    if (due > now) {
        qp.pacing = Pacing::waiting;
        timers_.set(qp.slot(), std::clamp(pace->until, now + least_wait, due));
        return false;
    }
    flow.last_start = due + std::max(now - due - slack_, Duration{});
    flow.owed_bytes = 0;
    return true;
}

void Regulator::on_sent(Time now, QueuePair& qp, std::uint32_t frame_length, bool is_request) {
    Flow& flow = flows_[qp.slot()];
    flow.owed_bytes = wire::link_bytes(frame_length);
    if (flow.flight) {
        const bool is_resend = is_request && !flow.flight->add(now, qp);
        use_of(qp).control->on_sent(qp.slot(), {now, flow.owed_bytes, is_resend});
        follow(now, qp);
    }
}

void Regulator::list_hot(HotLines& hot) const {
    hot.add(timers_);
    // Until a QP is paced, none of this is read.
    if (next_due() != Time::never()) {
        hot.add_elements(in_use_);
        hot.add_elements(flows_);
        timers_.list_hot(hot);
        for (const Use& use : in_use_) {
            use.control->list_hot(hot);
        }
    }
}

Counts Regulator::scheme_counts() const {
    Counts counts = earlier_counts_;
    for (const Use& use : in_use_) {
        merge_counts(counts, use.control->counts());
    }
    return counts;
}

}  // namespace spindrift::rnic::congestion
