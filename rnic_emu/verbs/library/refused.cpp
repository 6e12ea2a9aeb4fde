// What this device lacks. Left to the real libraries, these calls would take our objects for the kernel's.
#include "rnic_emu/verbs/library/context.hpp"

namespace spindrift::rnic::verbs {

// They look at no argument, so one function serves all that fail in the same way.
extern "C" {
void* refuse_with_null() {
    return fail_null(EOPNOTSUPP);
}
int refuse_with_errno() {
    return fail_errno(EOPNOTSUPP);
}
int refuse_with_negative() {
    return fail_negative(EOPNOTSUPP);
}
}

}  // namespace spindrift::rnic::verbs

#define SPINDRIFT_REFUSE(name, way) asm(".globl " #name "\n.type " #name ", %function\n.set " #name ", " #way)

SPINDRIFT_REFUSE(ibv_import_device, refuse_with_null);
SPINDRIFT_REFUSE(ibv_import_dm, refuse_with_null);
SPINDRIFT_REFUSE(ibv_import_mr, refuse_with_null);
SPINDRIFT_REFUSE(ibv_import_pd, refuse_with_null);
SPINDRIFT_REFUSE(ibv_unimport_dm, refuse_with_null);
SPINDRIFT_REFUSE(ibv_unimport_mr, refuse_with_null);
SPINDRIFT_REFUSE(ibv_unimport_pd, refuse_with_null);
SPINDRIFT_REFUSE(ibv_reg_dmabuf_mr, refuse_with_null);
SPINDRIFT_REFUSE(ibv_attach_mcast, refuse_with_errno);
SPINDRIFT_REFUSE(ibv_detach_mcast, refuse_with_errno);
SPINDRIFT_REFUSE(ibv_query_ece, refuse_with_errno);
SPINDRIFT_REFUSE(ibv_set_ece, refuse_with_errno);
SPINDRIFT_REFUSE(ibv_resolve_eth_l2_from_gid, refuse_with_errno);
SPINDRIFT_REFUSE(rdma_get_remote_ece, refuse_with_negative);
SPINDRIFT_REFUSE(rdma_set_local_ece, refuse_with_negative);
SPINDRIFT_REFUSE(rdma_reject_ece, refuse_with_negative);
SPINDRIFT_REFUSE(rdma_join_multicast, refuse_with_negative);
SPINDRIFT_REFUSE(rdma_join_multicast_ex, refuse_with_negative);
SPINDRIFT_REFUSE(rdma_leave_multicast, refuse_with_negative);
SPINDRIFT_REFUSE(rsocket, refuse_with_negative);
