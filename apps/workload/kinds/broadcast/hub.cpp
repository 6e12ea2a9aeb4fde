#include "apps/workload/kinds/broadcast/hub.hpp"

#include "apps/workload/kinds/broadcast/protocol.hpp"

namespace spindrift::apps::workload::broadcast {

Hub::Hub(Device& device, Buffers& buffers, std::span<const GroupMember> memberships)
    : device_(device), buffers_(buffers), groups_(device), cq_(*device.create_cq(limits::completions)) {
    device_.cm().listen(service_id, cm_events_);
    for (const GroupMember& member : memberships) {
        device_.set_aside(member.qpn, member.rkey);
    }
}

PartyId Hub::enter(Party& party) {
    parties_[next_party_] = &party;
    timers_.resize(next_party_ + 1);
    timers_.cancel(next_party_);
    return next_party_++;
}

Qpn Hub::create_qp(std::uint64_t context, const QpNeeds& needs) {
    const Qpn qpn =
        device_
            .create_qp({needs.pd, cq_, cq_, needs.sends, needs.receives, 1, context, needs.qpn, needs.share})
            .value_or(0);
    device_.modify_qp(qpn, {.state = QpState::init, .access = Access::local_write | Access::remote_write});
    return qpn;
}

std::optional<Buffer> Hub::open_buffer(std::optional<std::uint64_t> seed, std::uint32_t size,
                                       const Buffers::Place& place) {
    return buffers_.open(seed, size, Access::local_write | Access::remote_write, place);
}

void Hub::close_buffer(const Buffer& buffer) {
    buffers_.close(buffer);
}

std::errc Hub::connect(Link& link, std::uint64_t context, const Path& path,
                       std::span<const std::byte> private_data) {
    const rnic::Settings& settings = device_.settings();
    ConnectionId id = 0;
    const std::errc error =
        device_.cm().connect(cm_events_,
                             {path, service_id, settings.path_mtu, settings.ack_timeout, settings.retry_count,
                              settings.connect_timeout},
                             {.qpn = link.qpn, .context = context, .private_data = private_data}, id);
    link.connection = error == std::errc{} ? std::optional{id} : std::nullopt;
    return error;
}

void Hub::close(Link& link) {
    if (link.connection) {
        device_.cm().forget(*link.connection);
    }
    device_.destroy_qp(link.qpn);
    link = {};
}

Time Hub::next_probe() const {
    return device_.environment().cm_carrier == nullptr ? device_.now() + seconds(1) : Time::never();
}

void Hub::probe(Link& link, std::optional<std::uint32_t> immediate) {
    link.is_probing =
        link.is_probing ||
        device_.post_send(
            link.qpn, {.id = probe_id, .operation = Operation::write, .immediate = immediate}) == std::errc{};
}

GroupEndpoint Hub::group_endpoint(Qpn qpn, std::uint64_t context, std::uint8_t traffic_class) const {
    const rnic::Settings& settings = device_.settings();
    return {qpn, context, traffic_class, settings.path_mtu, settings.ack_timeout, settings.retry_count};
}

Party* Hub::party_of(std::uint64_t context) const {
    const auto found = parties_.find(static_cast<PartyId>(context >> 32));
    return found != parties_.end() ? found->second : nullptr;
}

void Hub::poll_completions() {
    std::array<Completion, max_burst> room;
    while (const std::size_t count = device_.poll_cq(cq_, room)) {
        for (const Completion& completion : std::span{room}.first(count)) {
            if (Party* party = party_of(completion.qp_context)) {
                party->on_completion(static_cast<std::uint32_t>(completion.qp_context), completion);
            }
        }
    }
}

void Hub::handle_events() {
    while (true) {
        poll_completions();
        if (!cm_events_.empty()) {
            const CmEvent event = cm_events_.pop_front();
            if (event.kind == CmEvent::Kind::requested) {
                on_request_(event);
            } else if (Party* party = party_of(event.context)) {
                party->on_cm_event(static_cast<std::uint32_t>(event.context), event);
            }
        } else if (!group_events_.empty()) {
            const GroupEvent event = group_events_.pop_front();
            if (Party* party = party_of(event.context)) {
                party->on_group_event(event);
            }
        } else if (const auto due = timers_.pop_expired(device_.now())) {
            if (Party* party = party_of(context_of(*due, 0))) {
                party->on_timer();
            }
        } else {
            break;
        }
    }
    next_party_ = parties_.empty() ? 0 : parties_.rbegin()->first + 1;
}

}  // namespace spindrift::apps::workload::broadcast
