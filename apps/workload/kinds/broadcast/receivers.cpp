#include "apps/workload/kinds/broadcast/receivers.hpp"

namespace spindrift::apps::workload::broadcast {
namespace {

bool is_valid(const Invitation& invitation) {
    return invitation.feed < Feed::subscription && invitation.operation <= Operation::write &&
           invitation.message_size.get() <= max_message_length && invitation.slice_size.get() > 0 &&
           invitation.window.get() - 1 < limits::work_requests &&
           invitation.recorded_messages.get() <= max_stream_records;
}

}  // namespace

Receivers::Receivers(Hub& hub, Admission& admission, ServedResult& result, bool records_arrivals)
    : hub_(hub), admission_(admission), result_(result), records_arrivals_(records_arrivals) {
    hub.listen([this](const CmEvent& request) {
        if (is_stopping_ || !answer(request)) {
            hub_.device().cm().reject(request.id);
        }
    });
}

bool Receivers::answer(const CmEvent& request) {
    if (const auto subscription = read_private_data<Subscription>(request.message);
        subscription && subscription->feed == Feed::subscription) {
        const auto relay = running_.find(subscription->pattern_seed.get());
        return relay != running_.end() && relay->second->subscribe(request, *subscription);
    }
    const auto invitation = read_private_data<Invitation>(request.message);
    if (!invitation || !is_valid(*invitation) || running_.contains(invitation->pattern_seed.get())) {
        return false;
    }
    // A root must not get a connection to a host that could not have asked for one.
    if (invitation->feed == Feed::relay && !admission_.serves(invitation->source)) {
        admission_.refuse(request, Denial::Cause::not_served);
        return true;
    }
    return start(request, *invitation);
}

bool Receivers::start(const CmEvent& request, const Invitation& invitation) {
    const std::uint64_t record_memory = sizeof(Record) + sizeof(Time) * invitation.recorded_messages.get();
    Admission::Lease lease = admission_.admit(request, Receiver::memory_for(invitation));
    Admission::Lease record_lease =
        lease ? admission_.admit(request, records_arrivals_ ? record_memory : 0) : nullptr;
    if (!record_lease) {
        return true;
    }
    const std::uint64_t seed = invitation.pattern_seed.get();
    const auto pattern = invitation.verify != 0 ? std::optional{seed} : std::nullopt;
    const std::uint32_t size = invitation.message_size.get();
    // Addresses that differ between receivers let no wrong rewrite pass for a right one.
    std::optional<Buffer> buffer;
    if (invitation.feed == Feed::declared_group) {
        buffer = hub_.open_buffer(pattern, size, {invitation.va.get(), invitation.rkey.get()});
    }
    buffer = buffer ? buffer : hub_.open_buffer(pattern, size, {std::uint64_t{invitation.rank.get()} << 40});
    if (!buffer) {
        return false;
    }
    const auto record =
        records_.insert(records_.end(), {{request.peer, invitation.workload.get()}, std::move(record_lease)});
    const auto on_end = [this, seed, record] {
        if (record->times.empty()) {
            records_.erase(record);
        }
        ended_ = std::move(running_.extract(seed).mapped());
    };
    (running_[seed] =
         std::make_unique<Receiver>(hub_, admission_, std::move(lease), request, invitation, *buffer, result_,
                                    records_arrivals_ ? &*record : nullptr, on_end))
        ->start();
    return true;
}

std::vector<Arrivals> Receivers::arrivals() const {
    return records_arrivals_ ? std::vector<Arrivals>{records_.begin(), records_.end()}
                             : std::vector<Arrivals>{};
}

void Receivers::stop() {
    is_stopping_ = true;
    for (auto next = running_.begin(); next != running_.end();) {
        next++->second->quit();
    }
}

}  // namespace spindrift::apps::workload::broadcast
