// Making, changing and ending a program's resources. It can name only its own.
#include "rnic_emu/verbs/service/queues.hpp"

namespace spindrift::rnic::verbs {
namespace {

constexpr std::errc invalid = std::errc::invalid_argument;
constexpr std::errc no_room = std::errc::not_enough_memory;

CqId create_device_cq(Device& device) {
    if (const auto cq = device.create_cq(limits::completions)) {
        return *cq;
    }
    throw std::bad_alloc{};
}

QpChange change_of(const ModifyQp& command, const PeerExtensions& peer) {
    QpChange change{.state = command.state};
    if ((command.given & ModifyQp::with_access) != 0) {
        change.access = command.access;
    }
    if ((command.given & ModifyQp::with_queue_key) != 0) {
        change.queue_key = command.queue_key;
    }
    if ((command.given & ModifyQp::with_rnr_timer) != 0) {
        change.rnr_timer_code = command.rnr_timer_code;
    }
    if ((command.given & ModifyQp::with_receiving) != 0) {
        change.path = path_of(command.path);
        change.path_mtu = command.path_mtu;
        change.remote_qpn = command.remote_qpn;
        change.receive_psn = Psn{command.receive_psn};
        change.responder_resources = command.responder_resources;
        change.peer_has_recovery = peer.has_recovery;
        change.peer_has_receipts = peer.has_receipts;
    }
    if ((command.given & ModifyQp::with_send_psn) != 0) {
        change.send_psn = Psn{command.send_psn};
    }
    if ((command.given & ModifyQp::with_retries) != 0) {
        change.ack_timeout = ack_timeout_of(command.ack_timeout_code);
        change.retry_count = command.retry_count;
        change.rnr_retry_count = command.rnr_retry_count;
        change.initiator_depth = command.initiator_depth;
    }
    return change;
}

}  // namespace

Queues::Queues(Device& device, const Owner& owner, os::Mapping doorbells, Channel& notices)
    : device_(device),
      owner_(owner),
      doorbells_(std::move(doorbells)),
      notices_(notices),
      device_cq_(create_device_cq(device)) {}

Queues::~Queues() {
    notices_.take_back<Notice>([](const Notice& /*notice*/) { return true; });
    for (Handle handle = 0; handle < qps_.used_end(); ++handle) {
        destroy_qp(handle);
    }
    for (Handle handle = 0; handle < srqs_.used_end(); ++handle) {
        destroy_srq(handle);
    }
    windows_.clear();
    regions_.clear();
    for (const Handle pd : pds_) {
        device_.deallocate_pd(PdId{pd});
    }
    device_.destroy_cq(device_cq_);
}

void Queues::end_process(Process process) {
    memory_.remove(process);
    regions_.hand_down();
}

std::optional<Qpn> Queues::qpn_of(Handle qp) {
    const Qp* found = qps_.find(qp);
    return found != nullptr ? std::optional{found->qpn} : std::nullopt;
}

os::Mapping Queues::map_rings(std::size_t bytes, Outcome& outcome) const {
    os::Descriptor memory =
        ring_bytes_ + bytes <= caps::ring_bytes ? os::create_shared_memory(bytes) : os::Descriptor{};
    os::Mapping mapping{memory, bytes};
    outcome.error = mapping ? std::errc{} : no_room;
    outcome.passed[0] = std::move(memory);
    return mapping;
}

Outcome Queues::run(const AllocatePd& /*command*/, Created& reply) {
    const auto pd = pds_.size() < caps::protection_domains ? device_.allocate_pd(memory_) : std::nullopt;
    if (!pd) {
        return {no_room};
    }
    pds_.insert(reply.handle = static_cast<Handle>(*pd));
    return {};
}

Outcome Queues::run(const RegisterMemory& command, Created& reply, Process process) {
    if (windows_.is_any_bound_to(command.replaced)) {
        return {std::errc::device_or_resource_busy};
    }
    return {pds_.contains(command.pd) ? regions_.add(command, process, reply.handle) : invalid};
}

Outcome Queues::run(const AllocateWindow& command, Created& reply) {
    return {pds_.contains(command.pd) ? windows_.add(command, reply.handle) : invalid};
}

Outcome Queues::run(const InheritMemory& command, InheritMemory::Reply& reply, Process process) {
    return {regions_.inherit(command.key, process, reply)};
}

Outcome Queues::run(const CreateChannel& /*command*/, Created& reply) {
    auto made = std::make_shared<Channel>();
    os::Descriptor end = channels_.size() < caps::channels ? made->open() : os::Descriptor{};
    if (!end) {
        return {std::errc::too_many_files_open};
    }
    channels_[reply.handle = next_channel_++] = std::move(made);
    return {{}, {std::move(end)}};
}

std::shared_ptr<Channel> Queues::channel(Handle handle) const {
    const auto found = channels_.find(handle);
    return found != channels_.end() ? found->second : nullptr;
}

bool Queues::flush_channels() {
    return std::ranges::none_of(channels_, [](const auto& entry) {
        entry.second->flush();
        return entry.second->has_overflowed();
    });
}

Outcome Queues::run(const CreateCq& command, Created& reply) {
    if (command.capacity == 0 || command.capacity > caps::completions ||
        (command.channel != no_handle && !channel(command.channel))) {
        return {invalid};
    }
    const RingShape shape = RingShape::of_completions(command.capacity);
    Outcome outcome;
    os::Mapping memory = map_rings(shape.bytes(), outcome);
    const auto handle = memory ? cqs_.insert() : std::nullopt;
    if (!handle) {
        return {no_room};
    }
    ring_bytes_ += memory.length();
    const Ring ring{memory.data(), shape};
    *cqs_.find(reply.handle = *handle) = {std::move(memory), ring, channel(command.channel), command.cookie};
    return outcome;
}

Outcome Queues::run(const ResizeCq& command, Nothing& /*reply*/) {
    Cq* cq = cqs_.find(command.cq);
    const std::uint32_t consumed = cq != nullptr ? cq->ring.header().consumed.load() : 0;
    if (cq == nullptr || command.capacity == 0 || command.capacity > caps::completions || cq->is_overrun ||
        cq->produced - consumed > command.capacity) {
        return {invalid};
    }
    const RingShape shape = RingShape::of_completions(command.capacity);
    Outcome outcome;
    if (os::Mapping memory = map_rings(shape.bytes(), outcome)) {
        const Ring ring{memory.data(), shape};
        for (std::uint32_t index = consumed; index != cq->produced; ++index) {
            ring.at<CompletionSlot>(index) = cq->ring.at<CompletionSlot>(index);
        }
        ring.header().produced = cq->produced;
        ring.header().consumed = cq->seen_consumed = consumed;
        ring.header().arming = cq->ring.header().arming.load();
        ring_bytes_ += memory.length() - cq->memory.length();
        cq->ring = ring;
        cq->memory = std::move(memory);
    }
    return outcome;
}

Outcome Queues::run(const CreateSrq& command, CreateSrq::Reply& reply) {
    const bool is_extended = command.xrc_domain != no_handle;
    Cq* cq = is_extended ? cqs_.find(command.cq) : nullptr;
    if (!pds_.contains(command.pd) ||
        (is_extended && (cq == nullptr || !pds_.contains(command.xrc_domain))) || command.capacity == 0 ||
        command.capacity > limits::work_requests || command.sges > limits::sges) {
        return {invalid};
    }
    const RingShape shape = RingShape::of_receives(command.capacity, command.sges);
    Outcome outcome;
    os::Mapping memory = map_rings(shape.bytes(), outcome);
    const auto handle = memory ? srqs_.insert() : std::nullopt;
    if (!handle) {
        return {no_room};
    }
    const auto id =
        device_.create_srq({PdId{command.pd}, command.capacity, command.sges, srq_context | *handle, &events_,
                            is_extended ? std::optional{PdId{command.xrc_domain}} : std::nullopt});
    if (!id) {
        srqs_.erase(*handle);
        return {no_room};
    }
    ring_bytes_ += memory.length();
    const WorkRing receives{{memory.data(), shape}, command.sges};
    Srq& srq =
        *srqs_.find(*handle) = {std::move(memory), receives, *id, command.cookie, cq, PdId{command.pd}};
    if (is_extended) {
        ++cq->users;
        xrc_srqs_[*id] = &srq;
    }
    reply = {*handle, static_cast<std::uint32_t>(*id)};
    return outcome;
}

Outcome Queues::run(const CreateQp& command, CreateQp::Reply& reply, Process process) {
    Qp qp{.send_cq = cqs_.find(command.send_cq),
          .receive_cq = cqs_.find(command.receive_cq),
          .srq = srqs_.find(command.srq),
          .cookie = command.cookie,
          .inline_bytes = command.inline_bytes,
          .pd = PdId{command.pd},
          .service = command.service};
    const bool has_its_cqs = command.service == Service::extended_connection
                                 ? qp.receive_cq == nullptr && qp.srq == nullptr && command.receives == 0 &&
                                       (qp.send_cq != nullptr || command.sends == 0)
                                 : qp.send_cq != nullptr && qp.receive_cq != nullptr &&
                                       (qp.srq == nullptr || qp.srq->cq == nullptr);
    const std::uint32_t sges = std::max({command.send_sges, command.receive_sges, 1U});
    if (!pds_.contains(command.pd) || !has_its_cqs || command.service > Service::unreliable_datagram ||
        (qp.srq == nullptr && command.srq != no_handle) ||
        std::max(command.sends, command.receives) > limits::work_requests || sges > limits::sges ||
        command.inline_bytes > caps::inline_bytes) {
        return {invalid};
    }
    Outcome outcome;
    const std::size_t send_bytes = command.send_shape().bytes();
    qp.memory = map_rings(send_bytes + command.receive_shape().bytes(), outcome);
    const auto handle = qp.memory ? qps_.insert() : std::nullopt;
    if (!handle) {
        return {no_room};
    }
    const auto key = device_.register_memory({.pd = PdId{command.pd},
                                              .address = LocalMemory::address_of(qp.memory.data()),
                                              .length = send_bytes,
                                              .iova = 0,
                                              .tag = ProcessMemory::own_memory});
    const auto qpn =
        !key ? std::nullopt
             : device_.create_qp({.pd = PdId{command.pd},
                                  .send_cq = device_cq_,
                                  .receive_cq = device_cq_,
                                  .max_send_requests = command.sends,
                                  .max_receive_requests = command.receives,
                                  .max_sges = sges,
                                  .context = *handle,
                                  .qpn = next_qpn_ != 0 ? std::optional{next_qpn_} : std::nullopt,
                                  .share = owner_.share,
                                  .service = qp.service,
                                  .srq = qp.srq != nullptr ? std::optional{qp.srq->id} : std::nullopt,
                                  .events = &events_,
                                  .places_last_byte_last = true,
                                  .owner = memory_.pid_of(process)});
    if (!qpn) {
        device_.deregister_memory(key.value_or(0));
        qps_.erase(*handle);
        return {next_qpn_ != 0 ? std::errc::address_in_use : no_room};
    }
    next_qpn_ += next_qpn_ != 0 ? 1 : 0;
    qp.sends = {{qp.memory.data(), command.send_shape()}, command.send_sges};
    qp.receives = {{qp.memory.data() + send_bytes, command.receive_shape()}, command.receive_sges};
    qp.handle = *handle;
    qp.qpn = *qpn;
    qp.inline_key = *key;
    for (Cq* cq : {qp.send_cq, qp.receive_cq}) {
        if (cq != nullptr) {
            ++cq->users;
        }
    }
    ring_bytes_ += qp.memory.length();
    *qps_.find(*handle) = std::move(qp);
    reply = {*handle, *qpn};
    return outcome;
}

Outcome Queues::run(const ModifyQp& command, const PeerExtensions& peer) {
    // Such a Q_Key is for management, and would let a program forge the CM's messages.
    if ((command.given & ModifyQp::with_queue_key) != 0 && command.queue_key >> 31 != 0) {
        return {std::errc::operation_not_permitted};
    }
    Qp* qp = qps_.find(command.qp);
    if (qp == nullptr) {
        return {invalid};
    }
    count_usage(*qp);
    const QpChange change = change_of(command, peer);
    const std::errc error = device_.modify_qp(qp->qpn, change);
    if (error == std::errc{} && change.path && !device_.port().interface().owns(change.path->destination)) {
        qp->first_remote_psn = change.receive_psn;
    }
    if (error == std::errc{} && command.state == QpState::reset) {
        qp->is_broken = qp->is_stalled = qp->is_failure_logged = false;
        qp->first_remote_psn.reset();
        for (WorkRing* work : {&qp->sends, &qp->receives}) {
            work->retire_up_to(work->taken = work->ring.header().produced.load());
            work->targets.clear();
        }
        if (qp->srq != nullptr) {
            retire_drawn(*qp->srq);
        }
    }
    return {error};
}

Outcome Queues::run(const AttachQp& command, Nothing& /*reply*/) {
    const Qp* qp = qps_.find(command.qp);
    if (qp == nullptr) {
        return {invalid};
    }
    return {command.attaches != 0 ? device_.attach_to_group(qp->qpn, command.group)
                                  : device_.detach_from_group(qp->qpn, command.group)};
}

Outcome Queues::run(const QueryQp& command, QueryQp::Reply& reply) {
    const Qp* qp = qps_.find(command.qp);
    if (qp == nullptr) {
        return {invalid};
    }
    const QpStatus status = *device_.query_qp(qp->qpn);
    reply = {status.state, status.expected_psn.value(), status.next_psn.value()};
    return {};
}

Outcome Queues::run(const ArmSrq& command, Nothing& /*reply*/) {
    const Srq* srq = srqs_.find(command.srq);
    return {srq != nullptr ? device_.arm_srq(srq->id, command.limit) : invalid};
}

Outcome Queues::run(const QuerySrq& command, SrqStatus& reply) {
    const Srq* srq = srqs_.find(command.srq);
    if (srq == nullptr) {
        return {invalid};
    }
    reply = *device_.query_srq(srq->id);
    return {};
}

Outcome Queues::run(const Destroy& command, Nothing& /*reply*/) {
    const Handle handle = command.handle;
    switch (command.kind) {
        case Kind::pd: {
            const std::errc error = pds_.contains(handle) ? device_.deallocate_pd(PdId{handle}) : invalid;
            if (error == std::errc{}) {
                pds_.erase(handle);
            }
            return {error};
        }
        case Kind::region:
            return {windows_.is_any_bound_to(handle) ? std::errc::device_or_resource_busy
                                                     : regions_.remove(handle)};
        case Kind::window:
            return {windows_.remove(handle)};
        case Kind::channel:
            // Our own two references aside, it must be unused, or it would no longer count against the cap.
            if (channel(handle).use_count() > 2) {
                return {std::errc::device_or_resource_busy};
            }
            return {channels_.erase(handle) > 0 ? std::errc{} : invalid};
        case Kind::cq:
            return {destroy_cq(handle)};
        case Kind::srq:
            return {destroy_srq(handle)};
        case Kind::qp:
            return {destroy_qp(handle)};
        default:
            return {invalid};
    }
}

void Queues::take_back_notices(Cookie cookie) {
    notices_.take_back<Notice>([&](const Notice& notice) { return notice.cookie == cookie; });
}

std::errc Queues::destroy_cq(Handle handle) {
    const Cq* cq = cqs_.find(handle);
    if (cq == nullptr || cq->users > 0) {
        return cq == nullptr ? invalid : std::errc::device_or_resource_busy;
    }
    if (cq->channel) {
        cq->channel->take_back<Cookie>([&](Cookie cookie) { return cookie == cq->cookie; });
    }
    take_back_notices(cq->cookie);
    ring_bytes_ -= cq->memory.length();
    cqs_.erase(handle);
    return {};
}

std::errc Queues::destroy_srq(Handle handle) {
    const Srq* srq = srqs_.find(handle);
    const std::errc error = srq != nullptr ? device_.destroy_srq(srq->id) : invalid;
    if (error == std::errc{}) {
        if (xrc_srqs_.erase(srq->id) > 0) {
            --srq->cq->users;
        }
        take_back_notices(srq->cookie);
        ring_bytes_ -= srq->memory.length();
        srqs_.erase(handle);
    }
    return error;
}

std::errc Queues::destroy_qp(Handle handle) {
    const Qp* qp = qps_.find(handle);
    if (qp == nullptr) {
        return invalid;
    }
    count_usage(*qp);
    take_back_notices(qp->cookie);
    device_.destroy_qp(qp->qpn);
    device_.deregister_memory(qp->inline_key);
    if (qp->srq != nullptr) {
        retire_drawn(*qp->srq);
    }
    for (Cq* cq : {qp->send_cq, qp->receive_cq}) {
        if (cq != nullptr) {
            --cq->users;
        }
    }
    ring_bytes_ -= qp->memory.length();
    qps_.erase(handle);
    return {};
}

}  // namespace spindrift::rnic::verbs
