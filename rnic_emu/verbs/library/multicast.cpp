// UD multicast. Switches flood it, so joining a group sends nothing.
#include "common/wire/cm.hpp"
#include "rnic_emu/verbs/library/cm.hpp"

namespace spindrift::rnic::verbs {

void CmId::finish_joining(const wire::IpAddress& group, rdma_cm_event& joined) {
    const auto found = groups.find(group);
    const Membership membership = found != groups.end() ? found->second : Membership{};
    ibv_ah_attr address = address_attributes();
    address.grh.dgid = gid_of(group);
    joined.param.ud = {membership.context, 0, address, wire::multicast_qpn, wire::datagram_service_queue_key};
    if (const int error =
            qp != nullptr && membership.receives ? ibv_attach_mcast(qp, &address.grh.dgid, 0) : 0) {
        joined.event = RDMA_CM_EVENT_MULTICAST_ERROR;
        joined.status = -error;
    }
}

extern "C" {

int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t /*lid*/) {
    const wire::IpAddress group = address_of(*gid);
    if (!Qp::of(qp).is_datagram() || !group.is_multicast()) {
        return fail_errno(refuse(EINVAL, "ibv_attach_mcast: it needs a UD QP and a multicast GID, and has %s",
                                 to_string(group).c_str()));
    }
    const int error = Context::of(qp->context).ask(AttachQp{qp->handle, group, 1}).error;
    if (error == 0) {
        Qp::of(qp).groups.insert(group);
    }
    return fail_errno(error);
}

int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t /*lid*/) {
    const wire::IpAddress group = address_of(*gid);
    if (Qp::of(qp).groups.erase(group) == 0) {
        return fail_errno(
            refuse(EINVAL, "ibv_detach_mcast: the QP is not attached to %s", to_string(group).c_str()));
    }
    const int error = Context::of(qp->context).ask(AttachQp{qp->handle, group, 0}).error;
    return fail_errno(error == ENODEV ? 0 : error);
}

int rdma_join_multicast_ex(rdma_cm_id* id, rdma_cm_join_mc_attr_ex* mc_join_attr, void* context) {
    CmId& own = CmId::of(id);
    const auto group = SocketAddress::read(mc_join_attr->addr);
    if (!group || !group->address.is_multicast() || !own.is_datagram() || id->verbs == nullptr) {
        return fail_negative(refuse(EINVAL,
                                    "rdma_join_multicast: it needs a multicast address, and an id of "
                                    "RDMA_PS_UDP that is bound or resolved"));
    }
    if (!own.groups
             .emplace(group->address, CmId::Membership{context, mc_join_attr->join_flags !=
                                                                    RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER})
             .second) {
        return fail_negative(refuse(EADDRINUSE, "rdma_join_multicast: the id has joined %s already",
                                    to_string(group->address).c_str()));
    }
    return fail_negative(own.finish_call(own.call(
        CmCall::Verb::echo, {.echoed = CmNotice::What::joined, .route = {.path = {group->address}}})));
}

int rdma_join_multicast(rdma_cm_id* id, sockaddr* addr, void* context) {
    rdma_cm_join_mc_attr_ex attributes{.join_flags = RDMA_MC_JOIN_FLAG_FULLMEMBER, .addr = addr};
    return rdma_join_multicast_ex(id, &attributes, context);
}

int rdma_leave_multicast(rdma_cm_id* id, sockaddr* addr) {
    const auto group = SocketAddress::read(addr);
    if (!group || CmId::of(id).groups.erase(group->address) == 0) {
        return fail_negative(refuse(EADDRNOTAVAIL, "rdma_leave_multicast: the id has not joined that group"));
    }
    const ibv_gid gid = gid_of(group->address);
    return id->qp != nullptr && Qp::of(id->qp).groups.contains(group->address)
               ? fail_negative(ibv_detach_mcast(id->qp, &gid, 0))
               : 0;
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
