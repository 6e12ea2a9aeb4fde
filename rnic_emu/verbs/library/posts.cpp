// Posting: the classic lists of work requests, and the extended calls that build them one by one.
#include <cstring>

#include "rnic_emu/verbs/library/objects.hpp"

namespace spindrift::rnic::verbs {
namespace {

static_assert(sizeof(ibv_sge) == sizeof(Sge) && offsetof(ibv_sge, lkey) == offsetof(Sge, lkey));

void put_sges(ibv_context* context, std::span<const ibv_sge> list, void* place) {
    const std::span sges{static_cast<ibv_sge*>(place), list.size()};
    std::ranges::copy(list, sges.begin());
    Context::of(context).use_own_keys(sges);
}

// These give errno values. A slot counts only once its ring is published.

/// The ring is locked.
int begin_posting(ibv_context* context, WorkRing& work) {
    work.begin();
    const int error = Context::of(context).follow_fork();
    return error == 0 && Context::of(context).has_lost_rnic() ? ENODEV : error;
}

int begin_send(Qp& qp, SendSlot*& slot, std::uint64_t id, Operation operation, unsigned flags) {
    const bool fetches = operation >= Operation::read;
    if (qp.qp_base.state < IBV_QPS_RTS || (qp.is_datagram() && operation != Operation::send) ||
        (flags & IBV_SEND_IP_CSUM) != 0) {
        return EINVAL;
    }
    if (qp.sends.is_full()) {
        return ENOMEM;
    }
    slot = &qp.sends.ring.at<SendSlot>(qp.sends.produced);
    slot->id = id;
    slot->operation = operation;
    slot->count = 0;
    slot->flags =
        static_cast<std::uint8_t>(((flags & IBV_SEND_SIGNALED) != 0 || qp.signals_all ? flag::signalled : 0) |
                                  ((flags & IBV_SEND_FENCE) != 0 ? flag::fenced : 0) |
                                  ((flags & IBV_SEND_SOLICITED) != 0 && !fetches ? flag::solicited : 0));
    return 0;
}

void set_immediate(SendSlot& slot, __be32 immediate) {
    slot.immediate = be32toh(immediate);
    slot.flags |= flag::has_immediate;
}

void set_remote(SendSlot& slot, std::uint32_t rkey, const SendSlot::Remote& remote) {
    slot.key = rkey;
    slot.remote = remote;
}

int set_destination(const Qp& qp, SendSlot& slot, const ibv_ah* ah, Qpn qpn, std::uint32_t queue_key) {
    if (ah == nullptr || !qp.is_datagram()) {
        return EINVAL;
    }
    slot.datagram_path = static_cast<const Ah*>(ah)->path;
    slot.datagram_qpn = qpn;
    slot.key = queue_key;
    return 0;
}

int set_sges(const Qp& qp, SendSlot& slot, const ibv_sge* list, std::size_t count) {
    if (count > qp.sends.sges) {
        return EINVAL;
    }
    put_sges(qp.qp_base.context, {list, count}, &slot + 1);
    slot.count = static_cast<std::uint16_t>(count);
    return 0;
}

int add_inline(const Qp& qp, SendSlot& slot, const void* data, std::size_t length) {
    if (length > qp.cap.max_inline_data - slot.count || slot.operation >= Operation::read) {
        return EINVAL;
    }
    std::copy_n(static_cast<const std::byte*>(data), length,
                reinterpret_cast<std::byte*>(&slot + 1) + slot.count);
    slot.count = static_cast<std::uint16_t>(slot.count + length);
    slot.flags |= flag::is_inline;
    return 0;
}

int put_send(Qp& qp, const ibv_send_wr& request) {
    // By the values of `ibv_wr_opcode`.
    constexpr std::array operations{Operation::write,    Operation::write, Operation::send,
                                    Operation::send,     Operation::read,  Operation::compare_swap,
                                    Operation::fetch_add};
    if (static_cast<std::size_t>(request.opcode) >= operations.size()) {
        return EOPNOTSUPP;
    }
    const Operation operation = operations[request.opcode];
    SendSlot* slot = nullptr;
    int error =
        request.num_sge < 0 ? EINVAL : begin_send(qp, slot, request.wr_id, operation, request.send_flags);
    if (error != 0) {
        return error;
    }
    if (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM || request.opcode == IBV_WR_SEND_WITH_IMM) {
        set_immediate(*slot, request.imm_data);
    }
    const auto& atomic = request.wr.atomic;
    if (qp.is_datagram()) {
        error =
            set_destination(qp, *slot, request.wr.ud.ah, request.wr.ud.remote_qpn, request.wr.ud.remote_qkey);
    } else if (operation > Operation::read) {
        set_remote(*slot, atomic.rkey,
                   {atomic.remote_addr, atomic.compare_add,
                    operation == Operation::fetch_add ? atomic.compare_add : atomic.swap});
    } else {
        set_remote(*slot, request.wr.rdma.rkey, {request.wr.rdma.remote_addr});
    }
    if ((request.send_flags & IBV_SEND_INLINE) == 0 || operation >= Operation::read) {
        return error != 0 ? error : set_sges(qp, *slot, request.sg_list, request.num_sge);
    }
    for (const ibv_sge& sge : std::span{request.sg_list, static_cast<std::size_t>(request.num_sge)}) {
        error = error != 0 ? error : add_inline(qp, *slot, std::bit_cast<const void*>(sge.addr), sge.length);
    }
    return error;
}

int put_receive(ibv_context* context, WorkRing& receives, const ibv_recv_wr& request) {
    if (static_cast<std::uint32_t>(request.num_sge) > receives.sges) {
        return EINVAL;
    }
    if (receives.is_full()) {
        return ENOMEM;
    }
    auto& slot = receives.ring.at<ReceiveSlot>(receives.produced) = {
        request.wr_id, static_cast<std::uint64_t>(request.num_sge)};
    put_sges(context, {request.sg_list, slot.count}, &slot + 1);
    return 0;
}

template <typename Request, typename Put>
int post_list(ibv_context* context, WorkRing& work, std::uint32_t bell, Request* request, Request** refused,
              Put put) {
    const std::lock_guard lock{work.lock};
    int error = begin_posting(context, work);
    for (; error == 0 && request != nullptr && (error = put(*request)) == 0; request = request->next) {
        ++work.produced;
    }
    work.publish(Context::of(context), bell);
    if (error != 0 && refused != nullptr) {
        *refused = request;
    }
    return fail_errno(error);
}

int post_send(ibv_qp* base, ibv_send_wr* list, ibv_send_wr** refused) {
    Qp& qp = Qp::of(base);
    return post_list(base->context, qp.sends, base->handle, list, refused,
                     [&](const ibv_send_wr& request) { return put_send(qp, request); });
}

int post_receive(ibv_qp* base, ibv_recv_wr* list, ibv_recv_wr** refused) {
    WorkRing& receives = Qp::of(base).receives;
    return post_list(base->context, receives, base->handle, list, refused, [&](const ibv_recv_wr& request) {
        return base->state == IBV_QPS_RESET || base->srq != nullptr
                   ? EINVAL
                   : put_receive(base->context, receives, request);
    });
}

int post_shared_receive(ibv_srq* base, ibv_recv_wr* list, ibv_recv_wr** refused) {
    WorkRing& receives = static_cast<Srq*>(base)->receives;
    return post_list(
        base->context, receives, caps::queue_pairs + base->handle, list, refused,
        [&](const ibv_recv_wr& request) { return put_receive(base->context, receives, request); });
}

/// Begins a request of the batch. After an error the batch takes nothing more.
void begin(ibv_qp_ex* base, Operation operation, std::uint32_t rkey = 0, const SendSlot::Remote& remote = {},
           std::optional<__be32> immediate = std::nullopt) {
    Qp& qp = *static_cast<Qp*>(base);
    Qp::Batch& batch = qp.batch;
    batch.error =
        batch.error != 0 ? batch.error : begin_send(qp, batch.last, qp.wr_id, operation, qp.wr_flags);
    if (batch.error == 0) {
        ++qp.sends.produced;
        set_remote(*batch.last, rkey, remote);
        if (immediate) {
            set_immediate(*batch.last, *immediate);
        }
    }
}

template <typename Set, typename... Arguments>
void amend(ibv_qp_ex* base, Set set, Arguments... arguments) {
    Qp& qp = *static_cast<Qp*>(base);
    if (qp.batch.error == 0) {
        qp.batch.error = qp.batch.last != nullptr ? set(qp, *qp.batch.last, arguments...) : EINVAL;
    }
}

int end_batch(ibv_qp_ex* base, bool is_wanted) {
    Qp& qp = *static_cast<Qp*>(base);
    const std::lock_guard lock{qp.sends.lock, std::adopt_lock};
    if (is_wanted && qp.batch.error == 0) {
        qp.sends.publish(Context::of(qp.qp_base.context), qp.qp_base.handle);
    } else {
        qp.sends.produced = qp.batch.first;
    }
    return qp.batch.error;
}

}  // namespace

void install_posts(Context& context) {
    context.context.ops.post_send = post_send;
    context.context.ops.post_recv = post_receive;
    context.context.ops.post_srq_recv = post_shared_receive;
}

void install_work_requests(Qp& qp) {
    using std::size_t, std::uint32_t, std::uint64_t;
    qp.wr_start = [](ibv_qp_ex* base) {
        Qp& own = *static_cast<Qp*>(base);
        own.sends.lock.lock();
        const int error = begin_posting(own.qp_base.context, own.sends);
        own.batch = {own.sends.produced, error};
    };
    qp.wr_complete = [](ibv_qp_ex* base) { return end_batch(base, true); };
    qp.wr_abort = [](ibv_qp_ex* base) { end_batch(base, false); };
    qp.wr_send = [](ibv_qp_ex* base) { begin(base, Operation::send); };
    qp.wr_send_imm = [](ibv_qp_ex* base, __be32 data) { begin(base, Operation::send, 0, {}, data); };
    qp.wr_rdma_read = [](ibv_qp_ex* base, uint32_t rkey, uint64_t at) {
        begin(base, Operation::read, rkey, {at});
    };
    qp.wr_rdma_write = [](ibv_qp_ex* base, uint32_t rkey, uint64_t at) {
        begin(base, Operation::write, rkey, {at});
    };
    qp.wr_rdma_write_imm = [](ibv_qp_ex* base, uint32_t rkey, uint64_t at, __be32 data) {
        begin(base, Operation::write, rkey, {at}, data);
    };
    qp.wr_atomic_cmp_swp = [](ibv_qp_ex* base, uint32_t rkey, uint64_t at, uint64_t compare, uint64_t swap) {
        begin(base, Operation::compare_swap, rkey, {at, compare, swap});
    };
    qp.wr_atomic_fetch_add = [](ibv_qp_ex* base, uint32_t rkey, uint64_t at, uint64_t add) {
        begin(base, Operation::fetch_add, rkey, {at, 0, add});
    };
    qp.wr_set_ud_addr = [](ibv_qp_ex* base, ibv_ah* ah, uint32_t qpn, uint32_t queue_key) {
        amend(base, set_destination, ah, qpn, queue_key);
    };
    qp.wr_set_sge_list = [](ibv_qp_ex* base, size_t count, const ibv_sge* list) {
        amend(base, set_sges, list, count);
    };
    qp.wr_set_sge = [](ibv_qp_ex* base, uint32_t lkey, uint64_t address, uint32_t length) {
        const ibv_sge sge{address, length, lkey};
        amend(base, set_sges, &sge, size_t{1});
    };
    qp.wr_set_inline_data = [](ibv_qp_ex* base, void* data, size_t length) {
        amend(base, add_inline, data, length);
    };
    qp.wr_set_inline_data_list = [](ibv_qp_ex* base, size_t count, const ibv_data_buf* list) {
        for (const ibv_data_buf& buffer : std::span{list, count}) {
            amend(base, add_inline, buffer.addr, buffer.length);
        }
    };
}

}  // namespace spindrift::rnic::verbs
