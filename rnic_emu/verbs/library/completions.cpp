// Completion queues, with both ways to poll them.
#include <thread>

#include "rnic_emu/verbs/library/objects.hpp"

namespace spindrift::rnic::verbs {
namespace {

// By the values of `Status` and of `Operation`.
constexpr std::array statuses{IBV_WC_SUCCESS,           IBV_WC_WR_FLUSH_ERR, IBV_WC_LOC_LEN_ERR,
                              IBV_WC_LOC_PROT_ERR,      IBV_WC_BAD_RESP_ERR, IBV_WC_REM_INV_REQ_ERR,
                              IBV_WC_REM_ACCESS_ERR,    IBV_WC_REM_OP_ERR,   IBV_WC_RETRY_EXC_ERR,
                              IBV_WC_RNR_RETRY_EXC_ERR, IBV_WC_LOC_QP_OP_ERR};
constexpr std::array opcodes{IBV_WC_SEND,      IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ,         IBV_WC_FETCH_ADD,
                             IBV_WC_COMP_SWAP, IBV_WC_RECV,       IBV_WC_RECV_RDMA_WITH_IMM};
static_assert(statuses.size() == static_cast<std::size_t>(Status::local_operation_error) + 1);
static_assert(opcodes.size() == static_cast<std::size_t>(Operation::receive_write_immediate) + 1);

void translate(const CompletionSlot& slot, ibv_wc& completion) {
    completion = {.wr_id = slot.id,
                  .status = statuses[static_cast<std::size_t>(slot.status)],
                  .opcode = opcodes[static_cast<std::size_t>(slot.operation)],
                  .byte_len = slot.length,
                  .qp_num = slot.qpn,
                  .src_qp = slot.source_qpn,
                  .wc_flags = ((slot.flags & flag::has_immediate) != 0 ? unsigned{IBV_WC_WITH_IMM} : 0U) |
                              (slot.network != Network::none ? unsigned{IBV_WC_GRH} : 0U),
                  // A ConnectX tells the IP version here, and UCX relies on it.
                  .sl = static_cast<std::uint8_t>(slot.network)};
    completion.imm_data = htobe32(slot.immediate);
    if ((slot.flags & flag::invalidates) != 0) [[unlikely]] {
        completion.wc_flags |= IBV_WC_WITH_INV;
        completion.invalidated_rkey = slot.immediate;
    } else if ((slot.flags & flag::binds) != 0) [[unlikely]] {
        completion.opcode = IBV_WC_BIND_MW;
        completion.status =
            slot.status == Status::local_operation_error ? IBV_WC_MW_BIND_ERR : completion.status;
    } else if ((slot.flags & flag::unbinds) != 0) [[unlikely]] {
        completion.opcode = IBV_WC_LOCAL_INV;
    }
}

/// How many, or a negative errno value. The queue is locked.
int take(Cq& cq, std::span<ibv_wc> room) {
    Context& context = Context::of(cq.context);
    if (const int error = context.follow_fork()) {
        return -fail_errno(error);
    }
    RingHeader& header = cq.ring.header();
    const bool is_overrun = header.is_overrun.load() != 0;
    const std::uint32_t produced = header.produced.load();
    std::uint32_t consumed = header.consumed.load(std::memory_order_relaxed);
    const auto count = std::min<std::size_t>(room.size(), produced - consumed);
    for (ibv_wc& completion : room.first(count)) {
        const auto& slot = cq.ring.at<CompletionSlot>(consumed++);
        translate(slot, completion);
        cq.current_time_ns = slot.time_ns;
        if (!context.has_data(slot.placement)) [[unlikely]] {
            completion.status = IBV_WC_LOC_PROT_ERR;
        }
        context.freed(slot.work_ring).store(slot.retired, std::memory_order_release);
    }
    if (count > 0 || room.empty()) {
        header.consumed.store(consumed, std::memory_order_release);
        cq.empty_polls = 0;
        return static_cast<int>(count);
    }
    if (is_overrun || context.has_lost_rnic()) {
        return -fail_errno(is_overrun ? EOVERFLOW : ENODEV);
    }
    ++cq.empty_polls;
    return 0;
}

/// The RNIC that this program waits for may be waiting for this CPU.
int take_or_yield(Cq& cq, std::unique_lock<std::mutex>& lock, std::span<ibv_wc> room) {
    constexpr std::uint32_t polls_between_yields = 8;
    const int count = take(cq, room);
    if (count == 0 && cq.empty_polls % polls_between_yields == polls_between_yields - 1) {
        lock.unlock();
        std::this_thread::yield();
    }
    return count;
}

int poll_cq(ibv_cq* queue, int most, ibv_wc* completions) {
    Cq& cq = Cq::of(queue);
    std::unique_lock lock{cq.lock};
    return take_or_yield(cq, lock, {completions, static_cast<std::size_t>(std::max(most, 0))});
}

int request_notification(ibv_cq* queue, int solicited_only) {
    Cq& cq = Cq::of(queue);
    const std::lock_guard lock{cq.lock};
    std::atomic<Arming>& arming = cq.ring.header().arming;
    if (Arming off = Arming::off; solicited_only != 0) {
        arming.compare_exchange_strong(off, Arming::solicited);
    } else {
        arming = Arming::any;
    }
    return 0;
}

int step(Cq& cq, int count) {
    cq.wr_id = cq.current.wr_id;
    cq.status = cq.current.status;
    if (count < 0) {
        return -count;
    }
    return count == 0 ? ENOENT : 0;
}

template <auto Field>
auto read_field(ibv_cq_ex* cq) {
    return static_cast<Cq*>(cq)->current.*Field;
}

void install_extended_poll(Cq& made) {
    made.start_poll = [](ibv_cq_ex* queue, ibv_poll_cq_attr* attributes) {
        Cq& cq = *static_cast<Cq*>(queue);
        std::unique_lock lock{cq.lock};
        const int count = attributes->comp_mask == 0 ? take_or_yield(cq, lock, {&cq.current, 1}) : -EINVAL;
        if (count <= 0) {
            return count == 0 ? ENOENT : -count;
        }
        lock.release();
        return step(cq, count);
    };
    made.next_poll = [](ibv_cq_ex* queue) {
        Cq& cq = *static_cast<Cq*>(queue);
        return step(cq, take(cq, {&cq.current, 1}));
    };
    made.end_poll = [](ibv_cq_ex* cq) { static_cast<Cq*>(cq)->lock.unlock(); };
    made.read_opcode = read_field<&ibv_wc::opcode>;
    made.read_vendor_err = read_field<&ibv_wc::vendor_err>;
    made.read_byte_len = read_field<&ibv_wc::byte_len>;
    made.read_imm_data = [](ibv_cq_ex* cq) { return static_cast<Cq*>(cq)->current.imm_data; };
    made.read_qp_num = read_field<&ibv_wc::qp_num>;
    made.read_src_qp = read_field<&ibv_wc::src_qp>;
    made.read_wc_flags = read_field<&ibv_wc::wc_flags>;
    made.read_slid = [](ibv_cq_ex* /*cq*/) { return 0U; };
    made.read_completion_ts = [](ibv_cq_ex* cq) -> std::uint64_t {
        return static_cast<Cq*>(cq)->current_time_ns;
    };
    made.read_completion_wallclock_ns = [](ibv_cq_ex* cq) -> std::uint64_t {
        return Context::of(cq->context).epoch_ns + static_cast<Cq*>(cq)->current_time_ns;
    };
    made.read_sl = read_field<&ibv_wc::sl>;
    made.read_dlid_path_bits = read_field<&ibv_wc::dlid_path_bits>;
}

ibv_cq_ex* create_cq(ibv_context* device, ibv_cq_init_attr_ex* init) {
    const std::uint32_t flags = (init->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? init->flags : 0;
    constexpr std::uint64_t fields = std::uint64_t{IBV_WC_STANDARD_FLAGS} |
                                     IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
                                     IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
    if ((init->wc_flags & ~fields) != 0 || (init->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ||
        (flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0) {
        return fail_null(refuse(EOPNOTSUPP,
                                "ibv_create_cq_ex: wc_flags is %#lx, comp_mask %#x and flags %#x; the device "
                                "has the standard fields, timestamps and SINGLE_THREADED",
                                init->wc_flags, init->comp_mask, flags));
    }
    if (init->cqe == 0 || init->cqe > caps::completions) {
        return fail_null(refuse(EINVAL, "ibv_create_cq: cqe is %d, and must be from 1 to %u",
                                static_cast<int>(init->cqe), caps::completions));
    }
    if (init->comp_vector != 0 || (init->channel != nullptr && init->channel->context != device)) {
        return fail_null(refuse(
            EINVAL,
            "ibv_create_cq: comp_vector is %u and must be 0, and a channel must be of the same context",
            init->comp_vector));
    }
    Context& context = Context::of(device);
    auto cq = std::make_unique<Cq>();
    cq->cookie = context.new_cookie();
    os::Descriptor memory;
    const Handle channel =
        init->channel != nullptr ? static_cast<CompletionChannel*>(init->channel)->handle : no_handle;
    const auto [error, created] = context.ask(CreateCq{cq->cookie, init->cqe, channel}, {&memory, 1});
    if (error != 0) {
        return fail_null(error);
    }
    const RingShape shape = RingShape::of_completions(init->cqe);
    cq->memory = {memory, shape.bytes()};
    if (!cq->memory) {
        context.destroy(Kind::cq, created.handle);
        return fail_null(ENOMEM);
    }
    cq->ring = {cq->memory.data(), shape};
    cq->context = device;
    cq->channel = init->channel;
    cq->cq_context = init->cq_context;
    cq->handle = created.handle;
    cq->cqe = static_cast<int>(init->cqe);
    if (cq->channel != nullptr) {
        ++std::atomic_ref{cq->channel->refcnt};
    }
    install_extended_poll(*cq);
    context.cqs.enter(cq->cookie, *cq);
    return cq.release();
}

}  // namespace

void Cq::purge(Qpn qpn) {
    const std::lock_guard guard{lock};
    const std::uint32_t produced = ring.header().produced.load();
    const std::uint32_t consumed = ring.header().consumed.load();
    // The others move up, so that the room is free again at once.
    std::uint32_t kept = produced;
    for (std::uint32_t index = produced; index != consumed;) {
        if (const CompletionSlot slot = ring.at<CompletionSlot>(--index); slot.qpn != qpn) {
            ring.at<CompletionSlot>(--kept) = slot;
        }
    }
    ring.header().consumed.store(kept);
}

void install_completions(Context& context) {
    context.context.ops.poll_cq = poll_cq;
    context.context.ops.req_notify_cq = request_notification;
    context.create_cq_ex = create_cq;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    os::Descriptor end;
    const auto [error, created] = Context::of(context).ask(CreateChannel{}, {&end, 1});
    if (error != 0 || !end) {
        return fail_null(error != 0 ? error : EMFILE);
    }
    return new CompletionChannel{{context, end.release()}, created.handle};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    const auto* own = static_cast<CompletionChannel*>(channel);
    if (std::atomic_ref{channel->refcnt} > 0) {
        return fail_errno(refuse(EBUSY, "ibv_destroy_comp_channel: a CQ still uses it"));
    }
    own->reader.set_closed(true);
    const int error = Context::of(channel->context).destroy(Kind::channel, own->handle);
    if (error == 0) {
        close(channel->fd);
        delete own;
    }
    return fail_errno(error);
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
    ibv_cq_init_attr_ex init{static_cast<std::uint32_t>(cqe), cq_context, channel,
                             static_cast<std::uint32_t>(comp_vector)};
    return ibv_cq_ex_to_cq(create_cq(context, &init));
}

int ibv_resize_cq(ibv_cq* cq, int cqe) {
    Cq& own = Cq::of(cq);
    const std::lock_guard lock{own.lock};
    // It never shrinks, as verbs allow: requests that are still under way would overrun it.
    const auto capacity = static_cast<std::uint32_t>(cqe > 0 ? std::max(cqe, cq->cqe) : 0);
    os::Descriptor memory;
    if (const int error = Context::of(cq->context).ask(ResizeCq{cq->handle, capacity}, {&memory, 1}).error) {
        return fail_errno(error);
    }
    const RingShape shape = RingShape::of_completions(capacity);
    os::Mapping mapping{memory, shape.bytes()};
    if (!mapping) {
        // The RNIC has left the old ring, so that must not look merely empty.
        own.ring.header().is_overrun = 1;
        return fail_errno(ENOMEM);
    }
    own.ring = {mapping.data(), shape};
    own.memory = std::move(mapping);
    cq->cqe = static_cast<int>(capacity);
    const std::uint32_t unpolled = own.ring.header().produced - own.ring.header().consumed;
    return fail_errno(unpolled > static_cast<std::uint32_t>(cqe) ? EINVAL : 0);
}

int ibv_destroy_cq(ibv_cq* cq) {
    Context& context = Context::of(cq->context);
    const int error = context.destroy(Kind::cq, cq->handle);
    if (Cq& own = Cq::of(cq); error == 0) {
        context.cqs.leave(own.cookie, own);
        if (cq->channel != nullptr) {
            --std::atomic_ref{cq->channel->refcnt};
        }
        delete &own;
    }
    return fail_errno(error == EBUSY ? refuse(error, "ibv_destroy_cq: a QP or an SRQ still uses it") : error);
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
