#include "apps/workload/kinds/flows/flows.hpp"

#include <utility>

namespace spindrift::apps::workload {

Flows::Flows(const Context& context, const FlowListSettings& settings)
    : Workload(context, settings.verify),
      origin_(earliest_post()),
      phase_(settings.waits_for_peer ? Phase::before_first : Phase::running),
      planned_(settings.flows.size()) {
    listed_.reserve(planned_);
    records_.reserve(planned_);
    for (const PlannedFlow& flow : settings.flows) {
        listed_.push_back({flow.due, flow.lifetime});
        records_.push_back({.to = flow.to, .bytes = flow.bytes});
        planned_bytes_ += static_cast<double>(flow.bytes);
        last_stop_ = std::max(last_stop_, flow.lifetime > Duration{} ? flow.due + flow.lifetime : Duration{});
    }
    constexpr std::size_t many = 256;
    is_line_ = planned_ > many && device_.environment().cm_carrier != nullptr &&
               std::ranges::all_of(settings.flows, [&](const PlannedFlow& flow) {
                   return flow.bytes <= device_.settings().path_mtu && flow.due == listed_.front().due &&
                          flow.lifetime == Duration{};
               });
    take_next_arrival();
    plan_ahead();
}

Flows::Flows(const Context& context, const DrawnFlows& settings)
    : Workload(context, settings.verify),
      draw_(settings.draw),
      measurement_({.from = settings.warmup, .until = settings.warmup + settings.duration}),
      origin_(earliest_post()),
      phase_(settings.waits_for_peer ? Phase::before_first : Phase::running) {
    const auto rehearsal = draw_;
    while (const auto flow = rehearsal()) {
        warmup_flows_ += flow->due < settings.warmup ? 1 : 0;
        planned_ += flow->due < settings.warmup ? 0 : 1;
        planned_bytes_ += static_cast<double>(flow->bytes);
    }
    take_next_arrival();
    plan_ahead();
}

void Flows::advance() {
    if (phase_ == Phase::held) {
        origin_ += now() - (origin_ + first_due_);
        phase_ = Phase::running;
    }
    const Duration elapsed = now() - origin_;
    while (next_ && next_->due <= elapsed + lead_time() && !can_wait()) {
        open_next();
    }
    if (phase_ == Phase::before_first && opened_count() > 0 && first_due_ <= elapsed) {
        phase_ = oldest_ == 0 && !opened(0).is_connected ? Phase::held : Phase::running;
        if (phase_ == Phase::held) {
            return;
        }
    }
    measure(elapsed);
    cut_off(elapsed);
    for (; next_due_ < opened_count() && opened(next_due_).due <= elapsed; ++next_due_) {
        if (Flow* flow = opened(next_due_).flow; flow != nullptr && flow->state == Flow::State::open) {
            post(*flow);
        }
    }
    plan_ahead();
}

void Flows::stop() {
    if (is_finished()) {
        return;
    }
    totals_.is_partial |= next_ || measurement_ || totals_.completed + totals_.failed < planned_;
    if (measurement_) {
        end_measurement(std::min(now() - origin_, measurement_->until));
    }
    next_.reset();
    phase_ = Phase::running;
    next_due_ = opened_count();
    for (std::uint32_t i = 0; i < opened_.size(); ++i) {
        if (Flow* flow = opened_[i].flow) {
            flow->way->close(*flow);
        }
    }
    plan_ahead();
}

Progress Flows::progress() const {
    Progress progress{totals_.completed + totals_.failed, planned_, closed_bytes(), planned_bytes_,
                      last_stop_ > Duration{} ? origin_ + last_stop_ : Time{}};
    for (std::uint32_t i = 0; i < opened_.size(); ++i) {
        const Flow* flow = opened_[i].flow;
        progress.acknowledged_bytes += flow != nullptr ? flow->way->acknowledged_bytes(*flow) : 0;
    }
    return progress;
}

void Flows::complete(Result& result, Detail /*detail*/) const {
    result.messages = records_.size();
    for (MessageRecord& record : result.records) {
        if (is_line_ && totals_.first_post && record.outcome == Outcome::unfinished) {
            record.posted = origin_ + listed_.front().due;
        }
    }
}

void Flows::take_next_arrival() {
    const std::size_t number = opened_count();
    if (draw_) {
        next_ = draw_();
    } else if (number < listed_.size()) {
        next_ = {records_[number].to, listed_[number].due, records_[number].bytes};
    } else {
        next_.reset();
    }
}

/// Flows of one packet leave in the order of their posts, so where hundreds are due at once, those far back
/// need not exist yet. A file of millions then has the QPs of the few that are near the wire.
bool Flows::can_wait() {
    constexpr std::size_t long_line = 64;
    if (!is_line_ || opened_.size() < long_line) {
        return false;
    }
    if (now() < queued_until_ || unchecked_ > 0) {
        return now() < queued_until_;
    }
    std::size_t unsent = 0;
    std::uint64_t bytes = 0;
    for (std::uint32_t i = 0; i < opened_.size(); ++i) {
        if (const Opened& entry = opened_[i];
            entry.flow != nullptr && !entry.flow->way->is_nvlink() &&
            (!entry.is_connected || device_.query_qp(entry.flow->qpn).value_or(QpStatus{}).has_unsent)) {
            ++unsent;
            bytes += entry.bytes;
        }
    }
    const Duration half_the_line = device_.port().settings().nominal_rate().time_for(bytes / 2);
    if (unsent >= long_line && half_the_line >= lead_time() * 2) {
        queued_until_ = now() + half_the_line;
        return true;
    }
    unchecked_ = opened_.size() / 8;
    return false;
}

void Flows::open_next() {
    const std::size_t number = opened_count();
    if (number == 0) {
        first_due_ = next_->due;
    }
    if (draw_ && number >= warmup_flows_) {
        records_.push_back({.to = next_->to, .bytes = next_->bytes});
    }
    // A second WRITE waits behind the first, so that a long flow has no gap.
    const FlowSettings settings{
        .to = next_->to,
        .message_size = static_cast<std::uint32_t>(std::min(next_->bytes, max_message_length)),
        .depth = next_->bytes > max_message_length ? 2U : 1U,
        .may_use_nvlink = true};
    opened_.push_back({&open(settings, *this, number), next_->due, next_->bytes, false,
                       queued_until_ > lead(origin_ + next_->due)});
    unchecked_ -= unchecked_ > 0 ? 1 : 0;
    if (const auto stop = stop_of(number)) {
        stops_.emplace(*stop, number);
    }
    ++connecting_;
    take_next_arrival();
}

void Flows::end_connecting(Opened& entry) {
    if (!std::exchange(entry.is_connected, true) && --connecting_ == 0 && phase_ == Phase::held) {
        set_deadline(now());
    }
}

void Flows::on_open(Flow& flow) {
    Opened& entry = opened(flow.index);
    end_connecting(entry);
    if (flow.index < next_due_) {
        totals_.late +=
            now() > origin_ + entry.due && !entry.has_queued && record_of(flow) != nullptr ? 1 : 0;
        post(flow);
    }
}

void Flows::post(Flow& flow) {
    post_writes(flow);
    if (MessageRecord* record = record_of(flow)) {
        const Opened& entry = opened(flow.index);
        record->is_over_nvlink = flow.way->is_nvlink();
        record->posted = entry.has_queued ? origin_ + entry.due : now();
        totals_.first_post = totals_.first_post.value_or(now());
    }
}

void Flows::post_writes(Flow& flow) {
    const std::uint64_t bytes = opened(flow.index).bytes;
    do {
        const auto size = std::min<std::uint64_t>(flow.settings.message_size, bytes - flow.posted_bytes);
        flow.way->post(flow, 0, static_cast<std::uint32_t>(size), std::nullopt);
    } while (flow.posted_bytes < bytes && flow.outstanding < flow.settings.depth);
}

void Flows::cut_off(Duration elapsed) {
    while (!stops_.empty() && stops_.begin()->first <= elapsed) {
        Flow& flow = *opened(stops_.extract(stops_.begin()).value().second).flow;
        totals_.is_partial |= !record_of(flow)->is_completed() && flow.error.empty();
        flow.way->close(flow);
    }
}

void Flows::on_completions(Flow& flow, std::span<const Completion> completions) {
    const std::uint64_t bytes = opened(flow.index).bytes;
    if (completions.back().status != Status::success) {
        flow.way->close(flow);
    } else if (flow.completed_bytes == bytes) {
        ++all_completed_;
        if (MessageRecord* record = record_of(flow)) {
            record->completion_time = now() - record->posted;
            record->outcome = Outcome::ok;
            count_completed(record->bytes);
        }
        flow.way->close(flow);
    } else if (flow.posted_bytes < bytes && flow.state == Flow::State::open) {
        post_writes(flow);
    }
}

void Flows::on_closed(Flow& flow) {
    count_closed(flow);
    if (MessageRecord* record = record_of(flow)) {
        if (flow.corrupt_bytes > 0) {
            mark_corrupt({record, 1});
        } else if (!record->is_completed() && !flow.error.empty() && !has_given_up()) {
            record->outcome = Outcome::failed;
            ++totals_.failed;
        }
    }
    if (const auto stop = stop_of(flow.index)) {
        stops_.erase({*stop, flow.index});
    }
    opened(flow.index).flow = nullptr;
    end_connecting(opened(flow.index));
    for (; !opened_.empty() && opened_.front().flow == nullptr; ++oldest_) {
        opened_.drop_front();
    }
    next_due_ = std::max(next_due_, oldest_);
    if (opened_.empty() && !next_ && !measurement_) {
        finish();
    }
}

void Flows::measure(Duration elapsed) {
    if (measurement_ && !measurement_->before && measurement_->from <= elapsed) {
        measurement_->before = {{}, progress().acknowledged_bytes, all_completed_};
    }
    if (measurement_ && measurement_->until <= elapsed) {
        end_measurement(measurement_->until);
    }
}

void Flows::end_measurement(Duration elapsed) {
    if (const auto& before = measurement_->before) {
        const std::uint64_t bytes = std::max(progress().acknowledged_bytes, before->bytes);
        totals_.window = {elapsed - measurement_->from, bytes - before->bytes,
                          all_completed_ - before->messages};
    }
    measurement_.reset();
}

void Flows::plan_ahead() {
    Time deadline = Time::never();
    const auto wake_at = [&](Duration elapsed) { deadline = std::min(deadline, origin_ + elapsed); };
    if (next_) {
        deadline = std::max(lead(origin_ + next_->due), queued_until_);
    }
    if (next_due_ < opened_count()) {
        wake_at(opened(next_due_).due);
    }
    if (!stops_.empty()) {
        wake_at(stops_.begin()->first);
    }
    if (measurement_) {
        wake_at(measurement_->before ? measurement_->until : measurement_->from);
    }
    set_deadline(deadline);
    if (deadline == Time::never() && opened_.empty()) {
        finish();
    }
}

std::optional<Duration> Flows::stop_of(std::size_t number) const {
    const bool has_stop = number < listed_.size() && listed_[number].lifetime > Duration{};
    return has_stop ? std::optional{listed_[number].due + listed_[number].lifetime} : std::nullopt;
}

MessageRecord* Flows::record_of(const Flow& flow) {
    return flow.index >= warmup_flows_ ? &records_[flow.index - warmup_flows_] : nullptr;
}

}  // namespace spindrift::apps::workload
