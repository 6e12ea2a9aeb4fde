#include "rnic_emu/workload/stream.hpp"

namespace spindrift::rnic::workload {

static_assert(static_cast<Operation>(Op::read) == Operation::read &&
              static_cast<Operation>(Op::send) == Operation::send);

Stream::Stream(Client& client, const std::string& name, const StreamSettings& settings, Time start,
               std::uint8_t dscp)
    : client_(client),
      settings_(settings),
      start_(start),
      result_{.name = name, .messages = settings.count.value_or(0)} {
    settings_.verify &= !client.device().environment().elides_payloads;
    const FlowSettings flow{.to = settings.to,
                            .operation = static_cast<Operation>(settings.op),
                            .message_size = static_cast<std::uint32_t>(settings.size.count),
                            .depth = settings.depth,
                            .verify = settings_.verify,
                            .dscp = dscp};
    for (std::size_t index = 0; index < settings.qps; ++index) {
        flows_.push_back(&client.open(flow, *this, index));
    }
}

void Stream::advance() {
    deadline_ = Time::never();
    if (phase_ == Phase::waiting) {
        begin();
    } else if (phase_ == Phase::sending) {
        end_sending();
    }
}

void Stream::stop() {
    result_.is_partial |= phase_ < Phase::closing;
    end_sending();
    close();
}

Result Stream::result() const {
    Result result = result_;
    result.acknowledged_bytes = acknowledged_bytes();
    if (corrupt_bytes_ > 0 || (settings_.verify && is_finished() && !lacks_verdict_)) {
        result.corrupt_bytes = corrupt_bytes_;
    }
    if (!settings_.count || result.window) {
        result.messages = result.is_partial && result.errors.empty() ? result.completed : posted_;
    }
    if (is_finished() && !result.errors.empty()) {
        result.failed = result.messages - result.completed;
    }
    return result;
}

std::uint64_t Stream::acknowledged_bytes() const {
    std::uint64_t bytes = closed_bytes_;
    for (const Flow* flow : flows_) {
        bytes += flow != nullptr && result_.first_post ? client_.acknowledged_bytes(*flow) : 0;
    }
    return bytes;
}

void Stream::on_open(Flow& /*flow*/) {
    if (++open_flows_ == flows_.size() && phase_ == Phase::connecting) {
        phase_ = Phase::waiting;
        deadline_ = std::max(start_, now());
    }
}

void Stream::begin() {
    phase_ = Phase::sending;
    result_.first_post = now();
    if (settings_.duration) {
        deadline_ = now() + *settings_.duration;
    }
    // One at a time, so that a small count is spread over all QPs.
    for (std::uint32_t round = 0; round < settings_.depth; ++round) {
        if (!std::ranges::all_of(flows_, [&](Flow* flow) { return post(*flow); })) {
            break;
        }
    }
}

bool Stream::post(Flow& flow) {
    if (posted_ == settings_.count.value_or(UINT64_MAX)) {
        return false;
    }
    client_.post(flow, now().ticks);
    ++posted_;
    ++outstanding_;
    return true;
}

void Stream::on_completions(Flow& flow, std::span<const Completion> completions) {
    outstanding_ -= completions.size();
    for (const Completion& completion : completions) {
        if (completion.status != Status::success) [[unlikely]] {
            end_sending();
            break;
        }
        ++result_.completed;
        result_.bytes += completion.length;
        result_.last_completion = now();
        result_.completion_times.add(now().ticks - completion.id);
        if (phase_ == Phase::sending && flow.state == Flow::State::open) {
            post(flow);
        }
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
        (!settings_.count || now() >= *result_.first_post + *settings_.duration)) {
        result_.window = {now() - *result_.first_post, acknowledged_bytes(), result_.completed};
    }
    phase_ = Phase::draining;
    deadline_ = Time::never();
    for (Flow* flow : flows_) {
        const std::uint32_t withdrawn = was_sending && flow != nullptr ? client_.withdraw(*flow) : 0;
        outstanding_ -= withdrawn;
        posted_ -= withdrawn;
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
    deadline_ = Time::never();
    phase_ = Phase::closing;
    for (Flow* flow : flows_) {
        if (flow != nullptr) {
            client_.close(*flow);
        }
    }
}

/// One QP that fails ends the stream: its figures would no longer be those of the configured traffic.
void Stream::on_closed(Flow& flow) {
    flows_[flow.index] = nullptr;
    ++closed_flows_;
    closed_bytes_ += flow.completed_bytes;
    corrupt_bytes_ += flow.corrupt_bytes;
    lacks_verdict_ |= !flow.has_verdict;
    if (!flow.error.empty()) {
        add_error(result_.errors, flow.error);
        end_sending();
        close();
    }
}

}  // namespace spindrift::rnic::workload
