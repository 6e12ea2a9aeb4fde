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
    const FlowSettings flow{.to = settings.to,
                            .operation = static_cast<Operation>(settings.op),
                            .message_size = static_cast<std::uint32_t>(settings.size.count),
                            .depth = settings.depth,
                            .verify = settings.verify && !client.device().environment().elides_payloads,
                            .dscp = dscp};
    if (flow.verify) {
        result_.corrupt_bytes = 0;
    }
    for (std::size_t index = 0; index < settings.qps; ++index) {
        flows_.push_back(&client.open(flow, *this, index));
    }
}

void Stream::advance() {
    deadline_ = Time::never();
    if (phase_ == Phase::waiting) {
        begin();
    } else {
        end_sending();
    }
}

void Stream::stop() {
    result_.is_partial |= phase_ < Phase::draining;
    end_sending();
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
    if (!settings_.count) {
        result_.messages = posted_;
    }
    close_when_drained();
}

void Stream::end_sending() {
    if (phase_ >= Phase::draining) {
        return;
    }
    const bool was_sending = phase_ == Phase::sending;
    phase_ = Phase::draining;
    deadline_ = Time::never();
    std::uint64_t acknowledged = closed_bytes_;
    for (Flow* flow : flows_) {
        if (was_sending && flow != nullptr) {
            acknowledged += client_.acknowledged_bytes(*flow);
            const std::uint32_t withdrawn = client_.withdraw(*flow);
            outstanding_ -= withdrawn;
            posted_ -= withdrawn;
        }
    }
    if (was_sending && settings_.duration) {
        result_.window = {now() - *result_.first_post, acknowledged, result_.completed};
        result_.messages = posted_;
    }
    close_when_drained();
}

/// All QPs close together, so that no handshake competes with the last messages.
void Stream::close_when_drained() {
    if (outstanding_ > 0 || phase_ == Phase::closing) {
        return;
    }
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
    if (result_.corrupt_bytes) {
        *result_.corrupt_bytes += flow.corrupt_bytes;
    }
    if (!flow.error.empty()) {
        add_error(result_.errors, flow.error);
        end_sending();
    }
    if (is_finished() && !result_.errors.empty()) {
        result_.failed = result_.messages - result_.completed;
    }
}

}  // namespace spindrift::rnic::workload
