#include "apps/workload/kinds/broadcast/receiver.hpp"

#include "apps/traffic/messages.hpp"

namespace spindrift::apps::workload::broadcast {
namespace {

/// Receives are posted again after each burst, and a few bursts' worth is plenty.
constexpr std::uint32_t max_receives = 256;
/// More than a binomial tree of the largest group needs.
constexpr std::size_t max_subscribers = 16;

}  // namespace

std::uint64_t Receiver::memory_for(const Invitation& invitation) {
    return sizeof(Receiver) +
           first_subscriber * Admission::memory_of_qp(1, std::min(invitation.window.get(), max_receives));
}

Receiver::Receiver(Hub& hub, Admission& admission, Admission::Lease lease, const CmEvent& request,
                   const Invitation& invitation, const Buffer& buffer, ServedResult& result,
                   Arrivals* arrivals, std::function<void()> on_end)
    : hub_(hub),
      device_(hub.device()),
      admission_(admission),
      lease_(std::move(lease)),
      id_(hub.enter(*this)),
      invitation_(invitation),
      root_(request.peer),
      request_(request.message),
      shape_{invitation.message_size.get(), invitation.slice_size.get(), invitation.window.get()},
      buffer_(buffer),
      fanout_(device_, shape_, buffer, invitation.takes_turns != 0),
      result_(result),
      arrivals_(arrivals),
      on_end_(std::move(on_end)) {
    inlets_[to_root].connection = request.id;
}

void Receiver::start() {
    if (invitation_.feed != Feed::relay) {
        join_group();
        accept();
        return;
    }
    const Subscription subscription{.pattern_seed = invitation_.pattern_seed,
                                    .rank = invitation_.rank,
                                    .rkey = wire::Be32{buffer_.key},
                                    .address = wire::Be64{buffer_.address}};
    if (!open_inlet(to_source) || hub_.connect(inlets_[to_source], Hub::context_of(id_, to_source),
                                               {invitation_.source, request_.traffic_class},
                                               as_private_data(subscription)) != std::errc{}) {
        quit();
    }
}

bool Receiver::open_inlet(LinkNumber number, std::optional<Qpn> qpn) {
    Inlet& inlet = inlets_[number];
    const std::uint32_t receives = std::min(shape_.window, max_receives);
    inlet.qpn = hub_.create_qp(Hub::context_of(id_, number), {buffer_.pd, 1, receives, qpn});
    while (inlet.qpn != 0 && inlet.receives < receives) {
        post_receive(inlet);
    }
    return inlet.qpn != 0;
}

void Receiver::post_receive(Inlet& inlet) {
    const Sge sge = shape_.sge(buffer_, inlet.receives++);
    device_.post_receive(inlet.qpn, {.sges = {&sge, 1}});
}

void Receiver::join_group() {
    const bool is_declared = invitation_.feed == Feed::declared_group;
    const bool lacks_key =
        is_declared && invitation_.operation == Operation::write && buffer_.key != invitation_.rkey.get();
    if (invitation_.feed == Feed::root || lacks_key ||
        !open_inlet(to_source, is_declared ? std::optional{invitation_.qpn.get()} : std::nullopt)) {
        return;
    }
    GroupEndpoint endpoint =
        hub_.group_endpoint(inlets_[to_source].qpn, Hub::context_of(id_, to_source), request_.traffic_class);
    endpoint.path_mtu = request_.path_mtu;
    Groups& groups = hub_.groups();
    GroupId id = 0;
    const std::errc error = is_declared ? groups.attach(hub_.group_channel(), endpoint, invitation_.source,
                                                        Psn{invitation_.psn.get()}, id)
                                        : groups.expect(hub_.group_channel(), endpoint, root_, id);
    group_ = error == std::errc{} ? std::optional{id} : std::nullopt;
}

void Receiver::accept() {
    const Acceptance acceptance{.rkey = wire::Be32{buffer_.key},
                                .address = wire::Be64{buffer_.address},
                                .group_qpn = wire::Be32{group_ ? inlets_[to_source].qpn : 0}};
    is_accepted_ = open_inlet(to_root) &&
                   device_.cm().accept(*inlets_[to_root].connection,
                                       {.qpn = inlets_[to_root].qpn,
                                        .context = Hub::context_of(id_, to_root),
                                        .private_data = as_private_data(acceptance)}) == std::errc{};
    if (!is_accepted_) {
        quit();
        return;
    }
    ++result_.flows;
    probe_at_ = hub_.next_probe();
    set_timer();
}

bool Receiver::subscribe(const CmEvent& request, const Subscription& subscription) {
    const std::uint64_t context =
        Hub::context_of(id_, first_subscriber + static_cast<std::uint32_t>(subscribers_.size()));
    Subscriber subscriber{{},
                          request.peer,
                          subscription.rank.get(),
                          admission_.admit(request, Admission::memory_of_qp(shape_.window, 0))};
    if (!subscriber.lease) {
        return true;
    }
    subscriber.qpn =
        subscribers_.size() < max_subscribers
            ? hub_.create_qp(context,
                             {buffer_.pd, shape_.window, 0, {}, invitation_.share.under(device_.tenants())})
            : 0;
    if (device_.cm().accept(request.id, {.qpn = subscriber.qpn, .context = context}) != std::errc{}) {
        hub_.close(subscriber);
        return false;
    }
    subscriber.connection = request.id;
    const Buffer remote{
        .key = subscription.rkey.get(), .address = subscription.address.get(), .pattern = buffer_.pattern};
    fanout_.add(subscriber.rank, {subscriber.qpn, remote, invitation_.operation});
    subscribers_.push_back(std::move(subscriber));
    return true;
}

void Receiver::on_completion(std::uint32_t link, const Completion& completion) {
    if (completion.status != Status::success) [[unlikely]] {
        // The root notices what goes wrong on its way here, and may have another. Its disconnect is no
        // failure.
        if (link >= first_subscriber) {
            quit(subscribers_[link - first_subscriber].address);
        } else if (link == to_root && device_.query_qp(completion.qpn)->failure && !is_quitting_) {
            ++result_.failed_flows;
            add_error(result_.errors, explain_failure(device_, completion.qpn, root_));
            quit();
        }
        return;
    }
    silent_seconds_ = 0;
    if (link >= first_subscriber) {
        fanout_.complete(subscribers_[link - first_subscriber].rank);
    } else if (completion.id == Hub::probe_id) {
        inlets_[to_root].is_probing = false;
    } else {
        post_receive(inlets_[link]);
        on_piece(completion.immediate);
    }
    report();
    set_timer();
}

/// After a fallback, what the group has delivered may come again.
void Receiver::on_piece(std::uint32_t immediate) {
    const std::uint64_t pieces = count_near(pieces_, immediate);
    if (pieces != pieces_ + 1) {
        return;
    }
    pieces_ = pieces;
    if (!subscribers_.empty()) {
        unready_.push_back(device_.now() + nanoseconds(invitation_.host_latency_ns.get()));
    }
    pass_on();
    if (arrivals_ != nullptr && pieces % shape_.slices() == 0) {
        arrivals_->last = device_.now();
        if (arrivals_->times.size() < invitation_.recorded_messages.get()) {
            arrivals_->times.push_back(device_.now());
        }
    }
}

void Receiver::pass_on() {
    while (!unready_.empty() && unready_.front() <= device_.now()) {
        unready_.drop_front();
    }
    fanout_.offer(pieces_ - unready_.size());
}

void Receiver::set_timer() {
    hub_.set_timer(id_, std::min({probe_at_, fanout_.next_deadline(),
                                  unready_.empty() ? Time::never() : unready_.front()}));
}

void Receiver::report() {
    if (invitation_.reports != 0 && !inlets_[to_root].is_probing && pieces_ / shape_.slices() > reported_) {
        reported_ = pieces_ / shape_.slices();
        hub_.probe(inlets_[to_root], static_cast<std::uint32_t>(reported_));
    }
}

void Receiver::on_timer() {
    if (probe_at_ <= device_.now()) {
        probe_at_ = hub_.next_probe();
        hub_.probe(inlets_[to_root]);
        if (++silent_seconds_ > Admission::most_silent_seconds && !is_quitting_) {
            admission_.count_vanished(root_);
            quit();
        }
    }
    pass_on();
    set_timer();
}

void Receiver::on_cm_event(std::uint32_t link, const CmEvent& event) {
    if (link >= first_subscriber + subscribers_.size()) {
        return;
    }
    Link& concerned =
        link >= first_subscriber ? static_cast<Link&>(subscribers_[link - first_subscriber]) : inlets_[link];
    // A request that was given up before it was answered has no context of its own.
    if (concerned.connection != event.id) {
        return;
    }
    if (event.kind == CmEvent::Kind::established) {
        link == to_source ? accept() : void();
    } else if (link == to_root) {
        event.kind == CmEvent::Kind::closing ? judge(event) : void();
        end();
    } else if (link == to_source) {
        quit();
    }
}

void Receiver::judge(const CmEvent& closing) {
    const auto tally = read_private_data<Tally>(closing.message);
    const std::uint64_t bytes = tally ? tally->bytes.get() : 0;
    // Whole messages that never came are noticed even where no byte is compared.
    const std::uint64_t missing = bytes - std::min(bytes, pieces_ / shape_.slices() * shape_.message_size);
    const std::uint64_t corrupt_bytes = std::max(missing, hub_.buffers().corrupt_bytes(buffer_, bytes));
    result_.bytes += bytes - missing;
    if (invitation_.verify != 0 || missing > 0) {
        result_.corrupt_bytes = result_.corrupt_bytes.value_or(0) + corrupt_bytes;
    }
    device_.cm().disconnect(closing.id, as_private_data(Verdict{.corrupt_bytes = wire::Be64{corrupt_bytes}}));
    // On the wire the request may come again, and needs the same answer.
    if (device_.environment().cm_carrier == nullptr) {
        inlets_[to_root].connection.reset();
    }
}

void Receiver::quit(const wire::IpAddress& unreached) {
    if (!is_accepted_) {
        device_.cm().reject(*inlets_[to_root].connection);
        end();
    } else if (!is_quitting_) {
        is_quitting_ = true;
        device_.cm().disconnect(*inlets_[to_root].connection,
                                as_private_data(Complaint{.subscriber = unreached}));
    }
}

void Receiver::end() {
    if (group_) {
        hub_.groups().leave(*group_);
    }
    std::ranges::for_each(inlets_, [&](Link& link) { hub_.close(link); });
    std::ranges::for_each(subscribers_, [&](Link& link) { hub_.close(link); });
    hub_.close_buffer(buffer_);
    hub_.leave(id_);
    subscribers_.clear();
    lease_.reset();
    on_end_();
}

}  // namespace spindrift::apps::workload::broadcast
