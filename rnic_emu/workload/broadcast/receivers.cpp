#include "rnic_emu/workload/broadcast/receivers.hpp"

namespace spindrift::rnic::workload::broadcast {
namespace {

bool is_valid(const Invitation& invitation) {
    return invitation.feed < Feed::subscription && invitation.operation <= Operation::write &&
           invitation.message_size.get() <= max_message_length && invitation.slice_size.get() > 0 &&
           invitation.window.get() - 1 < limits::work_requests &&
           invitation.recorded_messages.get() <= max_stream_records;
}

}  // namespace

Receivers::Receivers(Hub& hub, ServedResult& result, bool records_arrivals)
    : hub_(hub), result_(result), records_arrivals_(records_arrivals) {
    hub.listen([this](const CmEvent& request) {
        if (is_stopping_ || !accept(request)) {
            hub_.device().cm().reject(request.id);
        }
    });
}

bool Receivers::accept(const CmEvent& request) {
    if (const auto subscription = read_private_data<Subscription>(request.message);
        subscription && subscription->feed == Feed::subscription) {
        const auto relay = running_.find(subscription->pattern_seed.get());
        return relay != running_.end() && relay->second->subscribe(request, *subscription);
    }
    const auto invitation = read_private_data<Invitation>(request.message);
    if (!invitation || !is_valid(*invitation) || running_.contains(invitation->pattern_seed.get())) {
        return false;
    }
    const std::uint64_t seed = invitation->pattern_seed.get();
    const auto pattern = invitation->verify != 0 ? std::optional{seed} : std::nullopt;
    const std::uint32_t size = invitation->message_size.get();
    // Addresses that differ between receivers let no wrong rewrite pass for a right one.
    std::optional<Buffer> buffer;
    if (invitation->feed == Feed::declared_group) {
        buffer = hub_.open_buffer(pattern, size, {invitation->va.get(), invitation->rkey.get()});
    }
    buffer = buffer ? buffer : hub_.open_buffer(pattern, size, {std::uint64_t{invitation->rank.get()} << 40});
    if (!buffer) {
        return false;
    }
    Arrivals* arrivals = records_arrivals_
                             ? &arrivals_.emplace_back(Arrivals{request.peer, invitation->workload.get()})
                             : nullptr;
    const auto on_end = [this, seed] { ended_ = std::move(running_.extract(seed).mapped()); };
    (running_[seed] =
         std::make_unique<Receiver>(hub_, request, *invitation, *buffer, result_, arrivals, on_end))
        ->start();
    return true;
}

void Receivers::stop() {
    is_stopping_ = true;
    for (auto next = running_.begin(); next != running_.end();) {
        next++->second->quit();
    }
}

}  // namespace spindrift::rnic::workload::broadcast
