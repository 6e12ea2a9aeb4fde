#include "rnic_emu/group/groups.hpp"

#include <utility>

namespace spindrift::rnic {

using wire::GroupKind;
using wire::GroupReason;

std::string GroupEvent::explain() const {
    return (member ? "member " + to_string(*member) + ": " : "") + std::string{wire::explain(reason)};
}

Groups::Groups(Device& device) : device_(device), random_(derive_seed(device.environment().seed, "groups")) {
    device_.host_frames().bind_udp(wire::group_port, inbox_);
}

Groups::Membership* Groups::add(GroupChannel& channel, const GroupEndpoint& endpoint) {
    const auto status = device_.query_qp(endpoint.qpn);
    const bool is_free = status && status->state == QpState::init && !by_qpn_.contains(endpoint.qpn);
    const auto slot = is_free ? memberships_.insert() : std::nullopt;
    if (!slot) {
        return nullptr;
    }
    timers_.resize(*slot + 1);
    by_qpn_[endpoint.qpn] = *slot;
    return &(*memberships_.find(*slot) = {.id = *slot, .channel = &channel, .endpoint = endpoint});
}

std::errc Groups::connect(Membership& membership, const GroupMessage& about) {
    const GroupEndpoint& endpoint = membership.endpoint;
    if (by_registration_.contains({about.group, about.token})) {
        return std::errc::address_in_use;
    }
    const bool is_selective = device_.recovers_in_groups(endpoint.traffic_class);
    std::errc error = device_.modify_qp(endpoint.qpn, {.state = QpState::ready_to_receive,
                                                       .path = Path{about.group, endpoint.traffic_class},
                                                       .path_mtu = endpoint.path_mtu,
                                                       .remote_qpn = wire::group_qpn,
                                                       .receive_psn = about.first_psn,
                                                       .responder_resources = 1,
                                                       .rnr_timer_code = endpoint.rnr_timer_code,
                                                       .peer_has_recovery = is_selective,
                                                       .peer_has_receipts = false});
    if (error == std::errc{}) {
        error = device_.modify_qp(endpoint.qpn, {.state = QpState::ready_to_send,
                                                 .send_psn = about.first_psn,
                                                 .ack_timeout = endpoint.ack_timeout,
                                                 .retry_count = endpoint.retry_count,
                                                 .rnr_retry_count = endless_rnr_retries,
                                                 .initiator_depth = 1});
    }
    if (error == std::errc{}) {
        membership.about = about.with({});
        by_registration_[{about.group, about.token}] = membership.id;
    }
    return error;
}

std::errc Groups::create(GroupChannel& channel, const GroupEndpoint& endpoint, const MulticastGroup& group,
                         GroupId& id) {
    const bool is_valid =
        group.members.size() >= 2 && are_valid_members(group.address, group.members) &&
        group.members.front().qpn == endpoint.qpn && group.psn <= Psn::mask &&
        group.members.front().address == device_.port().interface().source_for(group.address);
    Membership* membership = is_valid ? add(channel, endpoint) : nullptr;
    if (membership == nullptr) {
        return std::errc::invalid_argument;
    }
    if (const std::errc error = connect(
            *membership, {.group = group.address, .token = random_.next() | 1, .first_psn = Psn{group.psn}});
        error != std::errc{}) {
        erase(*membership);
        return error;
    }
    membership->state = State::registering;
    membership->self = group.members.front();
    membership->leader = membership->self.address;
    for (const GroupMember& member : std::span{group.members}.subspan(1)) {
        membership->unconfirmed[member.address] = member;
    }
    ask(*membership, attempts);
    id = membership->id;
    return {};
}

std::errc Groups::expect(GroupChannel& channel, const GroupEndpoint& endpoint, const wire::IpAddress& leader,
                         GroupId& id) {
    Membership* membership = add(channel, endpoint);
    if (membership == nullptr) {
        return std::errc::invalid_argument;
    }
    membership->leader = leader;
    id = membership->id;
    return {};
}

std::errc Groups::attach(GroupChannel& channel, const GroupEndpoint& endpoint, const wire::IpAddress& address,
                         Psn psn, GroupId& id) {
    Membership* membership = add(channel, endpoint);
    if (membership == nullptr) {
        return std::errc::invalid_argument;
    }
    if (const std::errc error = connect(*membership, {.group = address, .first_psn = psn});
        error != std::errc{}) {
        erase(*membership);
        return error;
    }
    membership->state = State::declared;
    id = membership->id;
    return {};
}

std::errc Groups::remove(GroupId id, const wire::IpAddress& member) {
    Membership* membership = memberships_.find(id);
    if (membership == nullptr || membership->channel == nullptr || membership->state != State::joined) {
        return std::errc::operation_not_permitted;
    }
    const auto names_it = [&](const GroupMessage& request) {
        return request.members.front().address == member;
    };
    if (std::ranges::none_of(membership->requests, names_it)) {
        membership->requests.push_back(membership->about.with(GroupKind::remove, {{member}}));
        ask(*membership, attempts);
    }
    return {};
}

void Groups::leave(GroupId id) {
    Membership* membership = memberships_.find(id);
    if (membership == nullptr || membership->channel == nullptr) {
        return;
    }
    if (membership->state != State::registering && membership->state != State::joined) {
        erase(*membership);
        return;
    }
    ++leaving_;
    by_qpn_.erase(membership->endpoint.qpn);
    membership->channel = nullptr;
    membership->unconfirmed.clear();
    membership->requests = {membership->leader == membership->self.address
                                ? membership->about.with(GroupKind::teardown)
                                : membership->about.with(GroupKind::remove, {membership->self})};
    ask(*membership, attempts_to_leave);
}

void Groups::erase(const Membership& membership) {
    if (membership.channel != nullptr) {
        by_qpn_.erase(membership.endpoint.qpn);
    } else {
        --leaving_;
    }
    by_registration_.erase({membership.about.group, membership.about.token});
    timers_.cancel(membership.id);
    memberships_.erase(membership.id);
}

void Groups::ask(Membership& membership, int times) {
    membership.attempts_left = times;
    repeat(membership);
}

void Groups::repeat(Membership& membership) {
    if (membership.unconfirmed.empty() && membership.requests.empty()) {
        return;
    }
    if (membership.attempts_left-- == 0) {
        give_up(membership);
        return;
    }
    for (auto next = membership.unconfirmed.begin(); next != membership.unconfirmed.end();) {
        GroupMessage part = membership.about.with(GroupKind::enrol, {membership.self});
        for (; next != membership.unconfirmed.end() && part.members.size() < wire::max_member_records;
             ++next) {
            part.members.push_back(next->second);
        }
        send(part.group, part);
    }
    for (const GroupMessage& request : membership.requests) {
        send(request.group, request);
    }
    timers_.set(membership.id, device_.now() + device_.cm().retry_interval());
}

void Groups::give_up(Membership& membership) {
    if (membership.channel == nullptr) {
        erase(membership);
        return;
    }
    if (const auto silent = std::exchange(membership.unconfirmed, {}); !silent.empty()) {
        report(membership, GroupEvent::Kind::refused, GroupReason::no_answer, {&silent.begin()->second, 1});
    }
    for (const GroupMessage& request : std::exchange(membership.requests, {})) {
        report(membership, GroupEvent::Kind::refused, GroupReason::no_answer, request.members);
    }
}

void Groups::report(const Membership& membership, GroupEvent::Kind kind, GroupReason reason,
                    std::span<const GroupMember> members) {
    if (membership.channel != nullptr) {
        membership.channel->push_back(
            {kind, membership.endpoint.context, reason,
             members.empty() ? std::nullopt : std::optional{members.front().address}});
    }
}

void Groups::send(const wire::IpAddress& to, const GroupMessage& message) {
    device_.host_frames().send_udp(to, wire::group_port, message.encode());
}

void Groups::handle_events() {
    for (const Datagram& datagram : std::exchange(inbox_, {})) {
        const std::optional<GroupMessage> message = GroupMessage::decode(datagram.payload);
        if (!message || !message->is_valid) {
            continue;
        }
        if (message->kind == GroupKind::invite && datagram.source == message->group) {
            on_invitation(*message);
        } else if (const auto known = by_registration_.find({message->group, message->token});
                   known != by_registration_.end()) {
            on_message(*memberships_.find(known->second), datagram.source, *message);
        }
    }
    while (const auto id = timers_.pop_expired(device_.now())) {
        repeat(*memberships_.find(*id));
    }
}

void Groups::on_invitation(const GroupMessage& invitation) {
    const wire::IpAddress& leader = invitation.members[0].address;
    const GroupMember& self = invitation.members[1];
    const auto found = by_qpn_.find(self.qpn);
    Membership* membership = found != by_qpn_.end() ? memberships_.find(found->second) : nullptr;
    GroupReason reason = GroupReason::not_expected;
    if (membership != nullptr && membership->leader == leader && membership->state == State::expecting) {
        // The switches know it by the address that its packets will come from.
        const bool is_reached = device_.port().interface().source_for(invitation.group) == self.address &&
                                connect(*membership, invitation) == std::errc{};
        reason = is_reached ? GroupReason::none : GroupReason::no_route;
        if (is_reached) {
            membership->state = State::joined;
            membership->self = self;
            report(*membership, GroupEvent::Kind::joined);
        }
    } else if (membership != nullptr && membership->state == State::joined &&
               membership->about.token == invitation.token) {
        reason = GroupReason::none;
    }
    send(leader, invitation.with(reason == GroupReason::none ? GroupKind::confirm : GroupKind::refuse, {self},
                                 reason));
}

void Groups::on_message(Membership& membership, const wire::IpAddress& sender, const GroupMessage& message) {
    const bool is_from_switch = sender == message.group;
    if (message.kind == GroupKind::confirm) {
        if (membership.unconfirmed.erase(sender) > 0 && membership.unconfirmed.empty()) {
            membership.state = State::joined;
            report(membership, GroupEvent::Kind::ready);
        }
    } else if (message.kind == GroupKind::refuse && !membership.unconfirmed.empty()) {
        // A route may be back in time for one of the next attempts.
        constexpr int attempts_without_route = 3;
        if (message.reason != GroupReason::no_route ||
            membership.attempts_left <= attempts - attempts_without_route) {
            membership.unconfirmed.clear();
            report(membership, GroupEvent::Kind::refused, message.reason, message.members);
        }
    } else if (is_from_switch && message.kind == GroupKind::report) {
        report(membership, GroupEvent::Kind::member_down, message.reason, message.members);
    } else if (is_from_switch && message.kind == GroupKind::ended && membership.channel != nullptr) {
        membership.requests.clear();
        if (std::exchange(membership.state, State::ended) != State::ended) {
            report(membership, GroupEvent::Kind::ended);
        }
    } else if (is_from_switch && (message.kind == GroupKind::done || message.kind == GroupKind::refuse)) {
        on_answer(membership, message);
    }
}

void Groups::on_answer(Membership& membership, const GroupMessage& answer) {
    const auto is_answered = [&](const GroupMessage& request) {
        return std::ranges::equal(request.members, answer.members, {}, &GroupMember::address,
                                  &GroupMember::address);
    };
    if (std::erase_if(membership.requests, is_answered) == 0) {
        return;
    }
    report(membership, answer.kind == GroupKind::done ? GroupEvent::Kind::removed : GroupEvent::Kind::refused,
           answer.reason, answer.members);
    if (membership.channel == nullptr) {
        erase(membership);
    }
}

}  // namespace spindrift::rnic
