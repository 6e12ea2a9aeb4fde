#include "apps/traffic/client.hpp"

#include "apps/traffic/messages.hpp"
#include "apps/traffic/protocol.hpp"

namespace spindrift::apps::workload {

Client::Client(Device& device, Buffers& buffers)
    : device_(device),
      buffers_(buffers),
      random_(derive_seed(device.environment().seed, "patterns")),
      cq_(*device.create_cq(limits::completions)) {}

Flow& Client::open(const FlowSettings& settings, FlowOwner& owner, std::size_t index) {
    const std::uint32_t slot = *flows_.insert();
    Flow& flow = *flows_.find(slot) = {
        .settings = settings, .way = this, .owner = &owner, .index = index, .slot = slot};
    wait_for_turn(flow);
    return flow;
}

inline void Client::post(Flow& flow, std::uint64_t id, std::uint32_t count, std::uint32_t size,
                         std::optional<std::uint32_t> immediate) {
    const Buffer local = *flow.buffer;
    const Buffer remote = flow.remote;
    const Operation operation = flow.settings.operation;
    const std::uint64_t posted = flow.posted_bytes;
    device_.post_sends(flow.qpn, count, [&](std::uint32_t index, auto take) {
        const std::uint64_t offset = posted + std::uint64_t{index} * size;
        const Sge sge{local.address_at(offset), size, local.key};
        return take({.id = id,
                     .operation = operation,
                     .sges = {&sge, 1},
                     .remote_address = remote.address_at(offset),
                     .rkey = remote.key,
                     .immediate = immediate});
    });
    flow.posted_bytes += std::uint64_t{count} * size;
    flow.outstanding += count;
}

void Client::post(Flow& flow, std::uint64_t id, std::uint32_t size, std::optional<std::uint32_t> immediate) {
    post(flow, id, 1, size, immediate);
}

/// Flattened, since an empty optional that is passed through memory stalls its reader.
[[gnu::flatten]] void Client::post_many(Flow& flow, std::uint64_t id, std::uint32_t count) {
    post(flow, id, count, flow.settings.message_size, std::nullopt);
}

std::uint32_t Client::withdraw(Flow& flow) {
    const std::uint32_t count = device_.withdraw_unsent(flow.qpn);
    flow.outstanding -= count;
    flow.posted_bytes -= std::uint64_t{count} * flow.settings.message_size;
    return count;
}

std::uint64_t Client::acknowledged_bytes(const Flow& flow) const {
    return flow.outstanding > 0 ? device_.query_qp(flow.qpn)->acknowledged_bytes : flow.completed_bytes;
}

void Client::close(Flow& flow) {
    if (flow.state == Flow::State::open) {
        flow.state = Flow::State::waiting_to_close;
        wait_for_turn(flow);
    } else if (flow.state == Flow::State::connecting) {
        // It is too late to give up if the answer has come, and only its event is still waiting.
        flow.is_unwanted = true;
        if (device_.cm().reject(flow.connection) == std::errc{}) {
            end_handshake(flow);
            flow.state = Flow::State::abandoned;
            wait_for_turn(flow);
        }
    } else if (flow.state == Flow::State::waiting) {
        flow.state = Flow::State::abandoned;
    }
}

Duration Client::time_for(std::uint64_t bytes) const {
    constexpr std::uint64_t framing = 82;
    const std::uint64_t packets = (std::max<std::uint64_t>(bytes, 1) - 1) / device_.settings().path_mtu + 1;
    return device_.port().settings().nominal_rate().time_for(bytes + packets * framing);
}

void Client::declare_stuck() {
    for (std::uint32_t slot = 0; slot < flows_.used_end(); ++slot) {
        if (Flow* flow = flows_.find(slot); flow != nullptr && flow->outstanding > 0 && flow->error.empty()) {
            flow->error = explain_stuck(flow->qpn, flow->settings.to, flow->outstanding);
        }
    }
}

void Client::poll() {
    poll_completions();
    while (!channel_.empty() || !due_.empty()) {
        if (!channel_.empty()) {
            const CmEvent event = channel_.pop_front();
            on_event(*flows_.find(static_cast<std::uint32_t>(event.context)), event);
        } else {
            take_turn(*due_.pop_front());
        }
        // A flow's flushed messages are reported before it ends.
        poll_completions();
    }
}

void Client::wait_for_turn(const Flow& flow) {
    Peer& peer = peers_[flow.settings.to];
    peer.waiting.push_back(flow.slot);
    due_.push_back(&peer);
}

void Client::end_handshake(const Flow& flow) {
    Peer& peer = peers_[flow.settings.to];
    --peer.handshakes;
    due_.push_back(&peer);
}

void Client::take_turn(Peer& peer) {
    if (peer.waiting.empty() || peer.handshakes == max_handshakes) {
        return;
    }
    Flow& flow = *flows_.find(peer.waiting.pop_front());
    const bool is_hopeless = peer.hopeless > 0;
    peer.hopeless -= is_hopeless ? 1 : 0;
    if (flow.state == Flow::State::waiting && is_hopeless) {
        finish(flow, explain_silence(flow.settings.to, device_.settings().connect_timeout));
    } else if (flow.state == Flow::State::waiting) {
        connect(flow, peer);
    } else if (flow.state == Flow::State::waiting_to_close) {
        disconnect(flow, peer);
    } else {
        finish(flow);
    }
    due_.push_back(&peer);
}

void Client::poll_completions() {
    while (device_.has_completions(cq_)) {
        std::array<Completion, max_burst> room;
        const std::size_t count = device_.poll_cq(cq_, room);
        for (std::size_t index = 0; count > 1 && index < count; ++index) {
            if (index == 0 || room[index].qp_context != room[index - 1].qp_context) {
                prefetch(*flows_.find(static_cast<std::uint32_t>(room[index].qp_context)));
            }
        }
        for (auto rest = std::span{room}.first(count); !rest.empty();) {
            const std::uint64_t slot = rest.front().qp_context;
            const auto end =
                std::ranges::find_if(rest, [&](const Completion& next) { return next.qp_context != slot; });
            on_completions(*flows_.find(static_cast<std::uint32_t>(slot)), {rest.begin(), end});
            rest = {end, rest.end()};
        }
    }
}

void Client::on_completions(Flow& flow, std::span<const Completion> completions) {
    flow.outstanding -= static_cast<std::uint32_t>(completions.size());
    for (const Completion& completion : completions) {
        flow.completed_bytes += completion.status == Status::success ? completion.length : 0;
    }
    if (completions.back().status != Status::success && flow.state == Flow::State::open) [[unlikely]] {
        flow.error = explain_failure(device_, flow.qpn, flow.settings.to);
        close(flow);
    }
    flow.owner->on_completions(flow, completions);
}

void Client::on_event(Flow& flow, const CmEvent& event) {
    using enum CmEvent::Kind;
    if (event.kind == closing) {
        device_.cm().disconnect(event.id);
        if (flow.error.empty()) {
            flow.error = explain_failure(device_, flow.qpn, event.peer);
        }
        if (flow.state == Flow::State::open) {
            wait_for_turn(flow);
        }
        flow.state = Flow::State::abandoned;
        return;
    }
    end_handshake(flow);
    Peer& peer = peers_[event.peer];
    peer.is_silent = event.kind == timed_out;
    if (event.kind == established) {
        on_established(flow, event);
    } else if (flow.state == Flow::State::connecting) {
        peer.hopeless = peer.is_silent ? peer.waiting.size() : peer.hopeless;
        finish(flow, event.kind == rejected
                         ? explain_rejection(event, device_.settings().path_mtu)
                         : explain_silence(event.peer, device_.settings().connect_timeout));
    } else if (const auto verdict = read_private_data<Verdict>(event.message)) {
        flow.corrupt_bytes = verdict->corrupt_bytes.get();
        flow.has_verdict = true;
        finish(flow);
    } else {
        finish(flow);
    }
}

void Client::on_established(Flow& flow, const CmEvent& event) {
    const auto grant = read_private_data<Grant>(event.message);
    flow.state = Flow::State::open;
    if (!grant) {
        flow.error = explain_stranger(event.peer);
    }
    if (!grant || flow.is_unwanted) {
        close(flow);
        return;
    }
    flow.remote = {
        .key = grant->rkey.get(), .address = grant->address.get(), .pattern = flow.buffer->pattern};
    flow.owner->on_open(flow);
}

void Client::connect(Flow& flow, Peer& peer) {
    const FlowSettings& settings = flow.settings;
    const Settings& rnic = device_.settings();
    const std::uint64_t seed = random_.next();
    const Share share = settings.share != nullptr ? *settings.share : Share{};
    flow.buffer = buffers_.open(settings.verify ? std::optional{seed} : std::nullopt, settings.message_size,
                                Access::local_write);
    const auto qpn =
        flow.buffer
            ? device_.create_qp({flow.buffer->pd, cq_, cq_, settings.depth, 0, 1, flow.slot, {}, share})
            : std::nullopt;
    if (!qpn) {
        finish(flow, "the RNIC has no room for another QP or its buffer");
        return;
    }
    flow.qpn = *qpn;
    // The server finds out whether we are alive with an empty WRITE.
    device_.modify_qp(flow.qpn, {.state = QpState::init, .access = Access::remote_write});

    const wire::IpAddress source = device_.port().interface().source_for(settings.to).value_or(settings.to);
    const Offer offer{
        .ip = wire::IpCmHeader::make(source, static_cast<std::uint16_t>(0x8000 | flow.slot), settings.to),
        .operation = settings.operation,
        .verify = settings.verify ? std::uint8_t{1} : std::uint8_t{0},
        .message_size = wire::Be32{settings.message_size},
        .depth = wire::Be32{settings.depth},
        .pattern_seed = wire::Be64{seed},
        .box = wire::Be32{settings.box},
        .share = ShareOffer::of(share, device_.tenants()),
        .sender = wire::Be32{settings.sender}};
    const std::errc error =
        device_.cm().connect(channel_,
                             {.path = {.destination = settings.to,
                                       .traffic_class = wire::traffic_class(settings.dscp, wire::Ecn::ect0)},
                              .service_id = service_id,
                              .path_mtu = rnic.path_mtu,
                              .ack_timeout = rnic.ack_timeout,
                              .retry_count = rnic.retry_count,
                              .patience = rnic.connect_timeout},
                             {.qpn = flow.qpn,
                              .context = flow.slot,
                              .initiator_depth = rnic.read_depth,
                              .private_data = as_private_data(offer)},
                             flow.connection);
    if (error != std::errc{}) {
        finish(flow, explain_connect_error(settings.to, error));
        return;
    }
    flow.state = Flow::State::connecting;
    ++peer.handshakes;
}

void Client::disconnect(Flow& flow, Peer& peer) {
    const Tally tally{.bytes = wire::Be64{flow.completed_bytes}};
    device_.cm().disconnect(flow.connection, as_private_data(tally));
    if (peer.is_silent) {
        device_.cm().forget(flow.connection);
        flow.state = Flow::State::abandoned;
        wait_for_turn(flow);
    } else {
        flow.state = Flow::State::closing;
        ++peer.handshakes;
    }
}

void Client::finish(Flow& flow, std::string error) {
    if (flow.buffer && flow.settings.operation == Operation::read) {
        flow.corrupt_bytes = buffers_.corrupt_bytes(*flow.buffer, flow.completed_bytes);
        flow.has_verdict = true;
    }
    flow.has_verdict |= flow.completed_bytes == 0;
    if (error.empty() && flow.settings.verify && !flow.has_verdict) {
        error = explain_missing_verdict(flow.settings.to);
    }
    if (flow.error.empty()) {
        flow.error = std::move(error);
    }
    flow.timed_out = device_.query_qp(flow.qpn).value_or(QpStatus{}).timed_out;
    device_.destroy_qp(flow.qpn);
    if (flow.buffer) {
        buffers_.close(*flow.buffer);
    }
    flow.owner->on_closed(flow);
    flows_.erase(flow.slot);
}

}  // namespace spindrift::apps::workload
