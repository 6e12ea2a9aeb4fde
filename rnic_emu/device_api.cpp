// The verbs-shaped calls: they check handles and limits, and leave the protocol to the transport.
#include "rnic_emu/device.hpp"
#include "rnic_emu/transport/datagrams.hpp"
#include "rnic_emu/transport/qp_state_machine.hpp"
#include "rnic_emu/transport/requester.hpp"
#include "rnic_emu/transport/responder.hpp"

namespace spindrift::rnic {
namespace {

template <typename T, typename Id>
T* find(const SlotTable<T>& table, Id id) {
    return table.find(static_cast<std::uint32_t>(id));
}

template <typename T, typename Id>
std::errc erase_unused(SlotTable<T>& table, Id id) {
    const T* object = find(table, id);
    if (object == nullptr) {
        return std::errc::invalid_argument;
    }
    if (object->users > 0) {
        return std::errc::device_or_resource_busy;
    }
    table.erase(static_cast<std::uint32_t>(id));
    return {};
}

bool is_within_limits(const QpInit& init) {
    return init.max_send_requests <= limits::work_requests &&
           init.max_receive_requests <= limits::work_requests && init.max_sges <= limits::sges &&
           init.qpn.value_or(0) < 0xffffff;
}

}  // namespace

std::optional<PdId> Device::allocate_pd(HostMemory& memory) {
    const auto slot = pds_.insert();
    if (!slot) {
        return std::nullopt;
    }
    pds_.find(*slot)->memory = &memory;
    return PdId{*slot};
}

std::errc Device::deallocate_pd(PdId pd) {
    return erase_unused(pds_, pd);
}

std::optional<Key> Device::register_memory(const RegionInit& init) {
    ProtectionDomain* pd = find(pds_, init.pd);
    return pd != nullptr ? transport_.regions.add(init, *pd) : std::nullopt;
}

std::errc Device::deregister_memory(Key key) {
    return transport_.regions.remove(key) ? std::errc{} : std::errc::invalid_argument;
}

std::optional<CqId> Device::create_cq(std::uint32_t capacity) {
    const auto slot = capacity > 0 && capacity <= limits::completions ? cqs_.insert() : std::nullopt;
    if (!slot) {
        return std::nullopt;
    }
    cqs_.find(*slot)->capacity = capacity;
    return CqId{*slot};
}

std::errc Device::destroy_cq(CqId cq) {
    return erase_unused(cqs_, cq);
}

std::size_t Device::poll_cq(CqId cq, std::span<Completion> room) {
    CompletionQueue* queue = find(cqs_, cq);
    const std::size_t count =
        queue != nullptr ? std::min<std::size_t>(room.size(), queue->entries.size()) : 0;
    for (Completion& completion : room.first(count)) {
        completion = queue->entries.pop_front();
    }
    return count;
}

bool Device::is_overrun(CqId cq) const {
    const CompletionQueue* queue = find(cqs_, cq);
    return queue != nullptr && queue->overrun;
}

void Device::lose_completion(const Completion& completion) {
    ++transport_.counters.cq_overruns;
    // One that tells of an error comes from a QP that has failed already.
    if (QueuePair* qp = qps_.find(completion.qpn); qp != nullptr && completion.status == Status::success) {
        transport_.fail_by_overrun(*qp, completion);
        egress_.schedule(*qp);
        wake(0);
    }
}

std::optional<Qpn> Device::create_qp(const QpInit& init) {
    ProtectionDomain* pd = find(pds_, init.pd);
    CompletionQueue* send_cq = find(cqs_, init.send_cq);
    CompletionQueue* receive_cq = find(cqs_, init.receive_cq);
    if (pd == nullptr || send_cq == nullptr || receive_cq == nullptr || !is_within_limits(init) ||
        tenants().check(init.share)) {
        return std::nullopt;
    }
    SharedReceiveQueue* srq = init.srq ? find_srq(*init.srq) : nullptr;
    if (init.srq && (srq == nullptr || srq->pd != pd)) {
        return std::nullopt;
    }
    QueuePair* created = qps_.create(init.qpn);
    if (created == nullptr) {
        return std::nullopt;
    }
    QueuePair& qp = *created;
    qp.pd = pd;
    qp.send_cq = send_cq;
    qp.receive_cq = receive_cq;
    qp.context = init.context;
    qp.max_sges = init.max_sges;
    qp.share = init.share;
    qp.send_queue.set_capacity(init.max_send_requests);
    qp.receive_queue.set_capacity(srq != nullptr ? 1 : init.max_receive_requests);
    qp.shared_receives = srq;
    qp.events = init.events;
    qp.places_last_byte_last = init.places_last_byte_last;
    if (init.service == Service::unreliable_datagram) {
        qp.is_datagram = true;
        qp.datagrams = std::make_unique<DatagramState>();
    }
    if (srq != nullptr) {
        ++srq->users;
    }
    ++pd->users;
    ++send_cq->users;
    ++receive_cq->users;
    transport_.timers.resize(qp.slot() + 1);
    egress_.pacer().resize(qp.slot() + 1);
    return qp.qpn;
}

std::errc Device::destroy_qp(Qpn qpn) {
    QueuePair* qp = qps_.find(qpn);
    if (qp == nullptr) {
        return std::errc::invalid_argument;
    }
    transport_.recovery.detach(*qp);
    if (qp->shared_receives != nullptr) {
        --qp->shared_receives->users;
    }
    --qp->pd->users;
    --qp->send_cq->users;
    --qp->receive_cq->users;
    transport_.timers.cancel(qp->slot());
    egress_.forget(*qp);
    qps_.erase(*qp);
    return {};
}

std::errc Device::modify_qp(Qpn qpn, const QpChange& change) {
    QueuePair* qp = qps_.find(qpn);
    if (qp == nullptr || !(qp->is_datagram ? is_valid_datagram_change : is_valid_change)(qp->state, change)) {
        return std::errc::invalid_argument;
    }
    if (change.path) {
        Path path = *change.path;
        path.flow_label =
            path.flow_label != 0 ? path.flow_label : wire::flow_label_for(qpn, *change.remote_qpn);
        const auto addressing = port_.addressing(path);
        if (!addressing) {
            return std::errc::network_unreachable;
        }
        if (*change.path_mtu > port_.settings().max_path_mtu(path.destination)) {
            return std::errc::message_size;
        }
        qp->path = wire::RocePath{*addressing};
        qp->priority = addressing->pcp;
    }
    if (change.state == QpState::reset) {
        egress_.forget(*qp);
    }
    apply_change(transport_, *qp, change);
    if (qp->is_datagram && change.send_psn) {
        qp->attributes.mtu_shift = static_cast<std::uint8_t>(std::countr_zero(settings_.path_mtu));
        qp->attributes.window = Psn::half_space;
    }
    return {};
}

std::optional<QpStatus> Device::query_qp(Qpn qpn) const {
    const QueuePair* qp = qps_.find(qpn);
    if (qp == nullptr) {
        return std::nullopt;
    }
    const std::uint32_t partial =
        qp->send_queue.empty() ? 0 : qp->offset_of(qp->send_queue[0], qp->requester.acknowledged);
    return QpStatus{qp->state,
                    qp->attributes.remote_qpn,
                    qp->responder.expected_psn,
                    qp->requester.completed_bytes + partial,
                    qp->failure,
                    qp->requester.resent_packets,
                    qp->share,
                    qp->is_datagram ? Service::unreliable_datagram : Service::reliable_connection,
                    qp->attributes.peer,
                    Psn{qp->requester.posted},
                    qp->send_queue.size(),
                    qp->requester.timed_out};
}

std::vector<Qpn> Device::qpns() const {
    std::vector<Qpn> all;
    qps_.for_each([&](const QueuePair& qp) { all.push_back(qp.qpn); });
    return all;
}

std::vector<Qpn> Device::labelled_qps(std::uint32_t label) const {
    std::vector<Qpn> labelled = qpns();
    std::erase_if(labelled, [&](Qpn qpn) { return qps_.find(qpn)->share.label != label; });
    return labelled;
}

Refusal Device::set_tenant(const TenantSettings& tenant) {
    wake(0);
    return egress_.set_tenant(tenant);
}

Refusal Device::set_share(Qpn qpn, const Share& share) {
    QueuePair* qp = qps_.find(qpn);
    Refusal refusal = qp != nullptr ? tenants().check(share) : "there is no QP " + std::to_string(qpn);
    if (!refusal) {
        egress_.set_share(*qp, share);
        wake(0);
    }
    return refusal;
}

std::errc Device::post_send(Qpn qpn, const SendRequest& request) {
    QueuePair* qp = qps_.find(qpn);
    if (qp == nullptr || qp->is_datagram) [[unlikely]] {
        return std::errc::invalid_argument;
    }
    const std::errc error = rnic::post_send(transport_, *qp, request);
    if (!qp->is_scheduled) {
        egress_.schedule(*qp);
        wake(0);
    }
    return error;
}

std::errc Device::post_send(Qpn qpn, const SendRequest& request, const Destination& destination) {
    QueuePair* qp = qps_.find(qpn);
    if (qp == nullptr || !qp->is_datagram || destination.qpn > 0xffffff ||
        destination.path.flow_label > 0xfffff) {
        return std::errc::invalid_argument;
    }
    Path path = destination.path;
    path.flow_label = path.flow_label != 0 ? path.flow_label : wire::flow_label_for(qpn, destination.qpn);
    const auto addressing = port_.addressing(path);
    if (!addressing) {
        return std::errc::network_unreachable;
    }
    const bool is_oversized =
        total_length(request.sges) > std::min(qp->mtu(), port_.settings().max_path_mtu(path.destination));
    const std::errc error = post_datagram(
        transport_, *qp, request, {*addressing, destination.qpn, destination.queue_key, is_oversized});
    egress_.schedule_datagrams(*qp);
    wake(0);
    return error;
}

std::errc Device::post_receive(Qpn qpn, const ReceiveRequest& request) {
    QueuePair* qp = qps_.find(qpn);
    return qp != nullptr ? rnic::post_receive(transport_, *qp, request) : std::errc::invalid_argument;
}

std::uint32_t Device::withdraw_unsent(Qpn qpn) {
    QueuePair* qp = qps_.find(qpn);
    return qp != nullptr && !qp->is_datagram ? rnic::withdraw_unsent(*qp) : 0;
}

}  // namespace spindrift::rnic
