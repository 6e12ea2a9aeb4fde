// What this device lacks. Left to the real libraries, these calls would take our objects for the kernel's.
#include "rnic_emu/verbs/library/context.hpp"

// They look at no argument. The label keeps each apart from its declaration.
#define SPINDRIFT_REFUSE(name, fail)                                    \
    decltype(fail(0)) refused_##name() __asm__(#name);                  \
    decltype(fail(0)) refused_##name() {                                \
        return fail(refuse(EOPNOTSUPP, #name ": the device lacks it")); \
    }

namespace spindrift::rnic::verbs {
namespace {

void* fail_pointer(int error) {
    return fail_null(error);
}

}  // namespace

SPINDRIFT_REFUSE(ibv_import_device, fail_pointer)
SPINDRIFT_REFUSE(ibv_import_dm, fail_pointer)
SPINDRIFT_REFUSE(ibv_import_mr, fail_pointer)
SPINDRIFT_REFUSE(ibv_import_pd, fail_pointer)
SPINDRIFT_REFUSE(ibv_unimport_dm, fail_pointer)
SPINDRIFT_REFUSE(ibv_unimport_mr, fail_pointer)
SPINDRIFT_REFUSE(ibv_unimport_pd, fail_pointer)
SPINDRIFT_REFUSE(ibv_reg_dmabuf_mr, fail_pointer)
SPINDRIFT_REFUSE(ibv_query_ece, fail_errno)
SPINDRIFT_REFUSE(ibv_set_ece, fail_errno)
SPINDRIFT_REFUSE(ibv_resolve_eth_l2_from_gid, fail_errno)
SPINDRIFT_REFUSE(rdma_get_remote_ece, fail_negative)
SPINDRIFT_REFUSE(rdma_set_local_ece, fail_negative)
SPINDRIFT_REFUSE(rdma_reject_ece, fail_negative)

}  // namespace spindrift::rnic::verbs
