#include "apps/workload/kinds/collective/ring.hpp"

#include "apps/traffic/messages.hpp"

namespace spindrift::apps::workload {

std::unique_ptr<Workload> RingSettings::start(const Workload::Context& context) const {
    return std::make_unique<Ring>(context, *this);
}

Ring::Ring(const Context& context, const RingSettings& settings)
    : Workload(context, settings.verify), settings_(settings) {
    totals_.messages = settings.steps;
    records_.reserve(settings.steps);
    for (std::uint32_t step = 0; step < settings.steps; ++step) {
        const std::uint32_t chunk = (settings.rank + 2 * settings.members - step) % settings.members;
        records_.push_back(
            {.to = settings.successor, .bytes = chunk_length(settings.size, settings.members, chunk)});
    }
    context.server.listen(settings.channel, *this);
    set_deadline(lead(earliest_post()));
}

void Ring::connect() {
    outbound_end_ = settings_.qp_per_step ? posted_ + 1 : settings_.steps;
    flow_ =
        &open({.to = settings_.successor,
               .message_size = static_cast<std::uint32_t>(chunk_length(settings_.size, settings_.members, 0)),
               .depth = std::min(outbound_end_ - posted_, max_depth),
               .channel = settings_.channel},
              *this, 0);
}

void Ring::advance() {
    if (!std::exchange(is_opened_, true)) {
        connect();
    }
    const Duration patience = client_.device().settings().connect_timeout;
    if (now() < earliest_post()) {
        set_deadline(earliest_post());
    } else if (inbound_ == Inbound::expected && now() < earliest_post() + patience) {
        set_deadline(earliest_post() + patience);
    } else if (inbound_ == Inbound::expected) {
        expect_no_more("it did not connect within rnic.connect_timeout");
    }
    proceed();
}

void Ring::stop() {
    if (is_finished() || is_stopped_) {
        return;
    }
    if (has_given_up()) {
        expect_no_more("nothing could make progress");
    }
    totals_.is_partial = totals_.completed < settings_.steps;
    is_stopped_ = is_opened_ = true;
    inbound_ = Inbound::ended;
    set_deadline(Time::never());
    if (flow_ != nullptr) {
        flow_->is_interrupted = !has_given_up();
        client_.close(*flow_);
    }
    proceed();
}

Progress Ring::progress() const {
    return {totals_.completed + totals_.failed, settings_.steps,
            closed_bytes() + (flow_ != nullptr ? client_.acknowledged_bytes(*flow_) : 0),
            static_cast<double>(settings_.size.count) / settings_.members * settings_.steps};
}

void Ring::complete(Result& result, Detail /*detail*/) const {
    if (result.corrupt_bytes.value_or(0) > 0) {
        mark_corrupt(result.records);
    }
}

void Ring::proceed() {
    if (flow_ != nullptr && flow_->state == Flow::State::open && now() >= earliest_post()) {
        const std::uint32_t ready = std::min(received_ + 1, outbound_end_);
        for (; posted_ < ready && flow_->outstanding < flow_->settings.depth; ++posted_) {
            client_.post(*flow_, posted_, static_cast<std::uint32_t>(records_[posted_].bytes), posted_);
            records_[posted_].posted = now();
            totals_.first_post = totals_.first_post.value_or(now());
        }
        if (totals_.completed == (inbound_ == Inbound::ended ? ready : outbound_end_)) {
            client_.close(*flow_);
        }
    }
    const bool awaits_steps = inbound_ != Inbound::ended && received_ < settings_.steps && totals_.ok();
    if (is_opened_ && flow_ == nullptr && !awaits_steps) {
        finish();
    }
}

void Ring::on_open(Flow& /*flow*/) {
    proceed();
}

void Ring::on_completions(Flow& /*flow*/, std::span<const Completion> completions) {
    for (const Completion& completion : completions) {
        if (MessageRecord& record = records_[completion.id]; completion.status == Status::success) {
            record.completion_time = now() - record.posted;
            record.outcome = Outcome::ok;
            count_completed(record.bytes);
        }
    }
    proceed();
}

void Ring::on_closed(Flow& flow) {
    flow_ = nullptr;
    count_closed(flow);
    if (!totals_.ok() && !has_given_up()) {
        totals_.failed = settings_.steps - totals_.completed;
        for (MessageRecord& record : std::span{records_}.subspan(totals_.completed)) {
            record.outcome = flow.error.empty() ? Outcome::stuck : Outcome::failed;
        }
    } else if (!is_stopped_ && totals_.completed == outbound_end_ && outbound_end_ < settings_.steps) {
        connect();
    }
    proceed();
}

void Ring::on_peer_connected() {
    inbound_end_ = settings_.qp_per_step ? received_ + 1 : settings_.steps;
    if (inbound_ == Inbound::expected) {
        inbound_ = Inbound::open;
    }
}

void Ring::on_immediate(std::uint32_t immediate) {
    if (inbound_ == Inbound::open) {
        received_ = immediate + 1;
        proceed();
    }
}

void Ring::on_peer_gone(bool was_interrupted) {
    if (was_interrupted && received_ < settings_.steps) {
        stop();
    } else if (received_ == inbound_end_ && received_ < settings_.steps) {
        // Its next QP follows.
    } else {
        expect_no_more("it failed, or is stuck itself");
        proceed();
    }
}

void Ring::expect_no_more(const std::string& reason) {
    if (inbound_ != Inbound::ended && received_ < settings_.steps && !is_finished()) {
        add_error(totals_.errors,
                  explain_missing_step(received_ + 1, settings_.steps, settings_.predecessor, reason));
    }
    inbound_ = Inbound::ended;
}

}  // namespace spindrift::apps::workload
