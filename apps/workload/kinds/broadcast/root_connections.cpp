// The root's connections to its receivers, and its group.
#include <fmt/core.h>

#include "apps/traffic/messages.hpp"
#include "apps/workload/kinds/broadcast/protocol.hpp"
#include "apps/workload/kinds/broadcast/root.hpp"

namespace spindrift::apps::workload::broadcast {
namespace {

using wire::Be32;
using wire::Be64;

const GroupMember* entry_of(const MulticastGroup& group, const wire::IpAddress& address) {
    const auto found = std::ranges::find(group.members, address, &GroupMember::address);
    return found != group.members.end() ? &*found : nullptr;
}

/// A receiver has one report on its way at most, and a duplicate takes no receive.
constexpr std::uint32_t report_receives = 2;

}  // namespace

void Root::take_turns() {
    while (!due_.empty() && handshakes_ < max_handshakes) {
        const std::uint32_t rank = due_.pop_front();
        phase_ == Phase::closing ? disconnect(peers_[rank]) : invite(rank);
    }
}

void Root::invite(std::uint32_t rank) {
    Peer& peer = peers_[rank];
    Invitation invitation{.feed = peer.parent != 0 ? Feed::relay : Feed::root,
                          .operation = static_cast<Operation>(settings_.op),
                          .verify = static_cast<std::uint8_t>(verifies()),
                          .takes_turns = static_cast<std::uint8_t>(settings_.algorithm == Algorithm::tree),
                          .reports = static_cast<std::uint8_t>(peer.parent != 0 && !peer.is_relay),
                          .pattern_seed = Be64{seed_},
                          .workload = Be32{index()},
                          .rank = Be32{rank},
                          .message_size = Be32{shape_.message_size},
                          .slice_size = Be32{shape_.slice_size},
                          .window = Be32{shape_.window},
                          .recorded_messages = Be32{static_cast<std::uint32_t>(max_records_)},
                          .source = peers_[peer.parent].address};
    if (settings_.algorithm == Algorithm::multicast) {
        invitation.feed = Feed::registered_group;
        if (const GroupMember* entry =
                settings_.declared ? entry_of(*settings_.declared, peer.address) : nullptr) {
            invitation.feed = Feed::declared_group;
            invitation.source = settings_.declared->address;
            invitation.psn.set(settings_.declared->psn);
            invitation.qpn.set(entry->qpn);
            invitation.rkey.set(entry->rkey);
            invitation.va.set(entry->va);
        }
    }
    invitation.host_latency_ns.set(static_cast<std::uint32_t>(settings_.host_latency.nanoseconds()));
    invitation.share = ShareOffer::of(share(), device_.tenants());
    const std::uint64_t context = Hub::context_of(id_, rank);
    peer.qpn = hub_.create_qp(
        context, {buffer_->pd, peer.parent == 0 ? shape_.window + 1 : 1, report_receives, {}, share()});
    for (std::uint32_t count = 0; count < report_receives; ++count) {
        device_.post_receive(peer.qpn, {});
    }
    if (const std::errc error =
            hub_.connect(peer, context, {peer.address, traffic_class()}, as_private_data(invitation));
        error != std::errc{}) {
        lose(rank, explain_connect_error(peer.address, error));
        return;
    }
    peer.state = Peer::State::connecting;
    ++handshakes_;
}

void Root::on_cm_event(std::uint32_t link, const CmEvent& event) {
    if (link >= peers_.size() || peers_[link].connection != event.id) {
        return;
    }
    Peer& peer = peers_[link];
    if (event.kind == CmEvent::Kind::closing) {
        const auto complaint = read_private_data<Complaint>(event.message);
        const bool has_cause = complaint && !complaint->subscriber.is_unspecified();
        const std::string error =
            has_cause
                ? fmt::format("{} cannot reach {}", to_string(peer.address), to_string(complaint->subscriber))
                : to_string(peer.address) + " disconnected before the broadcast ended";
        phase_ == Phase::closing ? on_disconnected(peer, event) : lose(link, error);
    } else if (--handshakes_; peer.state == Peer::State::closing) {
        on_disconnected(peer, event);
    } else if (event.kind == CmEvent::Kind::established) {
        on_established(link, event);
    } else {
        const rnic::Settings& rnic = device_.settings();
        peer.connection.reset();
        lose(link, event.kind == CmEvent::Kind::rejected
                       ? explain_rejection(event, rnic.path_mtu)
                       : explain_silence(peer.address, rnic.connect_timeout));
    }
    proceed();
}

void Root::on_established(std::uint32_t rank, const CmEvent& event) {
    Peer& peer = peers_[rank];
    const auto acceptance = read_private_data<Acceptance>(event.message);
    if (!acceptance) {
        lose(rank, explain_stranger(peer.address));
        return;
    }
    peer.state = Peer::State::open;
    peer.remote = {
        .key = acceptance->rkey.get(), .address = acceptance->address.get(), .pattern = buffer_->pattern};
    peer.group_qpn = acceptance->group_qpn.get();
    if (phase_ == Phase::closing) {
        due_.push_back(rank);
        return;
    }
    for (std::uint32_t child = rank + 1; peer.is_relay && child < peers_.size(); ++child) {
        peers_[child].parent == rank ? void(due_.push_back(child)) : void();
    }
}

void Root::open_group() {
    const wire::IpAddress any = wire::IpPrefix::parse(default_group_prefix)->address;
    const auto drawn = wire::IpAddress::from_v4(
        Be32{any.v4().get() + 256 + static_cast<std::uint32_t>(random_.below(65000))});
    MulticastGroup group = settings_.declared.value_or(MulticastGroup{
        .address = settings_.group_address.value_or(drawn),
        .psn =
            device_.settings().first_psn.value_or(static_cast<std::uint32_t>(random_.next()) & Psn::mask)});
    const wire::IpAddress own = device_.port().interface().source_for(group.address).value_or(group.address);
    const GroupMember* entry = entry_of(group, own);
    Peer& link = peers_[0];
    link.address = group.address;
    link.qpn = hub_.create_qp(Hub::context_of(id_, 0),
                              {buffer_->pd, shape_.window, 0,
                               entry != nullptr ? std::optional{entry->qpn} : std::nullopt, share()});
    group.members = {{own, link.qpn}};
    for (const Peer& peer : std::span{peers_}.subspan(1)) {
        if (peer.state == Peer::State::open ? peer.group_qpn == 0 : settings_.declared.has_value()) {
            fall_back("member " + to_string(peer.address) +
                      " cannot join: it is gone, has no route to the group, or cannot have its QPN and rkey");
            return;
        }
        if (peer.state == Peer::State::open) {
            group.members.push_back({peer.address, peer.group_qpn, peer.remote.address, peer.remote.key});
        }
    }
    const GroupEndpoint endpoint = hub_.group_endpoint(link.qpn, Hub::context_of(id_, 0), traffic_class());
    GroupId id = 0;
    const std::errc error =
        settings_.declared
            ? hub_.groups().attach(hub_.group_channel(), endpoint, group.address, Psn{group.psn}, id)
            : hub_.groups().create(hub_.group_channel(), endpoint, group, id);
    if (error != std::errc{}) {
        fall_back("cannot connect to the group " + to_string(group.address) + ": " +
                  std::make_error_code(error).message());
        return;
    }
    group_ = id;
    ends_ = 1;
    fanout_->add(0, {link.qpn, {.pattern = buffer_->pattern}, static_cast<Operation>(settings_.op)});
    phase_ = settings_.declared ? Phase::waiting : Phase::registering;
}

void Root::close_group() {
    if (group_) {
        hub_.groups().leave(*std::exchange(group_, std::nullopt));
    }
    hub_.close(peers_[0]);
    watch_at_ = Time::never();
}

void Root::close() {
    if (std::exchange(phase_, Phase::closing) == Phase::closing) {
        return;
    }
    close_group();
    due_.clear();
    // The last first, so that no relay goes before those that it serves.
    for (auto rank = static_cast<std::uint32_t>(peers_.size() - 1); rank > 0; --rank) {
        Peer& peer = peers_[rank];
        if (peer.state == Peer::State::open) {
            due_.push_back(rank);
        } else if (peer.state == Peer::State::connecting &&
                   device_.cm().reject(*peer.connection) == std::errc{}) {
            --handshakes_;
            hub_.close(peer);
        }
    }
}

void Root::disconnect(Peer& peer) {
    const Tally tally{.bytes = Be64{ended_ * shape_.message_size}};
    if (peer.state == Peer::State::open) {
        device_.cm().disconnect(*peer.connection, as_private_data(tally));
        peer.state = Peer::State::closing;
        ++handshakes_;
    }
}

void Root::on_disconnected(Peer& peer, const CmEvent& event) {
    // Where both sides disconnect at once, the event has the peer's request and not an answer.
    const auto verdict = event.message.kind == wire::CmKind::disconnect_reply
                             ? read_private_data<Verdict>(event.message)
                             : std::nullopt;
    count_verdict(verdict ? std::optional{verdict->corrupt_bytes.get()} : std::nullopt);
    if (!verdict && verifies() && ended_ * shape_.message_size > 0) {
        add_error(totals_.errors, explain_missing_verdict(peer.address));
    }
    hub_.close(peer);
    peer.state = Peer::State::gone;
}

}  // namespace spindrift::apps::workload::broadcast
