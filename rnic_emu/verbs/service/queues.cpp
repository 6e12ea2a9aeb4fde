// The data path.
#include "rnic_emu/verbs/service/queues.hpp"

namespace spindrift::rnic::verbs {
namespace {

/// The barrier keeps the compiler from reading the original again after the copy has been checked.
template <typename T>
void copy_once(std::span<T> copy, const void* original) {
    std::memcpy(copy.data(), original, copy.size_bytes());
    asm volatile("" : : "r"(copy.data()) : "memory");
}

}  // namespace

Path path_of(const PathFields& fields) {
    return {.destination = fields.destination,
            .traffic_class = wire::traffic_class(fields.traffic_class >> 2, wire::Ecn::ect0),
            // Programs written for InfiniBand leave it at 0 or 1, which no router would pass.
            .hop_limit = fields.hop_limit > 1 ? fields.hop_limit : Path{}.hop_limit,
            .flow_label = fields.flow_label & 0xfffff,
            .source = fields.source.is_unspecified() ? std::nullopt : std::optional{fields.source}};
}

void Queues::take_requests() {
    doorbells().answer([&](std::uint32_t bell) {
        if (Qp* qp = qps_.find(bell)) {
            take(*qp);
        } else if (Srq* srq = srqs_.find(bell - caps::queue_pairs)) {
            take(*srq);
        }
    });
}

void Queues::take(Qp& qp) {
    const auto post_receive = [&](const ReceiveRequest& request) {
        return device_.post_receive(qp.qpn, request);
    };
    if (!qp.is_broken && !(take_receives(qp.receives, post_receive) && take_sends(qp))) {
        qp.is_broken = true;
        log_failure(qp, "its work queue held nonsense, or a receive that it could not take");
        device_.fail_qp(qp.qpn);
        notices_.send(Notice{Notice::What::queue_event, AsyncEvent::Kind::fatal, qp.cookie});
    }
}

void Queues::take(Srq& srq) {
    const auto post_receive = [&](const ReceiveRequest& request) {
        return device_.post_srq_receive(srq.id, request);
    };
    if (!srq.is_broken && !take_receives(srq.receives, post_receive)) {
        srq.is_broken = true;
        notices_.send(Notice{.what = Notice::What::srq_error, .cookie = srq.cookie});
    }
}

template <typename Post>
bool Queues::take_receives(WorkRing& receives, Post post) {
    const std::uint32_t produced = receives.ring.header().produced.load(std::memory_order_acquire);
    if (produced - receives.taken > receives.ring.capacity()) {
        return false;
    }
    for (; receives.taken != produced; ++receives.taken) {
        const auto& shared = receives.ring.at<ReceiveSlot>(receives.taken);
        ReceiveSlot slot;
        copy_once(std::span<ReceiveSlot>{&slot, 1}, &shared);
        if (slot.count > receives.sges) {
            return false;
        }
        std::array<Sge, limits::sges> room;
        const std::span sges = std::span{room}.first(slot.count);
        copy_once(sges, &shared + 1);
        if (post({slot.id, sges}) != std::errc{}) {
            return false;
        }
        note_target(receives, slot.id, sges);
    }
    return true;
}

bool Queues::take_sends(Qp& qp) {
    WorkRing& sends = qp.sends;
    const std::uint32_t produced = sends.ring.header().produced.load(std::memory_order_acquire);
    if (produced - sends.taken > sends.ring.capacity() - (sends.taken - sends.retired)) {
        return false;
    }
    while (sends.taken != produced) {
        SendSlot slot;
        copy_once(std::span<SendSlot>{&slot, 1}, &sends.ring.at<SendSlot>(sends.taken));
        if ((slot.flags & (flag::binds | flag::unbinds)) != 0) [[unlikely]] {
            qp.is_stalled = sends.retired != sends.taken;
            if (qp.is_stalled) {
                break;
            }
            ++sends.taken;
            act_on_window(qp, slot);
        } else if (post(qp, sends.taken++, slot) != std::errc{}) [[unlikely]] {
            log_failure(
                qp,
                "it cannot carry a request: an atomic needs one SGE of 8 bytes, a READ or an atomic needs "
                "max_rd_atomic above 0, a message has at most 2 GiB, and a datagram needs a route");
            refuse(qp, slot, Status::local_operation_error);
        }
    }
    return true;
}

void Queues::refuse(Qp& qp, const SendSlot& slot, Status status) {
    // Those before it are flushed first, so that completions keep their order.
    device_.fail_qp(qp.qpn);
    deliver();
    qp.sends.retire_up_to(qp.sends.taken);
    push(*qp.send_cq, qp, {.id = slot.id, .qpn = qp.qpn, .status = status}, {},
         slot.flags & (flag::binds | flag::unbinds));
}

void Queues::act_on_window(Qp& qp, const SendSlot& slot) {
    const bool binds = (slot.flags & flag::binds) != 0;
    if (device_.query_qp(qp.qpn)->state != QpState::ready_to_send) {
        refuse(qp, slot, Status::flushed);
    } else if (!(binds ? windows_.bind(slot.key, slot.window, qp.qpn, qp.pd)
                       : windows_.unbind(slot.key, qp.pd))) {
        log_failure(qp, binds
                            ? "a window must lie within a region of its domain that has IBV_ACCESS_MW_BIND, "
                              "and local write access if peers are to write; one of type 2 must be "
                              "invalidated before it is bound again"
                            : "only the present key of a window of type 2 in its domain can be invalidated");
        refuse(qp, slot, Status::local_operation_error);
    } else {
        qp.sends.retire_up_to(qp.sends.taken);
        if ((slot.flags & flag::signalled) != 0) {
            push(*qp.send_cq, qp, {.id = slot.id, .qpn = qp.qpn}, {}, binds ? flag::binds : flag::unbinds);
        }
    }
}

void Queues::log_failure(Qp& qp, std::string_view cause) {
    const QpStatus status = *device_.query_qp(qp.qpn);
    if ((status.failure || !cause.empty()) && !std::exchange(qp.is_failure_logged, true)) {
        owner_.log(qp.qpn, status, cause);
    }
}

void Queues::count_usage() {
    for (Handle handle = 0; handle < qps_.used_end(); ++handle) {
        if (const Qp* qp = qps_.find(handle)) {
            count_usage(*qp);
        }
    }
}

/// The target of WRITEs and READs gets no completion.
void Queues::count_usage(const Qp& qp) {
    owner_.usage.has_crossed |=
        qp.first_remote_psn && *qp.first_remote_psn != device_.query_qp(qp.qpn)->expected_psn;
}

std::errc Queues::post(Qp& qp, std::uint32_t index, const SendSlot& slot) {
    const bool is_inline = (slot.flags & flag::is_inline) != 0;
    if (slot.count > (is_inline ? qp.inline_bytes : qp.sends.sges)) {
        return std::errc::invalid_argument;
    }
    std::array<Sge, limits::sges> room;
    const std::span sges = std::span{room}.first(is_inline ? 1 : slot.count);
    if (is_inline) {
        sges[0] = {qp.sends.ring.offset_of(index) + sizeof slot, slot.count, qp.inline_key};
    } else {
        copy_once(sges, &qp.sends.ring.at<SendSlot>(index) + 1);
    }
    // Each is signalled to the device, so that we can count those that are done.
    SendRequest request{.id = slot.id,
                        .operation = slot.operation,
                        .sges = sges,
                        .immediate = (slot.flags & (flag::has_immediate | flag::invalidates)) != 0
                                         ? std::optional{slot.immediate}
                                         : std::nullopt,
                        .fenced = (slot.flags & flag::fenced) != 0,
                        .solicited = (slot.flags & flag::solicited) != 0,
                        .invalidates = (slot.flags & flag::invalidates) != 0,
                        .remote_srq = slot.datagram_qpn};
    if (qp.service == Service::unreliable_datagram) {
        owner_.usage.has_crossed |= !device_.port().interface().owns(slot.datagram_path.destination);
        return device_.post_send(qp.qpn, request, {path_of(slot.datagram_path), slot.datagram_qpn, slot.key});
    }
    request.remote_address = slot.remote.address;
    request.rkey = slot.key;
    request.compare = slot.remote.compare;
    request.swap_or_add = slot.remote.swap_or_add;
    const std::errc error = device_.post_send(qp.qpn, request);
    if (error == std::errc{} && slot.operation >= Operation::read) {
        note_target(qp.sends, slot.id, sges);
    }
    return error;
}

void Queues::note_target(WorkRing& work, std::uint64_t id, std::span<const Sge> sges) const {
    while (sges.size() > 1 && (regions_.tag_of(sges[0].lkey) & ProcessMemory::shared) != 0) {
        sges = sges.subspan(1);
    }
    // What a QP has drawn from an SRQ never completes if the QP is reset.
    if (work.targets.size() > std::size_t{2} * work.ring.capacity() + qps_.used_end()) [[unlikely]] {
        work.targets.pop_front();
    }
    work.targets.push_back({id, sges.empty() ? 0 : sges[0].lkey});
}

Placement Queues::take_placement(WorkRing& work, const Completion& completion) {
    // Only an SRQ's complete out of order.
    const auto target = std::ranges::find(work.targets, completion.id, &Target::id);
    if (target == work.targets.end()) {
        return {};
    }
    const Key key = target->key;
    work.targets.erase(target);
    const std::uint32_t forks = doorbells().forks();
    if (forks == 0 || completion.status != Status::success ||
        (completion.operation >= Operation::receive && completion.length == 0)) {
        return {};
    }
    // A completion does not tell a WRITE's rkey.
    const std::uint32_t tag =
        completion.operation == Operation::receive_write_immediate ? sole_target_ : regions_.tag_of(key);
    return {(tag & ProcessMemory::shared) == 0 ? memory_.pid_of(tag) : 0, forks};
}

void Queues::deliver() {
    sole_target_ = memory_.take_sole_target();
    std::array<Completion, max_burst> room;
    while (const std::size_t count = device_.poll_cq(device_cq_, room)) {
        for (const Completion& completion : std::span{room}.first(count)) {
            hand_over(completion);
        }
    }
    publish();
    while (!events_.empty()) [[unlikely]] {
        const AsyncEvent event = events_.pop_front();
        const auto handle = static_cast<Handle>(event.context);
        if (event.context < srq_context) {
            log_failure(*qps_.find(handle));
        }
        notices_.send(
            Notice{Notice::What::queue_event, event.kind,
                   event.context >= srq_context ? srqs_.find(handle)->cookie : qps_.find(handle)->cookie});
    }
}

void Queues::hand_over(const Completion& completion) {
    Qp& qp = *qps_.find(static_cast<Handle>(completion.qp_context));
    const bool has_succeeded = completion.status == Status::success;
    if (!has_succeeded) [[unlikely]] {
        log_failure(qp);
    }
    if (completion.operation >= Operation::receive) {
        hand_over_receive(qp, completion);
        return;
    }
    owner_.usage.messages += has_succeeded ? 1 : 0;
    owner_.usage.bytes += has_succeeded ? completion.length : 0;
    owner_.usage.has_crossed |= qp.first_remote_psn.has_value() && has_succeeded;
    const bool is_signalled = (qp.sends.ring.at<SendSlot>(qp.sends.retired).flags & flag::signalled) != 0;
    qp.sends.retire_up_to(qp.sends.retired + 1);
    const Placement placement =
        completion.operation >= Operation::read ? take_placement(qp.sends, completion) : Placement{};
    if (is_signalled || !has_succeeded) {
        push(*qp.send_cq, qp, completion, placement);
    }
    if (qp.is_stalled && qp.sends.retired == qp.sends.taken) [[unlikely]] {
        doorbells().ring(qp.handle);
    }
}

void Queues::hand_over_receive(Qp& qp, const Completion& completion) {
    Srq* srq = qp.srq;
    if (qp.service == Service::extended_connection) [[unlikely]] {
        const auto found = xrc_srqs_.find(SrqId{completion.source_qpn});
        if (found == xrc_srqs_.end()) {
            return;
        }
        srq = found->second;
    }
    if (completion.has_invalidated) [[unlikely]] {
        windows_.unbind(completion.immediate, srq != nullptr ? srq->pd : qp.pd);
    }
    if (completion.network != Network::none && !owner_.usage.has_crossed) [[unlikely]] {
        owner_.usage.has_crossed =
            !device_.port().talks_to_itself() || !device_.query_qp(completion.source_qpn);
    }
    if (srq != nullptr) {
        retire_drawn(*srq);
    } else {
        qp.receives.retire_up_to(qp.receives.retired + 1);
    }
    push(srq != nullptr && srq->cq != nullptr ? *srq->cq : *qp.receive_cq, qp, completion,
         take_placement(srq != nullptr ? srq->receives : qp.receives, completion),
         (completion.has_immediate ? flag::has_immediate : 0) |
             (completion.has_invalidated ? flag::invalidates : 0));
}

void Queues::retire_drawn(Srq& srq) {
    srq.receives.retire_up_to(srq.receives.taken - device_.query_srq(srq.id)->posted);
}

void Queues::push(Cq& cq, const Qp& qp, const Completion& completion, Placement placement,
                  std::uint8_t flags) {
    const bool is_receive = completion.operation >= Operation::receive;
    if (cq.produced - cq.seen_consumed >= cq.ring.capacity() && !cq.is_overrun) {
        cq.seen_consumed = cq.ring.header().consumed.load(std::memory_order_acquire);
        if (cq.produced - cq.seen_consumed >= cq.ring.capacity()) {
            cq.is_overrun = true;
            cq.ring.header().produced.store(cq.produced);
            cq.ring.header().is_overrun.store(1);
            notices_.send(Notice{.what = Notice::What::cq_overrun, .cookie = cq.cookie});
        }
    }
    if (cq.is_overrun) [[unlikely]] {
        device_.lose_completion(completion);
        return;
    }
    cq.ring.at<CompletionSlot>(cq.produced++) = {
        completion.id,
        completion.qpn,
        completion.length,
        completion.immediate,
        completion.source_qpn,
        completion.status,
        completion.operation,
        completion.network,
        flags,
        work_ring_of(qp.handle, is_receive),
        static_cast<std::uint16_t>((is_receive ? qp.receives : qp.sends).retired),
        placement,
        (device_.now() - Time{}).nanoseconds()};
    if (cq.wakes == Arming::off) {
        cq.wakes = Arming::any;
        unpublished_.push_back(&cq);
    }
    if (completion.solicited || completion.status != Status::success) {
        cq.wakes = Arming::solicited;
    }
}

void Queues::publish() {
    for (Cq* cq : unpublished_) {
        RingHeader& header = cq->ring.header();
        const Arming wakes = std::exchange(cq->wakes, Arming::off);
        if (!cq->channel) {
            header.produced.store(cq->produced, std::memory_order_release);
            continue;
        }
        // Either the program's poll after arming sees this count, or we see its arming.
        header.produced.store(cq->produced);
        if (header.arming.load() >= wakes) {
            header.arming.store(Arming::off);
            cq->channel->send(cq->cookie);
        }
    }
    unpublished_.clear();
}

}  // namespace spindrift::rnic::verbs
