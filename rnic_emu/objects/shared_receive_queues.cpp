// The calls for shared receive queues.
#include "rnic_emu/objects/objects.hpp"

namespace spindrift::rnic {

std::optional<SrqId> Objects::create_srq(const SrqInit& init) {
    ProtectionDomain* pd = pds_.find(static_cast<std::uint32_t>(init.pd));
    ProtectionDomain* domain =
        init.xrc_domain ? pds_.find(static_cast<std::uint32_t>(*init.xrc_domain)) : nullptr;
    const bool is_valid = pd != nullptr && init.xrc_domain.has_value() == (domain != nullptr) &&
                          init.max_requests > 0 && init.max_requests <= limits::work_requests &&
                          init.max_sges <= limits::sges;
    const auto slot = is_valid ? nic_.srqs.insert() : std::nullopt;
    if (!slot) {
        return std::nullopt;
    }
    SharedReceiveQueue& srq = *nic_.srqs.find(*slot) = {.pd = pd,
                                                        .xrc_domain = domain,
                                                        .max_sges = init.max_sges,
                                                        .context = init.context,
                                                        .events = init.events};
    srq.receives.set_capacity(init.max_requests);
    ++pd->users;
    if (domain != nullptr) {
        ++domain->users;
    }
    return SrqId{*slot};
}

std::errc Objects::destroy_srq(SrqId id) {
    const SharedReceiveQueue* srq = find_srq(id);
    if (srq == nullptr || srq->users > 0) {
        return srq == nullptr ? std::errc::invalid_argument : std::errc::device_or_resource_busy;
    }
    if (srq->xrc_domain != nullptr) {
        --srq->xrc_domain->users;
        nic_.qps.for_each([&](QueuePair& qp) {
            qp.pd = qp.latest_srq == static_cast<std::uint32_t>(id) ? qp.home : qp.pd;
        });
    }
    --srq->pd->users;
    nic_.srqs.erase(static_cast<std::uint32_t>(id));
    return {};
}

std::errc Objects::post_srq_receive(SrqId id, const ReceiveRequest& request) {
    SharedReceiveQueue* srq = find_srq(id);
    if (srq == nullptr || request.sges.size() > srq->max_sges) {
        return std::errc::invalid_argument;
    }
    if (srq->receives.full()) {
        return std::errc::not_enough_memory;
    }
    push_receive(srq->receives, request);
    return {};
}

std::errc Objects::arm_srq(SrqId id, std::uint32_t limit) {
    SharedReceiveQueue* srq = find_srq(id);
    if (srq == nullptr || limit > srq->receives.capacity()) {
        return std::errc::invalid_argument;
    }
    srq->limit = limit;
    return {};
}

std::optional<SrqStatus> Objects::query_srq(SrqId id) const {
    const SharedReceiveQueue* srq = find_srq(id);
    return srq != nullptr ? std::optional{SrqStatus{srq->receives.size(), srq->limit}} : std::nullopt;
}

}  // namespace spindrift::rnic
