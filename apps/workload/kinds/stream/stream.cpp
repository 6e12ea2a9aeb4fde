#include "apps/workload/kinds/stream/stream.hpp"

namespace spindrift::apps::workload {

Stream::Stream(const Context& context, const StreamSettings& settings)
    : Workload(context, settings.verify),
      settings_(settings),
      post_times_(settings.qps),
      final_bytes_(settings.qps) {
    totals_.messages = settings.count.value_or(0);
    const FlowSettings flow{.to = settings.to,
                            .operation = static_cast<Operation>(settings.op),
                            .message_size = static_cast<std::uint32_t>(settings.size.count),
                            .depth = settings.depth};
    for (std::size_t index = 0; index < settings.qps; ++index) {
        flows_.push_back(&open(flow, *this, index));
    }
}

void Stream::advance() {
    if (phase_ == Phase::waiting) {
        begin();
    } else if (phase_ == Phase::sending) {
        end_sending();
    }
}

void Stream::stop() {
    totals_.is_partial |= phase_ < Phase::closing;
    end_sending();
    close();
}

Progress Stream::progress() const {
    Progress progress{totals_.completed, settings_.count.value_or(0), closed_bytes()};
    if (settings_.duration) {
        progress.planned_end = totals_.first_post.value_or(start_) + *settings_.duration;
    }
    progress.planned_bytes =
        static_cast<double>(progress.planned) * static_cast<double>(settings_.size.count);
    for (const Flow* flow : flows_) {
        progress.acknowledged_bytes += flow != nullptr ? flow->way->acknowledged_bytes(*flow) : 0;
    }
    return progress;
}

std::vector<std::uint64_t> Stream::progress_by_qp() const {
    std::vector<std::uint64_t> bytes = final_bytes_;
    for (const Flow* flow : flows_) {
        if (flow != nullptr) {
            bytes[flow->index] = flow->way->acknowledged_bytes(*flow);
        }
    }
    return bytes;
}

void Stream::complete(Result& result, Detail detail) const {
    if (!settings_.count || result.window) {
        result.messages = result.is_partial && result.errors.empty() ? result.completed : posted_;
    }
    const bool has_failed = is_finished() && !result.errors.empty();
    if (has_failed) {
        result.failed = result.messages - result.completed;
    }
    if (detail == Detail::totals) {
        return;
    }
    std::vector<MessageRecord>& records = result.records;
    for (const RingQueue<Time>& times : post_times_) {
        for (std::uint32_t i = 0; i < times.size() && records.size() < max_stream_records; ++i) {
            records.push_back(message_posted_at(times[i]));
        }
    }
    if (has_failed) {
        records.resize(std::min<std::uint64_t>(result.messages, max_stream_records),
                       message_posted_at(Time::never()));
    }
    for (MessageRecord& message : records) {
        if (has_failed && !has_given_up() && !message.is_completed()) {
            message.outcome = Outcome::failed;
        }
    }
    if (result.corrupt_bytes.value_or(0) > 0) {
        mark_corrupt(records);
    }
}

MessageRecord Stream::message_posted_at(Time posted) const {
    return {.to = settings_.to, .posted = posted, .bytes = static_cast<std::uint32_t>(settings_.size.count)};
}

void Stream::record(const Flow& flow, std::span<const Completion> completions) {
    for (const Completion& completion :
         completions.first(std::min(completions.size(), max_stream_records - records_.size()))) {
        MessageRecord& message =
            records_.emplace_back(message_posted_at(post_times_[flow.index].pop_front()));
        if (completion.status == Status::success) {
            message.completion_time = now() - message.posted;
            message.outcome = Outcome::ok;
        }
    }
}

void Stream::on_open(Flow& /*flow*/) {
    if (++open_flows_ == flows_.size() && phase_ == Phase::connecting) {
        phase_ = Phase::waiting;
        set_deadline(std::max(start_, now()));
    }
}

void Stream::begin() {
    phase_ = Phase::sending;
    totals_.first_post = now();
    if (settings_.duration) {
        set_deadline(now() + *settings_.duration);
    }
    // One at a time, so that a small count is spread over all QPs.
    for (std::uint32_t round = 0; round < settings_.depth; ++round) {
        if (!std::ranges::all_of(flows_, [&](Flow* flow) { return post(*flow, 1); })) {
            break;
        }
    }
}

bool Stream::post(Flow& flow, std::uint32_t most) {
    const auto count = static_cast<std::uint32_t>(
        std::min<std::uint64_t>(most, settings_.count.value_or(UINT64_MAX) - posted_));
    if (count == 0) {
        return false;
    }
    flow.way->post_many(flow, now().ticks, count);
    for (std::uint32_t left = is_recording() ? count : 0; left > 0; --left) {
        post_times_[flow.index].push_back(now());
    }
    posted_ += count;
    outstanding_ += count;
    return true;
}

void Stream::on_completions(Flow& flow, std::span<const Completion> completions) {
    outstanding_ -= completions.size();
    if (is_recording()) {
        record(flow, completions);
    }
    // Messages that were posted together have one id, which is their time.
    std::uint32_t succeeded = 0;
    while (succeeded < completions.size() && completions[succeeded].status == Status::success) {
        const std::uint64_t id = completions[succeeded].id;
        const std::uint32_t first = succeeded;
        while (succeeded < completions.size() && completions[succeeded].id == id &&
               completions[succeeded].status == Status::success) {
            ++succeeded;
        }
        count_completed(settings_.size.count, succeeded - first);
        totals_.completion_times.add(now().ticks - id, succeeded - first);
    }
    if (phase_ == Phase::sending && flow.state == Flow::State::open) {
        post(flow, succeeded);
    }
    if (succeeded < completions.size()) [[unlikely]] {
        end_sending();
    }
    if (outstanding_ == 0) {
        close();
    }
}

void Stream::end_sending() {
    if (phase_ >= Phase::draining) {
        return;
    }
    const bool was_sending = phase_ == Phase::sending;
    if (was_sending && settings_.duration &&
        (!settings_.count || now() >= *totals_.first_post + *settings_.duration)) {
        totals_.window = {now() - *totals_.first_post, progress().acknowledged_bytes, totals_.completed};
    }
    phase_ = Phase::draining;
    set_deadline(Time::never());
    for (Flow* flow : flows_) {
        const std::uint32_t withdrawn = was_sending && flow != nullptr ? flow->way->withdraw(*flow) : 0;
        outstanding_ -= withdrawn;
        posted_ -= withdrawn;
        if (withdrawn > 0 && is_recording()) {
            post_times_[flow->index].drop_back(withdrawn);
        }
    }
    if (outstanding_ == 0) {
        close();
    }
}

/// All QPs close together, so that no handshake competes with the last messages.
void Stream::close() {
    if (phase_ == Phase::closing) {
        return;
    }
    set_deadline(Time::never());
    phase_ = Phase::closing;
    for (Flow* flow : flows_) {
        if (flow != nullptr) {
            flow->way->close(*flow);
        }
    }
}

/// One QP that fails ends the stream: its figures would no longer be those of the configured traffic.
void Stream::on_closed(Flow& flow) {
    flows_[flow.index] = nullptr;
    final_bytes_[flow.index] = flow.completed_bytes;
    count_closed(flow);
    if (!flow.error.empty()) {
        end_sending();
        close();
    }
    if (++closed_flows_ == flows_.size()) {
        finish();
    }
}

}  // namespace spindrift::apps::workload
