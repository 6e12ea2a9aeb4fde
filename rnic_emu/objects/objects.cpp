#include "rnic_emu/objects/objects.hpp"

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

std::optional<PdId> Objects::allocate_pd(HostMemory& memory) {
    const auto slot = pds_.insert();
    if (!slot) {
        return std::nullopt;
    }
    pds_.find(*slot)->memory = &memory;
    return PdId{*slot};
}

std::errc Objects::deallocate_pd(PdId pd) {
    return erase_unused(pds_, pd);
}

std::optional<Key> Objects::register_memory(const RegionInit& init) {
    ProtectionDomain* pd = find(pds_, init.pd);
    return pd != nullptr ? nic_.transport.regions.add(init, *pd) : std::nullopt;
}

std::errc Objects::deregister_memory(Key key) {
    return nic_.transport.regions.remove(key) ? std::errc{} : std::errc::invalid_argument;
}

std::optional<CqId> Objects::create_cq(std::uint32_t capacity) {
    const auto slot = capacity > 0 && capacity <= limits::completions ? cqs_.insert() : std::nullopt;
    if (!slot) {
        return std::nullopt;
    }
    cqs_.find(*slot)->capacity = capacity;
    return CqId{*slot};
}

std::errc Objects::destroy_cq(CqId cq) {
    return erase_unused(cqs_, cq);
}

std::size_t Objects::poll_cq(CqId cq, std::span<Completion> room) {
    CompletionQueue* queue = find(cqs_, cq);
    const std::size_t count =
        queue != nullptr ? std::min<std::size_t>(room.size(), queue->entries.size()) : 0;
    for (std::uint32_t index = 0; index < count; ++index) {
        room[index] = queue->entries[index];
    }
    if (count > 0) {
        queue->entries.drop_front(static_cast<std::uint32_t>(count));
    }
    return count;
}

bool Objects::is_overrun(CqId cq) const {
    const CompletionQueue* queue = find(cqs_, cq);
    return queue != nullptr && queue->overrun;
}

std::optional<Qpn> Objects::create_qp(const QpInit& init) {
    ProtectionDomain* pd = find(pds_, init.pd);
    CompletionQueue* send_cq = find(cqs_, init.send_cq);
    CompletionQueue* receive_cq = find(cqs_, init.receive_cq);
    if (pd == nullptr || send_cq == nullptr || receive_cq == nullptr || !is_within_limits(init) ||
        tenants().check(init.share)) {
        return std::nullopt;
    }
    SharedReceiveQueue* srq = init.srq ? find_srq(*init.srq) : nullptr;
    if (init.srq && (srq == nullptr || srq->pd != pd || init.service == Service::extended_connection)) {
        return std::nullopt;
    }
    QueuePair* created = nic_.qps.create(init.qpn);
    if (created == nullptr) {
        return std::nullopt;
    }
    QueuePair& qp = *created;
    qp.home = qp.pd = pd;
    qp.owner = init.owner;
    qp.send_cq = send_cq;
    qp.receive_cq = receive_cq;
    qp.context = init.context;
    qp.max_sges = init.max_sges;
    qp.share = init.share;
    qp.send_queue.set_capacity(init.max_send_requests);
    qp.receive_queue.set_capacity(
        srq != nullptr || init.service == Service::extended_connection ? 1 : init.max_receive_requests);
    qp.shared_receives = srq;
    qp.events = init.events;
    qp.places_last_byte_last = init.places_last_byte_last;
    qp.service = init.service;
    if (qp.is_datagram()) {
        qp.datagrams = std::make_unique<DatagramState>();
    }
    if (srq != nullptr) {
        ++srq->users;
    }
    ++pd->users;
    ++send_cq->users;
    ++receive_cq->users;
    nic_.transport.timers.resize(qp.slot() + 1);
    return qp.qpn;
}

std::errc Objects::destroy_qp(Qpn qpn) {
    QueuePair* qp = nic_.qps.find(qpn);
    if (qp == nullptr) {
        return std::errc::invalid_argument;
    }
    nic_.transport.recovery.detach(*qp);
    if (qp->shared_receives != nullptr) {
        --qp->shared_receives->users;
    }
    std::erase_if(nic_.attachments, [&](const auto& each) { return each.second == qpn; });
    --qp->home->users;
    --qp->send_cq->users;
    --qp->receive_cq->users;
    nic_.transport.timers.cancel(qp->slot());
    nic_.egress.forget(*qp);
    nic_.qps.erase(*qp);
    return {};
}

std::errc Objects::modify_qp(Qpn qpn, const QpChange& change) {
    QueuePair* qp = nic_.qps.find(qpn);
    if (qp == nullptr ||
        !(qp->is_datagram() ? is_valid_datagram_change : is_valid_change)(qp->state, change)) {
        return std::errc::invalid_argument;
    }
    std::optional<wire::RoceAddressing> addressing;
    if (change.path) {
        Path path = *change.path;
        path.flow_label =
            path.flow_label != 0 ? path.flow_label : wire::flow_label_for(qpn, *change.remote_qpn);
        addressing = nic_.port.addressing(path);
        if (!addressing) {
            return std::errc::network_unreachable;
        }
        if (*change.path_mtu > nic_.port.settings().max_path_mtu(path.destination)) {
            return std::errc::message_size;
        }
        qp->path = wire::RocePath{*addressing};
        qp->priority = addressing->pcp;
    }
    if (change.state == QpState::reset) {
        nic_.egress.forget(*qp);
    }
    apply_change(nic_.transport, *qp, change);
    if (addressing) {
        nic_.egress.feedback().attach(*qp, *addressing, qp->is_plain() ? change.peer_has_receipts : false);
    }
    if (qp->is_datagram() && change.send_psn) {
        qp->attributes.mtu_shift = static_cast<std::uint8_t>(std::countr_zero(nic_.settings.path_mtu));
        qp->attributes.window = Psn::half_space;
    }
    return {};
}

std::optional<QpStatus> Objects::query_qp(Qpn qpn) const {
    const QueuePair* qp = nic_.qps.find(qpn);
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
                    qp->service,
                    qp->attributes.peer,
                    Psn{qp->requester.posted},
                    qp->send_queue.size(),
                    qp->requester.timed_out,
                    qp->requester.sent < qp->requester.posted,
                    qp->owner};
}

std::errc Objects::attach_to_group(Qpn qpn, const wire::IpAddress& group) {
    const QueuePair* qp = nic_.qps.find(qpn);
    if (qp == nullptr || !qp->is_datagram() || !group.is_multicast()) {
        return std::errc::invalid_argument;
    }
    if (nic_.attachments.size() == limits::group_attachments) {
        return std::errc::not_enough_memory;
    }
    nic_.attachments.emplace(group, qpn);
    return {};
}

std::errc Objects::detach_from_group(Qpn qpn, const wire::IpAddress& group) {
    return nic_.attachments.erase({group, qpn}) > 0 ? std::errc{} : std::errc::invalid_argument;
}

void Objects::list_hot(HotLines& hot) const {
    nic_.transport.regions.list_hot(hot);
    nic_.qps.list_hot(hot);
}

std::vector<Qpn> Objects::qpns() const {
    std::vector<Qpn> all;
    nic_.qps.for_each([&](const QueuePair& qp) { all.push_back(qp.qpn); });
    return all;
}

std::vector<Qpn> Objects::labelled_qps(std::uint32_t label) const {
    std::vector<Qpn> labelled = qpns();
    std::erase_if(labelled, [&](Qpn qpn) { return nic_.qps.find(qpn)->share.label != label; });
    return labelled;
}

Refusal Objects::set_tenant(const TenantSettings& tenant) {
    nic_.wake();
    return nic_.egress.set_tenant(tenant);
}

Refusal Objects::set_share(Qpn qpn, const Share& share) {
    QueuePair* qp = nic_.qps.find(qpn);
    Refusal refusal = qp != nullptr ? tenants().check(share) : "there is no QP " + std::to_string(qpn);
    if (!refusal) {
        nic_.egress.set_share(*qp, share);
        nic_.wake();
    }
    return refusal;
}

std::errc Objects::post_send(Qpn qpn, const SendRequest& request) {
    return post_sends(qpn, 1, [&](std::uint32_t /*index*/, auto post) { return post(request); });
}

std::errc Objects::post_send(Qpn qpn, const SendRequest& request, const Destination& destination) {
    QueuePair* qp = nic_.qps.find(qpn);
    if (qp == nullptr || !qp->is_datagram() || destination.qpn > 0xffffff ||
        destination.path.flow_label > 0xfffff) {
        return std::errc::invalid_argument;
    }
    Path path = destination.path;
    path.flow_label = path.flow_label != 0 ? path.flow_label : wire::flow_label_for(qpn, destination.qpn);
    const auto addressing = nic_.port.addressing(path, true);
    if (!addressing) {
        return std::errc::network_unreachable;
    }
    const bool is_oversized =
        total_length(request.sges) > std::min(qp->mtu(), nic_.port.settings().max_path_mtu(path.destination));
    const std::errc error = post_datagram(
        nic_.transport, *qp, request, {*addressing, destination.qpn, destination.queue_key, is_oversized});
    nic_.egress.schedule_datagrams(*qp);
    nic_.wake();
    return error;
}

std::errc Objects::post_receive(Qpn qpn, const ReceiveRequest& request) {
    QueuePair* qp = nic_.qps.find(qpn);
    return qp != nullptr ? rnic::post_receive(nic_.transport, *qp, request) : std::errc::invalid_argument;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the QP
std::uint32_t Objects::withdraw_unsent(Qpn qpn) {
    QueuePair* qp = nic_.qps.find(qpn);
    return qp != nullptr && !qp->is_datagram() ? rnic::withdraw_unsent(*qp) : 0;
}

}  // namespace spindrift::rnic
