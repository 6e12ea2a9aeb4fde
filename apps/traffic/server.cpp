#include "apps/traffic/server.hpp"

#include "apps/traffic/messages.hpp"

namespace spindrift::apps::workload {
namespace {

bool is_valid(const Offer& offer) {
    return offer.operation <= Operation::read && offer.message_size.get() <= max_message_length &&
           offer.depth.get() <= limits::work_requests;
}

Access access_for(Operation operation) {
    if (operation == Operation::read) {
        return Access::remote_read;
    }
    return operation == Operation::write ? Access::local_write | Access::remote_write : Access::local_write;
}

std::uint8_t reads_for(const CmEvent& request) {
    return std::min(request.message.initiator_depth, limits::reads);
}

}  // namespace

Server::Server(Device& device, Buffers& buffers, Admission& admission, Mailbox& mailbox, ServedResult& result)
    : device_(device),
      buffers_(buffers),
      admission_(admission),
      mailbox_(mailbox),
      result_(result),
      cq_(*device.create_cq(limits::completions)) {
    device_.cm().listen(service_id, channel_);
}

void Server::poll() {
    poll_completions();
    while (!channel_.empty()) {
        on_event(channel_.pop_front());
    }
    while (probes_.next_deadline() <= device_.now()) {
        if (const auto slot = probes_.pop_expired(device_.now())) {
            probe(*slot);
        }
    }
}

void Server::stop() {
    is_stopping_ = true;
    for (std::uint32_t slot = 0; slot < flows_.used_end(); ++slot) {
        if (Served* flow = flows_.find(slot)) {
            disconnect(*flow);
        }
    }
}

void Server::poll_completions() {
    while (device_.has_completions(cq_)) {
        std::array<Completion, max_burst> room;
        const std::size_t count = device_.poll_cq(cq_, room);
        for (const Completion& completion : std::span{room}.first(count)) {
            Served* flow = flows_.find(static_cast<std::uint32_t>(completion.qp_context));
            const bool is_current = flow != nullptr && flow->qpn == completion.qpn;
            if (is_current && completion.status == Status::success) {
                post_receive(*flow);
                if (flow->box != 0 && completion.has_immediate) {
                    mailbox_.take({device_.now(), flow->box, arrival, flow->sender, completion.immediate});
                }
            }
        }
    }
}

void Server::on_event(const CmEvent& event) {
    using enum CmEvent::Kind;
    if (event.kind == requested) {
        on_request(event);
        return;
    }
    // A request that was given up before we saw it has no flow.
    const auto slot = static_cast<std::uint32_t>(event.context);
    const Served* flow = flows_.find(slot);
    if (event.kind == established || flow == nullptr || flow->connection != event.id) {
        return;
    }
    const auto tally = event.kind == closing ? read_private_data<Tally>(event.message) : std::nullopt;
    const std::uint64_t bytes = tally ? tally->bytes.get() : 0;
    const std::uint64_t corrupt_bytes = flow->is_verified ? buffers_.corrupt_bytes(flow->buffer, bytes) : 0;
    result_.bytes += bytes;
    if (flow->is_verified) {
        result_.corrupt_bytes = result_.corrupt_bytes.value_or(0) + corrupt_bytes;
    }
    if (event.kind == closing) {
        const Verdict verdict{.corrupt_bytes = wire::Be64{corrupt_bytes}};
        device_.cm().disconnect(event.id, as_private_data(verdict));
    }
    // A carrier loses nothing, so no request will be repeated.
    if (device_.environment().cm_carrier != nullptr) {
        device_.cm().forget(event.id);
    }
    finish(slot);
}

void Server::on_request(const CmEvent& request) {
    const auto offer = read_private_data<Offer>(request.message);
    if (is_stopping_ || !offer || !is_valid(*offer)) {
        device_.cm().reject(request.id);
        return;
    }
    const std::uint32_t reads = offer->operation == Operation::read ? reads_for(request) : 0;
    Admission::Lease lease =
        admission_.admit(request, Admission::memory_of_qp(1, receives_for(*offer), reads));
    if (lease && !accept(request, *offer, std::move(lease))) {
        device_.cm().reject(request.id);
    }
}

/// Receives are posted again after each burst. That ends no more messages than it has packets, or than
/// waited behind a hole that it fills.
std::uint32_t Server::receives_for(const Offer& offer) const {
    constexpr std::uint32_t plenty = 1024;
    const bool needs_any = offer.operation == Operation::send || offer.box.get() != 0;
    return needs_any ? std::min(offer.depth.get(), std::max(plenty, device_.settings().window)) : 0;
}

bool Server::accept(const CmEvent& request, const Offer& offer, Admission::Lease lease) {
    if (offer.box.get() != 0 && !mailbox_.has_box(offer.box.get())) {
        return false;
    }
    const Access access = access_for(offer.operation);
    const auto seed = offer.verify != 0 ? std::optional{offer.pattern_seed.get()} : std::nullopt;
    const auto buffer = buffers_.open(seed, offer.message_size.get(), access);
    if (!buffer) {
        return false;
    }
    const std::uint32_t slot = *flows_.insert();
    const std::uint32_t receives = receives_for(offer);
    Served& flow = *flows_.find(slot) = {
        .peer = request.peer,
        .connection = request.id,
        .qpn = device_
                   .create_qp(
                       {buffer->pd, cq_, cq_, 1, receives, 1, slot, {}, offer.share.under(device_.tenants())})
                   .value_or(0),
        .buffer = *buffer,
        .box = offer.box.get(),
        .sender = offer.sender.get(),
        .is_verified = seed && offer.operation != Operation::read,
        .message_size = offer.message_size.get(),
        .lease = std::move(lease)};
    ++open_flows_;
    probes_.resize(flows_.used_end());

    device_.modify_qp(flow.qpn, {.state = QpState::init, .access = access});
    for (std::uint32_t i = 0; i < receives; ++i) {
        post_receive(flow);
    }
    const Grant grant{.rkey = wire::Be32{buffer->key}, .address = wire::Be64{buffer->address}};
    const Endpoint endpoint{.qpn = flow.qpn,
                            .context = slot,
                            .responder_resources = reads_for(request),
                            .private_data = as_private_data(grant)};
    if (device_.cm().accept(request.id, endpoint) != std::errc{}) {
        finish(slot);
        return false;
    }
    ++result_.flows;
    flow.psn_at_last_probe = device_.query_qp(flow.qpn)->expected_psn;
    // Over a carrier, a sender that fails always says so.
    if (device_.environment().cm_carrier == nullptr) {
        probes_.set(slot, device_.now() + probe_interval);
    }
    return true;
}

void Server::post_receive(Served& flow) {
    const Sge sge{flow.buffer.address_at(flow.posted_bytes), flow.message_size, flow.buffer.key};
    device_.post_receive(flow.qpn, {.sges = {&sge, 1}});
    flow.posted_bytes += flow.message_size;
}

void Server::probe(std::uint32_t slot) {
    Served& flow = *flows_.find(slot);
    const QpStatus status = *device_.query_qp(flow.qpn);
    if (status.state == QpState::error) {
        disconnect(flow);
        return;
    }
    const bool is_silent = status.expected_psn == flow.psn_at_last_probe;
    flow.silent_seconds = is_silent && status.outstanding_sends > 0 ? flow.silent_seconds + 1 : 0;
    if (flow.silent_seconds == Admission::most_silent_seconds) {
        admission_.count_vanished(flow.peer);
        disconnect(flow);
        return;
    }
    if (is_silent) {
        // The send queue has one place, so this does nothing while the last probe is unanswered.
        device_.post_send(flow.qpn, {.operation = Operation::write, .signalled = false});
    }
    flow.psn_at_last_probe = status.expected_psn;
    probes_.set(slot, device_.now() + probe_interval);
}

void Server::disconnect(Served& flow) {
    if (!flow.is_closing) {
        flow.is_closing = true;
        device_.cm().disconnect(flow.connection);
    }
}

void Server::finish(std::uint32_t slot) {
    const Served& flow = *flows_.find(slot);
    if (const auto status = device_.query_qp(flow.qpn); status && status->failure) {
        ++result_.failed_flows;
        add_error(result_.errors, explain_failure(device_, flow.qpn, flow.peer));
    }
    device_.destroy_qp(flow.qpn);
    buffers_.close(flow.buffer);
    probes_.cancel(slot);
    flows_.erase(slot);
    --open_flows_;
}

}  // namespace spindrift::apps::workload
