// Posting: the classic lists of work requests, and the extended calls that build them one by one.
#include <cstring>

#include "rnic_emu/verbs/library/objects.hpp"

/// Under the virtual clock, the library that keeps the time has it.
extern "C" [[gnu::weak]] void spindrift_clock_catch_up();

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
    if (spindrift_clock_catch_up != nullptr) {
        spindrift_clock_catch_up();
    }
    work.begin();
    const int error = Context::of(context).follow_fork();
    return error == 0 && Context::of(context).has_lost_rnic() ? ENODEV : error;
}

int begin_send(Qp& qp, SendSlot*& slot, std::uint64_t id, Operation operation, unsigned flags) {
    const bool fetches = operation >= Operation::read;
    const ibv_qp& base = qp.qp_base;
    if (base.state < IBV_QPS_RTS) {
        return refuse(EINVAL, "ibv_post_send: QP %#08x is in %s, and sends only in RTS", base.qp_num,
                      name_of(base.state));
    }
    if ((qp.is_datagram() && operation != Operation::send) || (base.qp_type == IBV_QPT_UC && fetches) ||
        (flags & IBV_SEND_IP_CSUM) != 0) {
        return refuse(EINVAL,
                      "ibv_post_send: QP %#08x cannot take this opcode or flag: UD only SENDs, UC also "
                      "WRITEs, and none has IP_CSUM",
                      base.qp_num);
    }
    if (qp.sends.is_full()) {
        return refuse(ENOMEM,
                      "ibv_post_send: QP %#08x has its max_send_wr of %u outstanding; a slot is free once "
                      "its completion or a later one is polled",
                      base.qp_num, qp.cap.max_send_wr);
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
        return refuse(EINVAL, "ibv_post_send: a datagram needs an address handle and a UD QP");
    }
    slot.datagram_path = static_cast<const Ah*>(ah)->path;
    slot.datagram_qpn = qpn;
    slot.key = queue_key;
    return 0;
}

int set_sges(const Qp& qp, SendSlot& slot, const ibv_sge* list, std::size_t count) {
    if (count > qp.sends.sges) {
        return refuse(EINVAL, "ibv_post_send: num_sge is %zu, above the QP's max_send_sge of %u", count,
                      qp.sends.sges);
    }
    put_sges(qp.qp_base.context, {list, count}, &slot + 1);
    slot.count = static_cast<std::uint16_t>(count);
    return 0;
}

int add_inline(const Qp& qp, SendSlot& slot, const void* data, std::size_t length) {
    if (length > qp.cap.max_inline_data - slot.count || slot.operation >= Operation::read) {
        return refuse(EINVAL,
                      "ibv_post_send: %zu bytes are inline; the QP's max_inline_data is %u, and only for a "
                      "SEND or a WRITE",
                      slot.count + length, qp.cap.max_inline_data);
    }
    std::copy_n(static_cast<const std::byte*>(data), length,
                reinterpret_cast<std::byte*>(&slot + 1) + slot.count);
    slot.count = static_cast<std::uint16_t>(slot.count + length);
    slot.flags |= flag::is_inline;
    return 0;
}

int set_invalidation(const Qp& qp, SendSlot& slot, std::uint8_t which, Key key) {
    if (qp.is_datagram() || (which == flag::invalidates && qp.qp_base.qp_type == IBV_QPT_UC)) {
        return refuse(EINVAL,
                      "ibv_post_send: UD has no windows, and only a reliable QP can SEND with invalidate");
    }
    slot.flags |= which;
    slot.key = slot.immediate = key;
    return 0;
}

int set_window(const Qp& qp, SendSlot& slot, const ibv_mw* window, Key next_key,
               const ibv_mw_bind_info* place) {
    if (window == nullptr || (place->mr == nullptr && place->length > 0)) {
        return refuse(EINVAL, "ibv_post_send: a bind needs a window and a region");
    }
    slot.window = {place->addr,
                   place->length,
                   place->mr != nullptr ? place->mr->lkey : 0,
                   next_key,
                   static_cast<Access>(place->mw_access_flags & static_cast<unsigned>(Access::all)),
                   (place->mw_access_flags & IBV_ACCESS_ZERO_BASED) != 0};
    return set_invalidation(qp, slot, flag::binds, window->handle);
}

int set_remote_srq(const Qp& /*qp*/, SendSlot& slot, std::uint32_t number) {
    slot.datagram_qpn = number;
    return 0;
}

int put_send(Qp& qp, const ibv_send_wr& request) {
    // By the values of `ibv_wr_opcode`. Requests on windows pass for WRITEs.
    constexpr std::array operations{
        Operation::write,        Operation::write,     Operation::send,  Operation::send,  Operation::read,
        Operation::compare_swap, Operation::fetch_add, Operation::write, Operation::write, Operation::send};
    if (static_cast<std::size_t>(request.opcode) >= operations.size()) {
        return refuse(EOPNOTSUPP, "ibv_post_send: the device lacks opcode %d", request.opcode);
    }
    const Operation operation = operations[request.opcode];
    SendSlot* slot = nullptr;
    int error =
        request.num_sge < 0 ? EINVAL : begin_send(qp, slot, request.wr_id, operation, request.send_flags);
    if (error != 0) {
        return error;
    }
    if (request.opcode == IBV_WR_BIND_MW) {
        return set_window(qp, *slot, request.bind_mw.mw, request.bind_mw.rkey, &request.bind_mw.bind_info);
    }
    if (request.opcode == IBV_WR_LOCAL_INV) {
        return set_invalidation(qp, *slot, flag::unbinds, request.invalidate_rkey);
    }
    slot->datagram_qpn = request.qp_type.xrc.remote_srqn;
    if (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM || request.opcode == IBV_WR_SEND_WITH_IMM) {
        set_immediate(*slot, request.imm_data);
    }
    const auto& atomic = request.wr.atomic;
    if (request.opcode == IBV_WR_SEND_WITH_INV) {
        error = set_invalidation(qp, *slot, flag::invalidates, request.invalidate_rkey);
    } else if (qp.is_datagram()) {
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
        return refuse(EINVAL, "a receive's num_sge is %d, above its queue's limit of %u", request.num_sge,
                      receives.sges);
    }
    if (receives.is_full()) {
        return refuse(ENOMEM, "a receive queue already has the %u requests that it was made for",
                      receives.ring.capacity());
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
                   ? refuse(EINVAL, "ibv_post_recv: QP %#08x %s", base->qp_num,
                            base->srq != nullptr ? "takes its receives from an SRQ"
                                                 : "is in RESET, and takes receives from INIT on")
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

int bind_window(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* details) {
    ibv_send_wr request{.wr_id = details->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = details->send_flags};
    request.bind_mw = {window, ibv_inc_rkey(window->rkey), details->bind_info};
    const int error = post_send(qp, &request, nullptr);
    window->rkey = error == 0 ? request.bind_mw.rkey : window->rkey;
    return error;
}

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
    qp.wr_send_inv = [](ibv_qp_ex* base, uint32_t rkey) {
        begin(base, Operation::send);
        amend(base, set_invalidation, flag::invalidates, rkey);
    };
    qp.wr_local_inv = [](ibv_qp_ex* base, uint32_t rkey) {
        begin(base, Operation::write);
        amend(base, set_invalidation, flag::unbinds, rkey);
    };
    qp.wr_bind_mw = [](ibv_qp_ex* base, ibv_mw* window, uint32_t rkey, const ibv_mw_bind_info* place) {
        begin(base, Operation::write);
        amend(base, set_window, window, rkey, place);
    };
    qp.wr_set_xrc_srqn = [](ibv_qp_ex* base, uint32_t number) { amend(base, set_remote_srq, number); };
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
