#include "apps/traffic/workload.hpp"

namespace spindrift::apps::workload {

Workload::Workload(const Context& context, bool verify)
    : device_(context.device),
      mailbox_(context.mailbox),
      start_(context.start),
      totals_{.name = context.name},
      ways_(context.ways),
      agenda_(context.agenda),
      id_(context.id),
      dscp_(context.dscp),
      share_(context.share),
      verify_(verify && !context.device.environment().elides_payloads) {
    agenda_.deadlines.resize(id_ + 1);
    ++agenda_.unfinished;
}

void Workload::give_up() {
    if (!is_finished_) {
        has_given_up_ = true;
        stop();
        totals_.is_partial = false;
    }
}

Result Workload::result(Detail detail) const {
    Result result = totals_;
    result.is_partial |= !is_finished_;
    result.acknowledged_bytes = progress().acknowledged_bytes;
    if (corrupt_bytes_ > 0 || (verify_ && is_finished_ && !lacks_verdict_)) {
        result.corrupt_bytes = corrupt_bytes_;
    }
    if (detail == Detail::messages) {
        result.records = records_;
    }
    if (has_given_up_ && result.errors.empty()) {
        result.errors.emplace_back("it was given up before its end");
    }
    complete(result, detail);
    if (has_given_up_) {
        result.failed = result.messages - result.completed;
        for (MessageRecord& record : result.records) {
            record.outcome = record.outcome == Outcome::unfinished ? Outcome::stuck : record.outcome;
        }
    }
    return result;
}

void Workload::finish() {
    if (!std::exchange(is_finished_, true)) {
        --agenda_.unfinished;
        agenda_.ended.push_back(id_);
    }
    set_deadline(Time::never());
}

Duration Workload::lead_time() const {
    // On the wire it has to cover ARP, the handshake, and a peer's process that waits for a CPU.
    const CmCarrier* carrier = device_.environment().cm_carrier;
    return carrier != nullptr ? carrier->handshake_time() : milliseconds(20);
}

Time Workload::earliest_post() const {
    return device_.environment().cm_carrier != nullptr ? start_ : std::max(start_, Time{} + lead_time());
}

Time Workload::lead(Time post) const {
    return Time{} + std::max(post - Time{} - lead_time(), Duration{});
}

Flow& Workload::open(FlowSettings settings, FlowOwner& owner, std::size_t index) {
    settings.verify = verify_;
    settings.dscp = dscp_;
    settings.share = &share_;
    return ways_.open(settings, owner, index);
}

void Workload::count_verdict(std::optional<std::uint64_t> corrupt_bytes) {
    corrupt_bytes_ += corrupt_bytes.value_or(0);
    lacks_verdict_ |= !corrupt_bytes;
}

void Workload::count_closed(const Flow& flow) {
    closed_bytes_ += flow.completed_bytes;
    totals_.nvlink_bytes += flow.way->is_nvlink() ? flow.completed_bytes : 0;
    totals_.timed_out = std::max(totals_.timed_out, flow.timed_out);
    totals_.all_timed_out += flow.timed_out.seconds();
    count_verdict(flow.has_verdict ? std::optional{flow.corrupt_bytes} : std::nullopt);
    if (!flow.error.empty()) {
        add_error(totals_.errors, flow.error);
    }
}

void mark_corrupt(std::span<MessageRecord> records) {
    for (MessageRecord& record : records) {
        record.outcome = record.is_completed() ? Outcome::corrupt : record.outcome;
    }
}

}  // namespace spindrift::apps::workload
