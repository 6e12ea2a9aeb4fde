// The root's messages: posting them, counting who has them, and going on without a receiver or the group.
#include "apps/workload/kinds/broadcast/root.hpp"

#include <cmath>

#include "apps/traffic/messages.hpp"
#include "apps/workload/kinds/broadcast/protocol.hpp"

namespace spindrift::apps::workload::broadcast {
namespace {

/// Each slice costs a RETH, an immediate and an ACK, and each relay costs a slice. This is their least sum.
std::uint64_t best_slice(std::uint64_t size, std::size_t receivers, std::uint32_t mtu) {
    constexpr double overhead = 106;
    const double relays = std::max(static_cast<double>(receivers - 1), 1.0);
    const double packets = std::round(std::sqrt(static_cast<double>(size) * overhead / relays) / mtu);
    return std::max<std::uint64_t>(static_cast<std::uint64_t>(packets), 1) * mtu;
}

Shape shape_of(const BroadcastSettings& settings, std::uint32_t mtu) {
    // Even in slices of one packet, more than a 400G fabric holds.
    constexpr std::uint64_t max_slices_outstanding = 1024;
    const std::uint64_t size = std::max<std::uint64_t>(settings.size.count, 1);
    std::uint64_t slice = size;
    if (settings.algorithm == Algorithm::chain) {
        slice =
            settings.slices ? (size - 1) / *settings.slices + 1 : best_slice(size, settings.to.size(), mtu);
    }
    Shape shape{static_cast<std::uint32_t>(settings.size.count), static_cast<std::uint32_t>(slice)};
    const std::uint64_t depth = std::min<std::uint64_t>(settings.depth, settings.count);
    // One place in the send queue is a probe's.
    shape.window =
        static_cast<std::uint32_t>(std::min({depth * shape.slices(), std::max(depth, max_slices_outstanding),
                                             std::uint64_t{limits::work_requests - 1}}));
    return shape;
}

/// A binomial tree's subtrees are runs of ranks, and so tend to stay within a rack.
std::uint32_t parent_of(std::uint32_t rank, Algorithm algorithm) {
    if (algorithm == Algorithm::chain) {
        return rank - 1;
    }
    return algorithm == Algorithm::tree ? rank & (rank - 1) : 0;
}

/// Every receiver keeps a time for each record.
constexpr std::size_t max_arrival_times = 1U << 22;

}  // namespace

Root::Root(const Context& context, const BroadcastSettings& settings, Hub& hub)
    : Workload(context, settings.verify),
      settings_(settings),
      hub_(hub),
      device_(hub.device()),
      id_(hub.enter(*this)),
      random_(derive_seed(device_.environment().seed, "broadcast." + context.name)),
      seed_(random_.next()),
      shape_(shape_of(settings, device_.settings().path_mtu)),
      max_records_(std::min(max_stream_records, max_arrival_times / settings.to.size())),
      watch_(std::max(milliseconds(1), device_.settings().ack_timeout * 2),
             std::min(shape_.message_size, device_.settings().path_mtu), settings.fallback_below),
      peers_(settings.to.size() + 1),
      alive_(settings.to.size()) {
    totals_.messages = settings.count;
    for (std::uint32_t rank = 1; rank < peers_.size(); ++rank) {
        peers_[rank].address = settings.to[rank - 1];
        peers_[rank].parent = parent_of(rank, settings.algorithm);
        peers_[peers_[rank].parent].is_relay = true;
    }
    set_deadline(Time{});
}

void Root::advance() {
    phase_ = Phase::connecting;
    buffer_ = hub_.open_buffer(verifies() ? std::optional{seed_} : std::nullopt, shape_.message_size);
    if (buffer_) {
        fanout_.emplace(device_, shape_, *buffer_, settings_.algorithm == Algorithm::tree);
        for (std::uint32_t rank = 1; rank < peers_.size(); ++rank) {
            peers_[rank].parent == 0 ? void(due_.push_back(rank)) : void();
        }
        probe_at_ = hub_.next_probe();
    } else {
        fail("the RNIC has no room for its buffer");
    }
    proceed();
}

void Root::stop() {
    if (is_finished()) {
        return;
    }
    totals_.is_partial |= phase_ < Phase::closing && ended_ < settings_.count;
    set_deadline(Time::never());
    close();
    proceed();
}

Progress Root::progress() const {
    Progress progress{ended_, settings_.count, totals_.bytes,
                      static_cast<double>(settings_.count) * shape_.message_size};
    if (const auto status = device_.query_qp(peers_[0].qpn); status && alive_ == settings_.to.size()) {
        progress.acknowledged_bytes = std::max(totals_.bytes, status->acknowledged_bytes);
    }
    return progress;
}

MessageRecord Root::record_of(Time posted) const {
    return {.to = settings_.to.back(), .posted = posted, .bytes = shape_.message_size};
}

void Root::complete(Result& result, Detail detail) const {
    const bool has_failed = is_finished() && !result.errors.empty() && !result.is_partial;
    result.failed = (has_failed ? result.messages : ended_) - result.completed;
    if (detail == Detail::totals) {
        return;
    }
    for (std::uint64_t index = ended_; index < std::min<std::uint64_t>(result.messages, max_records_);
         ++index) {
        const std::uint64_t place = index - ended_;
        if (place < outstanding_.size() || has_failed) {
            MessageRecord& record = result.records.emplace_back(
                record_of(place < outstanding_.size() ? outstanding_[static_cast<std::uint32_t>(place)].posted
                                                      : Time::never()));
            record.outcome = has_failed && !has_given_up() ? Outcome::failed : Outcome::unfinished;
        }
    }
    if (result.corrupt_bytes.value_or(0) > 0) {
        mark_corrupt(result.records);
    }
}

void Root::proceed() {
    take_turns();
    if (phase_ == Phase::connecting && handshakes_ == 0) {
        phase_ = Phase::waiting;
        settings_.algorithm == Algorithm::multicast ? open_group() : feed_all();
    }
    if (phase_ == Phase::waiting && now() >= start_) {
        phase_ = Phase::sending;
        totals_.first_post = now();
        watch_at_ = group_ && settings_.fallback ? now() + watch_.period() : Time::never();
    }
    if (phase_ == Phase::sending) {
        post();
    }
    take_turns();
    if (phase_ == Phase::closing && handshakes_ == 0) {
        buffer_ ? hub_.close_buffer(*buffer_) : void();
        hub_.leave(id_);
        finish();
    } else if (phase_ != Phase::closing) {
        hub_.set_timer(id_, std::min({probe_at_, watch_at_, fanout_->next_deadline(),
                                      phase_ == Phase::waiting ? start_ : Time::never(),
                                      settled_at_ > now() ? settled_at_ : Time::never()}));
    }
}

/// A receiver's queue is laid out for SENDs from the first message on, so a later start uses WRITEs.
void Root::feed(std::uint32_t rank) {
    Peer& peer = peers_[rank];
    if (peer.state != Peer::State::open || std::exchange(peer.is_fed, true)) {
        return;
    }
    peer.confirmed = ended_;
    if (!peer.is_relay) {
        ++ends_;
        for (std::uint32_t index = 0; index < outstanding_.size(); ++index) {
            ++outstanding_[index].awaited;
        }
    }
    if (peer.parent == 0) {
        const Operation operation = ended_ == 0 ? static_cast<Operation>(settings_.op) : Operation::write;
        fanout_->add(rank, {peer.qpn, peer.remote, operation, ended_ * shape_.slices()});
    }
}

void Root::feed_all() {
    for (std::uint32_t rank = 1; rank < peers_.size(); ++rank) {
        feed(rank);
    }
}

void Root::excuse(std::uint32_t link) {
    fanout_->remove(link);
    confirm(peers_[link], UINT64_MAX);
    --ends_;
}

void Root::post() {
    while (!outstanding_.empty() && outstanding_.front().awaited == 0) {
        const Time posted = outstanding_.pop_front().posted;
        const bool has_reached_all = ended_++ < had_by_the_lost_;
        if (has_reached_all) {
            count_completed(shape_.message_size);
        }
        if (has_relays() && ended_ == settings_.count) {
            settled_at_ = now() + std::min(now() - posted, milliseconds(1));
        }
        if (records_.size() < max_records_) {
            MessageRecord& record = records_.emplace_back(record_of(posted));
            record.completion_time = has_reached_all ? now() - posted : Duration{};
            record.outcome = has_reached_all ? Outcome::ok : Outcome::failed;
        }
    }
    const std::uint64_t wanted = std::min<std::uint64_t>(settings_.depth, settings_.count - ended_);
    if (wanted == 0 && now() >= settled_at_) {
        close();
    } else if (outstanding_.size() < wanted) {
        while (outstanding_.size() < wanted) {
            outstanding_.push_back({now(), ends_});
        }
        fanout_->offer((ended_ + wanted) * shape_.slices());
    }
}

void Root::confirm(Peer& end, std::uint64_t messages) {
    for (; end.confirmed < std::min(messages, ended_ + outstanding_.size()); ++end.confirmed) {
        --outstanding_[static_cast<std::uint32_t>(end.confirmed - ended_)].awaited;
    }
}

void Root::on_completion(std::uint32_t link, const Completion& completion) {
    Peer& peer = peers_[link];
    if (peer.qpn != completion.qpn || phase_ == Phase::closing) {
        return;
    }
    if (completion.status != Status::success) [[unlikely]] {
        // Without a failure of its own it was flushed by a disconnect, whose event says more.
        if (device_.query_qp(peer.qpn)->failure) {
            const std::string failure = explain_failure(device_, peer.qpn, peer.address);
            link == 0 ? fall_back(failure) : lose(link, failure);
        }
    } else if (completion.id == Hub::probe_id) {
        peer.is_probing = false;
    } else if (completion.operation >= Operation::receive) {
        device_.post_receive(peer.qpn, {});
        confirm(peer, count_near(peer.confirmed, completion.immediate));
    } else if (const std::uint64_t pieces = fanout_->complete(link); link == 0 || !peer.is_relay) {
        confirm(peer, pieces / shape_.slices());
    }
    proceed();
}

void Root::on_group_event(const GroupEvent& event) {
    if (!group_ || phase_ == Phase::closing) {
        return;
    }
    if (event.kind == GroupEvent::Kind::ready) {
        phase_ = Phase::waiting;
    } else if (event.kind == GroupEvent::Kind::refused) {
        fall_back(
            (phase_ == Phase::registering ? "the group was not registered: " : "the group cannot lose ") +
            event.explain());
    } else if (event.kind == GroupEvent::Kind::member_down) {
        const auto member =
            std::ranges::find(peers_.begin() + 1, peers_.end(), *event.member, &Peer::address);
        if (member != peers_.end()) {
            detach(static_cast<std::uint32_t>(member - peers_.begin()), event);
        }
    }
    proceed();
}

void Root::on_timer() {
    if (phase_ == Phase::closing) {
        return;
    }
    if (probe_at_ <= now()) {
        probe_at_ = hub_.next_probe();
        for (Peer& peer : std::span{peers_}.subspan(1)) {
            peer.state == Peer::State::open ? hub_.probe(peer) : void();
        }
    }
    fanout_->advance();
    if (watch_at_ <= now()) {
        watch_at_ = now() + watch_.period();
        if (const auto reason = watch_.check(*device_.query_qp(peers_[0].qpn), alive_)) {
            fall_back(std::string{*reason});
        }
    }
    proceed();
}

void Root::lose(std::uint32_t rank, const std::string& error) {
    Peer& peer = peers_[rank];
    if (peer.state == Peer::State::gone) {
        return;
    }
    add_error(totals_.errors, error);
    had_by_the_lost_ = std::min(had_by_the_lost_, peers_[peer.is_fed ? rank : 0].confirmed);
    // If it is still there, it hears that it is not wanted.
    peer.connection ? void(device_.cm().disconnect(*peer.connection)) : void();
    hub_.close(peer);
    peer.state = Peer::State::gone;
    if (--alive_ == 0 || has_relays()) {
        close();
    } else if (peer.is_fed) {
        excuse(rank);
    } else if (group_ && hub_.groups().remove(*group_, peer.address) != std::errc{}) {
        fall_back("member " + to_string(peer.address) + " is gone, and cannot be taken out of this group");
    }
}

/// Silence may pass. The member's own QP gives it as long as a unicast would, and names it if it is dead.
void Root::detach(std::uint32_t rank, const GroupEvent& report) {
    if (!settings_.fallback) {
        lose(rank, report.explain());
    } else if (peers_[rank].state != Peer::State::open || peers_[rank].is_fed) {
        // It is being taken out already.
    } else if (hub_.groups().remove(*group_, peers_[rank].address) != std::errc{}) {
        fall_back(report.explain());
    } else {
        totals_.fallback = totals_.fallback.value_or("fell back to unicast for " + report.explain());
        feed(rank);
    }
}

void Root::fall_back(const std::string& reason) {
    if (!settings_.fallback) {
        fail(reason);
        return;
    }
    totals_.fallback = "fell back to unicast: " + reason;
    group_ ? excuse(0) : void();
    close_group();
    phase_ = std::max(phase_, Phase::waiting);
    feed_all();
}

void Root::fail(const std::string& error) {
    add_error(totals_.errors, error);
    close();
}

}  // namespace spindrift::apps::workload::broadcast
