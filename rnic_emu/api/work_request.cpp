#include "rnic_emu/api/work_request.hpp"

namespace spindrift::rnic {
namespace {

struct StatusText {
    std::string_view name;
    std::string_view cause;
};

StatusText text_of(Status status) {
    switch (status) {
        case Status::success:
            break;
        case Status::flushed:
            return {"IBV_WC_WR_FLUSH_ERR", "the QP was disconnected, or an earlier request failed"};
        case Status::local_length_error:
            return {"IBV_WC_LOC_LEN_ERR", "the message is longer than the receive that was posted for it"};
        case Status::local_protection_error:
            return {"IBV_WC_LOC_PROT_ERR", "a local buffer is not registered with that key and access"};
        case Status::bad_response:
            return {"IBV_WC_BAD_RESP_ERR", "the response does not fit the request; the path MTUs may differ"};
        case Status::remote_invalid_request:
            return {
                "IBV_WC_REM_INV_REQ_ERR",
                "the responder refused the request's opcode, length or alignment; the path MTUs may differ"};
        case Status::remote_access_error:
            return {"IBV_WC_REM_ACCESS_ERR", "the rkey, the range or the access rights are wrong"};
        case Status::remote_operational_error:
            return {"IBV_WC_REM_OP_ERR", "the responder could not reach its own memory"};
        case Status::retry_exceeded:
            return {"IBV_WC_RETRY_EXC_ERR",
                    "the peer is dead or cut off, or the path loses most frames, or all of this size, or a "
                    "higher priority starves it"};
        case Status::rnr_retry_exceeded:
            return {"IBV_WC_RNR_RETRY_EXC_ERR", "the peer posts no receives"};
        case Status::local_operation_error:
            return {"IBV_WC_LOC_QP_OP_ERR", "the request does not suit the QP"};
    }
    return {"IBV_WC_SUCCESS", "nothing went wrong"};
}

}  // namespace

std::string_view name(Status status) {
    return text_of(status).name;
}

std::string_view likely_cause(Status status) {
    return text_of(status).cause;
}

}  // namespace spindrift::rnic
