#include "switch/queueing/egress.hpp"

namespace spindrift::switching {

Egress::Egress(const Settings& settings, const BufferPlan& plan, const DriverLimits& limits, Context& context,
               Shard& engine)
    : context_(context),
      engine_(engine),
      lossless_(protected_priorities(settings)),
      buffer_(plan.share_of(context.shard, limits.max_packets)),
      accounts_(settings, plan, context.shard, buffer_),
      outlets_(settings.ports.size() + context.shard_count),
      queues_(outlets_.size()),
      arbiters_(settings.priority_weights.empty() ? 0 : settings.ports.size(),
                PriorityArbiter{settings.priority_weights}),
      congestion_(outlets_.size()),
      shaper_slack_(limits.shaper_slack),
      marker_(settings, context.shard),
      credit_(context),
      messages_(context.shard_count),
      published_(settings.ports.size()),
      salt_(mix(settings.seed) ^ settings.mac.word()) {
    if (settings.trim.enabled) {
        trimming_ = std::make_unique<Trimming>(
            Trimming{settings.trim, PriorityMap{settings.classes}.of(wire::cnp_dscp, true),
                     Random{derive_seed(salt_, "trim") + context.shard}});
    }
    landing_.reserve(max_burst);
    flow_control_.reserve(settings.ports.size());
    for (std::size_t id = 0; id < settings.ports.size(); ++id) {
        const PortSettings& port = settings.ports[id];
        flow_control_.emplace_back(port, lossless_, settings.pfc);
        lines_.push_back({port.rate, port.rate, port.link});
        follow_line(static_cast<PortId>(id));
    }
    set_thresholds(settings);
    for (ShardId shard = 0; shard < context.shard_count; ++shard) {
        outlets_[context.link_to(shard)].is_link = true;
    }
}

void Egress::set_thresholds(const Settings& settings) {
    accounts_.set_alpha(settings, context_.shard);
    marker_.set_settings(settings);
    for (std::size_t id = 0; id < settings.ports.size(); ++id) {
        follow_thresholds(static_cast<PortId>(id));
    }
}

void Egress::follow_thresholds(PortId port) {
    const std::optional<Rate> rate = lines_[port].link.line_rate(lines_[port].rate);
    marker_.set_rate(port, rate);
    lines_[port].trim_depth = trimming_ ? trim_depth(trimming_->settings, rate).count : 0;
    update_kmin(port);
}

/// What waits at the other lanes counts too.
void Egress::update_kmin(PortId port) {
    const std::uint64_t kmin = marker_.kmin(port);
    for (Priority priority = 0; priority < priority_count; ++priority) {
        queues_[port][priority].kmin = kmin - std::min(kmin, rival_bytes(port, priority));
    }
}

Egress::~Egress() {
    for (auto& queues : queues_) {
        for (Queue& queue : queues) {
            while (!queue.packets.empty()) {
                context_.pool.release(queue.packets.pop_front());
            }
        }
    }
}

void Egress::enqueue(PortId ingress, Priority priority, std::span<const Outgoing> frames,
                     std::uint64_t bytes) {
    const Note from{ingress, 0, priority};
    if (!is_lossless(from) || !accounts_.admit(ingress, priority, {bytes, frames.size()})) {
        for (const Outgoing& frame : frames) {
            enqueue(frame.outlet, frame.packet, from.with_egress(frame.port));
        }
        return;
    }
    const Note note = from.charged_on(context_.shard);
    auto* const queues = queues_.data();
    if ((watches_untagged_ || !landing_.empty()) && context_.ports[ingress].is_uplink) {
        for (const auto [packet, length, outlet, port] : frames) {
            push_or_divert(outlet, queues[outlet][priority], packet, length, note.with_egress(port));
        }
    } else {
        for (const auto [packet, length, outlet, port] : frames) {
            push(outlet, queues[outlet][priority], packet, length, note.with_egress(port));
        }
    }
}

bool Egress::admit_and_pause(Note note, std::uint32_t length) {
    const auto admission = accounts_.admit_above_threshold(note.ingress(), note.priority(), length);
    if (admission.must_pause) {
        flow_control_[note.ingress()].pause(note.priority());
        wake_for_control(note.ingress());
    }
    return admission.is_admitted;
}

Backlog Egress::backlog(PortId outlet, const Queue& queue) const {
    Backlog ahead{{queue.bytes, queue.packets.size()}, {}};
    for (PrioritySet rest = outlets_[outlet].occupied & ~lossless_; rest != 0; rest &= rest - 1) {
        const Queue& other = queues_[outlet][std::countr_zero(rest)];
        ahead.port += {other.bytes, other.packets.size()};
    }
    return ahead;
}

void Egress::refuse(PortId outlet, Packet packet, Note note) {
    ++congestion_[outlet][note.priority()].buffer_full;
    context_.drop(packet, &Drops::buffer_full);
}

[[gnu::always_inline]] inline void Egress::discharge(Note note, Occupancy leaving, bool leave_switch) {
    const PortId ingress = note.ingress();
    if (ingress == gateway_port) [[unlikely]] {
        buffer_.release(leaving);
    } else if (!leave_switch) {
        // The charge stays until the other shard returns it.
    } else if (note.origin() != context_.shard) {
        credit_.owe(note.origin(), ingress, note.priority(), leaving);
        wake_for_control(context_.link_to(note.origin()));
    } else if (accounts_.release(ingress, note.priority(), leaving)) [[unlikely]] {
        flow_control_[ingress].resume(note.priority());
        wake_for_control(ingress);
    }
}

[[gnu::always_inline]] inline void Egress::discharge(std::span<const Packet> packets, bool leave_switch) {
    // Packets come in trains, and each train is one entry.
    for (auto next = packets.begin(); next != packets.end();) {
        const auto first = next->note<Note>();
        Occupancy train;
        for (; next != packets.end() && next->note<Note>().account() == first.account(); ++next) {
            train += {next->length(), 1};
        }
        discharge(first, train, leave_switch);
    }
}

bool Egress::charge(PortId ingress, Priority priority, std::uint32_t length, Occupancy ahead) {
    return is_protected(priority) ? accounts_.admit(ingress, priority, {length, 1}) ||
                                        admit_and_pause({ingress, no_port, priority}, length)
                                  : buffer_.admit(length, [&] { return Backlog{ahead, ahead}; });
}

void Egress::refund(Note note, std::uint32_t length) {
    if (is_lossless(note)) {
        discharge(note, {length, 1}, true);
    } else {
        buffer_.release({length, 1});
    }
}

void Egress::take_over(Packet packet, Note note) {
    if (!is_lossless(note)) {
        send(packet, note);
    } else if (context_.ports[note.egress()].is_up) [[likely]] {
        push_or_divert(note.egress(), queues_[note.egress()][note.priority()], packet, packet.length(), note);
    } else {
        discharge(note, {packet.length(), 1}, true);
        context_.drop(packet, &Drops::link_down);
    }
}

void Egress::receive_credit(Packet packet) {
    for (std::size_t offset = 0; offset < packet.length(); offset += sizeof(Credit)) {
        const auto credit = wire::load<Credit>(packet.data() + offset);
        discharge(Note{credit.ingress, no_port, credit.priority}.charged_on(context_.shard),
                  {credit.bytes, credit.packets}, true);
    }
    context_.pool.release(packet);
}

void Egress::receive_pause(Time now, PortId port, const wire::PfcFrame& frame) {
    flow_control_[port].receive(now, frame);
    if (shares_depths_ && !context_.ports[port].is_host) {
        publish_depth(now, port);
    }
    wake_for_control(port);
}

inline Occupancy Egress::take(Queue& queue, std::span<Packet> room) {
    std::uint64_t bytes = 0;
    for (Packet& packet : room) {
        packet = queue.packets.pop_front();
        bytes += packet.length();
    }
    return {bytes, room.size()};
}

inline Occupancy Egress::take_shaped(Time now, Shaper& shaper, Queue& queue, std::span<Packet> room) {
    Occupancy taken;
    while (taken.packets < room.size() && shaper.is_free(now)) {
        const Packet packet = room[taken.packets++] = queue.packets.pop_front();
        taken.bytes += packet.length();
        shaper.send(now, packet.length());
    }
    return taken;
}

[[gnu::always_inline]] inline std::size_t Egress::serve(Time now, PortId outlet, Priority priority,
                                                        std::span<Packet> room) {
    Outlet& out = outlets_[outlet];
    Queue& queue = queues_[outlet][priority];
    room = room.first(std::min<std::size_t>(queue.packets.size(), room.size()));
    const Occupancy taken = out.is_shaped ? take_shaped(now, out.shaper, queue, room) : take(queue, room);
    const std::span<const Packet> packets = room.first(taken.packets);
    if (queue.bytes > queue.kmin) [[unlikely]] {
        congestion_[outlet][priority].ecn_marked +=
            marker_.mark(outlet, packets, queue.bytes + rival_bytes(outlet, priority));
    }
    if (is_stamping_ && !out.is_link) [[unlikely]] {
        stamp(now, outlet, packets);
    }
    queue.tx_packets += taken.packets;
    queue.tx_bytes += taken.bytes;
    queue.peak_bytes = std::max(queue.peak_bytes, queue.bytes);
    note_joint_peak(outlet);
    queue.bytes -= taken.bytes;
    if (queue.packets.empty()) {
        out.occupied &= ~(1U << priority);
        queue.packets.clear();
    } else {
        // A packet that has waited has left the cache.
        __builtin_prefetch(queue.packets.front().mbuf());
        __builtin_prefetch(queue.packets[std::min(queue.packets.size() - 1, 3U)].mbuf());
    }
    if (is_protected(priority)) {
        discharge(packets, !out.is_link);
    } else {
        buffer_.release(taken);
    }
    return packets.size();
}

std::size_t Egress::transmit(Time now, PortId outlet, std::span<Packet> room) {
    const Outlet& out = outlets_[outlet];
    std::size_t filled = 0;
    PrioritySet paused = 0;
    if (out.has_control) [[unlikely]] {
        filled = out.is_link ? transmit_messages(outlet, room) : transmit_pause(now, outlet, room);
        paused = out.is_link ? 0 : flow_control_[outlet].paused(now);
    }
    while ((out.occupied & ~paused) != 0 && filled < room.size() && out.shaper.is_free(now)) {
        const PrioritySet ready = out.occupied & ~paused;
        PriorityArbiter* arbiter = arbiters_.empty() || out.is_link ? nullptr : &arbiters_[outlet];
        const Priority priority =
            arbiter != nullptr ? arbiter->next(ready) : static_cast<Priority>(std::bit_width(ready) - 1);
        std::span<Packet> part = room.subspan(filled);
        if (arbiter != nullptr && arbiter->is_weighted(priority)) [[unlikely]] {
            part = part.first(1);
            arbiter->charge(priority, queues_[outlet][priority].packets.front().length());
        }
        filled += serve(now, outlet, priority, part);
    }
    if (shares_depths_ && !out.is_link && !context_.ports[outlet].is_host) [[unlikely]] {
        publish_depth(now, outlet);
    }
    return filled;
}

/// A part of the shared space stays free, so that the pause thresholds stay above a frame.
bool Egress::hold(Packet packet) {
    constexpr std::uint64_t part_kept_free = 16;
    const Occupancy free = buffer_.free();
    const Occupancy all = buffer_.capacity();
    if (free.bytes < all.bytes / part_kept_free + packet.length() ||
        free.packets <= all.packets / part_kept_free) {
        return false;
    }
    const auto note = packet.note<Note>();
    buffer_.take(packet.length());
    packet.set_note(Note{gateway_port, note.egress(), note.priority()});
    ++held_;
    return true;
}

void Egress::release(Packet packet) {
    --held_;
    land(packet);
    if (const PortId port = packet.note<Note>().egress(); !context_.ports[port].is_up) [[unlikely]] {
        purge(port);
    }
}

void Egress::discard(Packet packet) {
    refund(packet.note<Note>(), packet.length());
    context_.pool.release(packet);
}

std::size_t Egress::transmit_pause(Time now, PortId port, std::span<Packet> room) {
    Outlet& out = outlets_[port];
    FlowControl& control = flow_control_[port];
    std::size_t filled = 0;
    if (control.frame_due() <= now && out.shaper.is_free(now) && !room.empty()) {
        if (const Packet packet = control.take_frame(now, context_.ports[port].mac, context_.pool)) {
            out.shaper.send(now, packet.length());
            room[filled++] = packet;
        }
    }
    out.has_control = control.frame_due() != Time::never() || control.paused(now) != 0;
    return filled;
}

Time Egress::next_departure(PortId outlet) const {
    const Outlet& out = outlets_[outlet];
    if (out.has_control) [[unlikely]] {
        return out.is_link
                   ? Time{}
                   : std::max(out.shaper.free_at(), flow_control_[outlet].next_departure(out.occupied));
    }
    return out.occupied != 0 ? out.shaper.free_at() : Time::never();
}

void Egress::list_waiting(PortId port, HotLines& hot) const {
    constexpr std::uint32_t most = 4;
    for (PrioritySet rest = outlets_[port].occupied; rest != 0; rest &= rest - 1) {
        const RingQueue<Packet>& packets = queues_[port][std::countr_zero(rest)].packets;
        hot.add_line(&packets.front());
        hot.add_line(&packets[packets.size()]);
        for (std::uint32_t index = 0; index < std::min(packets.size(), most); ++index) {
            hot.add_line(packets[index].mbuf());
        }
    }
}

void Egress::set_link(Time now, PortId port, bool up) {
    flow_control_[port].set_link(now, up);
    wake_for_control(port);
    if (!up) {
        purge(port);
    }
}

void Egress::purge(PortId outlet) {
    note_joint_peak(outlet);
    for (Queue& queue : queues_[outlet]) {
        queue.peak_bytes = std::max(queue.peak_bytes, queue.bytes);
        queue.bytes = 0;
        while (!queue.packets.empty()) {
            context_.count_drop(queue.packets.front(), &Drops::link_down);
            discard(queue.packets.pop_front());
        }
    }
    outlets_[outlet].occupied = 0;
}

void Egress::follow_line(PortId port) {
    const Line& line = lines_[port];
    const Shaping shaping = line.link.shaping(line.rate_now, shaper_slack_);
    outlets_[port].is_shaped = shaping.rate.has_value();
    outlets_[port].shaper.set(shaping);
    outlets_[port].ticks_per_kibibyte =
        line.link.line_rate(line.rate_now).value_or(gbps(100)).time_for(1024).ticks;
    flow_control_[port].set_rate(line.link.pause_rate(line.rate_now));
}

void Egress::set_rate(PortId port, std::optional<Rate> rate) {
    lines_[port].rate_now = rate;
    follow_line(port);
}

void Egress::set_speed(PortId port, Rate speed) {
    lines_[port].link.speed = speed;
    follow_line(port);
    follow_thresholds(port);
    flow_control_[port].scale_watchdog(speed);
}

}  // namespace spindrift::switching
