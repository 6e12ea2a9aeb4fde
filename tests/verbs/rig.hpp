// What most cases need of verbs and of the CM. Nothing is freed before the program ends.
#pragma once

#include <span>

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "tests/verbs/cases.hpp"

namespace spindrift::test {

inline constexpr std::uint32_t queue_key = 0x1234;
inline constexpr std::uint32_t queue_depth = 16;

struct Buffer {
    ibv_sge sge(std::uint32_t length) const { return {address(), length, mr->lkey}; }
    std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(bytes.data()); }

    std::span<std::uint8_t> bytes;
    ibv_mr* mr;
};

bool is_all(const Buffer& buffer, std::uint8_t value);

/// Two RC QPs that are connected to each other.
struct Loop {
    ibv_qp* requester;
    ibv_qp* responder;
};

struct Rig {
    Rig();

    /// Zeros in pages of their own, with every right.
    Buffer buffer(std::size_t length, bool is_shared = false) const;
    ibv_cq* new_cq(int capacity = 64, ibv_comp_channel* channel = nullptr) const;
    /// An RC QP with a CQ of its own.
    ibv_qp* new_qp() const;
    /// To a QP of the same RNIC.
    void connect(ibv_qp* qp, std::uint32_t peer) const;
    /// Each QP has a CQ of its own, unless the responder is given one.
    Loop loop(ibv_cq* responder_cq = nullptr, ibv_srq* srq = nullptr) const;
    /// Ready to send.
    ibv_qp* datagram_qp() const;
    ibv_ah_attr way_to_itself() const;
    /// Waits for the next one, which must be of this type.
    ibv_async_event take_event(ibv_event_type type) const;

    ibv_context* context;
    ibv_pd* pd;
};

void post(ibv_qp* qp, ibv_wr_opcode opcode, ibv_sge local, std::uint64_t address = 0, std::uint32_t rkey = 0);
void post_receive(ibv_qp* qp, ibv_sge local);
/// Of the QP's next completion.
ibv_wc_status next_status(const ibv_qp* qp);

/// With a channel of its own.
rdma_cm_id* new_cm_id(rdma_port_space space = RDMA_PS_TCP);
rdma_cm_id* listen_on(std::uint16_t port, rdma_port_space space = RDMA_PS_TCP, int backlog = 0);

}  // namespace spindrift::test
