#include "switch/multicast/cepheus.hpp"

#include "common/core/corruption.hpp"
#include "switch/balance/spraying.hpp"

namespace spindrift::switching::multicast {
namespace {

using Fate = Group::Admission::Fate;

bool is_control(const wire::Frame& frame) {
    return udp_port_of(frame) == wire::group_port;
}

const wire::SackEth* report_in(Packet packet, const wire::Frame& acknowledgement) {
    const bool has_one = acknowledgement.extension<wire::Aeth>().syndrome() == Syndrome::sequence_error &&
                         acknowledgement.payload_length() == sizeof(wire::SackEth) &&
                         packet.stored().size() >= acknowledgement.icrc_offset();
    return has_one ? &wire::view_as<wire::SackEth>(acknowledgement.payload()) : nullptr;
}

Transit transit_of(Packet packet, Priority priority) {
    Transit transit{.packet = packet, .priority = priority};
    packet.parse(transit.frame);
    return transit;
}

/// Copies of a resend, and resends for several NAKs, come closer together than any timeouts.
constexpr Duration least_timeout = microseconds(50);

}  // namespace

Cepheus::Cepheus(const Settings& settings, const DriverLimits& limits, Context& context, Egress& egress,
                 Router& router)
    : context_(context),
      egress_(egress),
      stations_(context, router),
      table_(settings, context, egress, stations_),
      frames_(context, egress, router, stations_, limits),
      registrar_(settings, context, router, stations_, table_, frames_),
      turns_(context, frames_),
      mender_(settings, context, stations_, table_, frames_),
      cnp_window_(settings.cepheus.cnp_window) {}

Cepheus::~Cepheus() {
    for (Line& line : lines_) {
        while (!line.packets.empty()) {
            context_.pool.release(line.packets.pop_front());
        }
    }
}

std::span<Transit> Cepheus::screen(Time now, PortId ingress, std::span<Transit> transits) {
    const auto taken =
        std::ranges::remove_if(transits, [&](const Transit& transit) { return take(now, ingress, transit); });
    return {transits.begin(), taken.begin()};
}

inline bool Cepheus::take(Time now, PortId ingress, const Transit& transit) {
    const wire::Frame& frame = transit.frame;
    const wire::IpAddress destination = frame.destination();
    if (const GroupTable::Entry* entry = table_.find(destination); entry != nullptr && is_rc_request(frame)) {
        receive_request(now, ingress, transit, *entry);
    } else if (entry != nullptr ||
               (!frame.is_roce && is_control(frame) &&
                (registrar_.is_group_address(destination) || frame.source() == destination))) {
        receive_other({now, ingress, transit}, ingress);
    } else if (frame.is_roce && is_group(frame.source())) {
        // A member would take it for the group's.
        context_.drop(transit.packet, &Drops::not_a_member);
    } else {
        return false;
    }
    return true;
}

void Cepheus::receive_request(Time now, PortId ingress, const Transit& transit,
                              const GroupTable::Entry& entry) {
    const Priority priority = transit.priority;
    auto line = std::ranges::find_if(
        lines_, [&](const Line& each) { return each.ingress == ingress && each.priority == priority; });
    if (line == lines_.end() && entry.group && !egress_.is_backed_up(ingress, priority, {}) &&
        replicate({now, ingress, transit}, *entry.group)) [[likely]] {
        return;
    }
    if (!egress_.charge(ingress, priority, transit.packet.length(),
                        line != lines_.end() ? line->held : Occupancy{})) {
        context_.drop(transit.packet, &Drops::buffer_full);
        return;
    }
    if (line == lines_.end()) {
        line = lines_.insert(line, Line{ingress, priority});
        if (!spare_queues_.empty()) {
            line->packets = std::move(spare_queues_.back());
            spare_queues_.pop_back();
        }
    }
    line->packets.push_back(transit.packet);
    line->held += {transit.packet.length(), 1};
}

void Cepheus::serve_lines(Time now) {
    for (auto line = lines_.begin(); line != lines_.end();) {
        while (!line->packets.empty() && serve_front(now, *line)) {
        }
        if (line->packets.empty()) {
            spare_queues_.push_back(std::move(line->packets));
            line = lines_.erase(line);
        } else {
            ++line;
        }
    }
}

bool Cepheus::serve_front(Time now, Line& line) {
    line.due = Time::never();
    if (line.has_asked || egress_.is_backed_up(line.ingress, line.priority, line.held)) {
        return false;
    }
    const Transit transit = transit_of(line.packets.front(), line.priority);
    const std::uint32_t length = transit.packet.length();
    const GroupTable::Entry* entry = table_.find(transit.frame.destination());
    if (entry != nullptr && !entry->group) {
        table_.request(transit.frame.destination(), *entry);
        line.has_asked = true;
        return false;
    }
    if (entry == nullptr) {
        context_.drop(transit.packet, &Drops::not_a_member);
    } else if (!replicate({now, line.ingress, transit}, *entry->group)) {
        line.due = entry->group->is_seizing() ? entry->group->mend_at : entry->group->claim_at;
        return false;
    }
    line.packets.drop_front();
    line.held -= {length, 1};
    // Only now, or the port would be resumed and paused again.
    egress_.refund(line.ingress, line.priority, length);
    return true;
}

bool Cepheus::replicate(const Cause& cause, Group& group) {
    const wire::Frame& frame = cause.transit.frame;
    const Packet packet = cause.transit.packet;
    Branch* from = group.find(stations_.sender(cause.now, cause.ingress, frame.source()));
    if (from == nullptr || frame.bth().destination_qpn() != group.qpn_from(*from)) [[unlikely]] {
        context_.drop(packet, from == nullptr ? &Drops::not_a_member : &Drops::bad_group_packet);
        return true;
    }
    if (frame.hop_limit() <= 1) [[unlikely]] {
        context_.drop(packet, &Drops::ttl_expired);
        return true;
    }
    if (group.branches.size() == 1 && !from->is_member()) [[unlikely]] {
        registrar_.prune(cause.now, group, from->station);
        context_.drop(packet, &Drops::no_route);
        return true;
    }
    if (group.is_declared && cause.now >= group.last_used + restart_gap &&
        group.is_restart(*from, frame.bth().psn())) [[unlikely]] {
        group.start_over();
    }
    const bool ends_silence = cause.now >= std::exchange(group.last_used, cause.now) + least_timeout;
    // The source's switch passes data to a new tree only once that is whole.
    if (group.is_mending && from == group.link_to_turn()) [[unlikely]] {
        group.finish_mending();
    }
    Group::Admission admission = group.admit(*from, frame.bth().psn(), wire::traits(frame.bth().opcode),
                                             wire::attempt_of(frame.bth()), ends_silence);
    if (admission.fate == Fate::replicate) [[likely]] {
        copy(cause, group, *from, admission);
        return true;
    }
    if (admission.fate == Fate::unclaimed) {
        const Turns::Claim claim = group.is_seizing() ? mender_.seize_for(cause.now, group, from->station)
                                                      : turns_.claim_for(cause.now, group, from->station);
        if (claim == Turns::Claim::pending) {
            check_way_to_turn(cause.now, group);
            return false;
        }
        // RNR NAKs would keep the sender of a group that is cut in two waiting for ever.
        admission = {Fate::busy, claim == Turns::Claim::denied ? admission.answer : std::nullopt};
    }
    if (admission.answer) {
        frames_.answer(cause, group, *from, *admission.answer);
    }
    if (admission.fate == Fate::duplicate) {
        context_.counters.multicast_resends_filtered += group.branches.size() - 1;
        context_.pool.release(packet);
    } else {
        context_.drop(packet, admission.fate == Fate::busy ? &Drops::group_busy : &Drops::bad_group_packet);
    }
    return true;
}

inline void Cepheus::copy(const Cause& cause, Group& group, const Branch& from,
                          const Group::Admission& admission) {
    context_.counters.multicast_source_switches += admission.is_new_source ? 1 : 0;
    if (group.is_mending) [[unlikely]] {
        context_.drop(cause.transit.packet, &Drops::link_down);
        mender_.on_cut(cause.now, group);
        return;
    }
    const bool is_repair = wire::attempt_of(cause.transit.frame.bth()) == wire::Attempt::repair;
    const bool is_whole = choose_branches(cause.now, group, admission, is_repair);
    if (const auto report = chosen_.empty() ? group.repeat_report() : std::nullopt) [[unlikely]] {
        frames_.answer(cause, group, from, *report);
    }
    egress_.set_copying(true);
    frames_.replicate(cause, group, chosen_, admission.sequence);
    egress_.set_copying(false);
    if (!is_whole) [[unlikely]] {
        mender_.on_cut(cause.now, group);
    }
}

inline bool Cepheus::choose_branches(Time now, Group& group, const Group::Admission& admission,
                                     bool is_repair) {
    bool is_whole = true;
    chosen_.clear();
    const bool is_timeout = admission.is_timeout && now >= group.next_timeout;
    group.next_timeout = is_timeout ? now + least_timeout : group.next_timeout;
    for (Branch& branch : group.branches) {
        if (branch.station == group.source) {
            continue;
        }
        if (!group.takes(branch, admission.sequence) ||
            (is_repair && group.has_reported(branch, admission.sequence))) {
            ++context_.counters.multicast_resends_filtered;
            continue;
        }
        chosen_.push_back(&branch);
        is_whole &= branch.is_member() || context_.ports[stations_[branch.station].port].is_up;
        if (is_timeout && branch.is_member()) [[unlikely]] {
            branch.silences =
                static_cast<std::uint8_t>(std::min<std::uint32_t>(branch.silences + 1, max_silences));
            if (branch.silences == max_silences) {
                registrar_.report(now, group, branch, wire::GroupReason::silent);
            }
        }
    }
    return is_whole;
}

void Cepheus::check_way_to_turn(Time now, Group& group) {
    const Branch* onward = group.link_to_turn();
    if (onward != nullptr && !context_.ports[stations_[onward->station].port].is_up) {
        mender_.on_claim_cut(now, group);
    }
}

void Cepheus::receive_from_shard(Time now, Packet packet, Note note) {
    receive_other({now, gateway_port, transit_of(packet, note.priority())}, note.egress());
}

void Cepheus::receive_other(const Cause& cause, PortId port) {
    const auto& [packet, frame] = std::tie(cause.transit.packet, cause.transit.frame);
    const GroupTable::Entry* entry = table_.find(frame.destination());
    const ShardId owner = entry != nullptr ? entry->owner : GroupTable::registrar_shard;
    if (owner != context_.shard) {
        egress_.enqueue(context_.link_to(owner), packet,
                        {gateway_port, port, cause.transit.priority, Note::Kind::for_group});
        return;
    }
    Group* group = entry != nullptr ? entry->group.get() : nullptr;
    if (frame.is_roce && group != nullptr) [[likely]] {
        receive_feedback(cause, port, *group);
        return;
    }
    const auto payload = is_control(frame) ? udp_payload(packet, frame) : std::nullopt;
    const auto message = payload ? GroupMessage::decode(*payload) : std::nullopt;
    const bool is_between_switches = message && wire::is_between_switches(message->kind);
    if (!message || message->group != frame.destination() || !has_unicast_source(frame) ||
        (is_between_switches ? !message->is_valid || context_.ports[port].is_host
                             : entry == nullptr && !registrar_.is_group_address(message->group))) {
        context_.drop(packet, &Drops::bad_group_packet);
        return;
    }
    is_between_switches ? receive_from_switch(cause, port, group, *message)
                        : registrar_.receive(cause, port, group, *message);
    context_.pool.release(packet);
}

void Cepheus::receive_from_switch(const Cause& cause, PortId port, Group* group,
                                  const GroupMessage& message) {
    const StationId from = stations_.find(Station::link(port));
    if (message.kind == wire::GroupKind::graft) {
        mender_.on_graft(cause.now, port, group, message);
    } else if (group == nullptr || group->token != message.token || group->find(from) == nullptr) {
        // It is of a tree that is no more.
    } else if (message.kind <= wire::GroupKind::deny) {
        turns_.receive(cause.now, *group, from, message);
        check_way_to_turn(cause.now, *group);
    } else {
        mender_.receive(cause, *group, from, message);
    }
}

void Cepheus::receive_feedback(const Cause& cause, PortId port, Group& group) {
    const auto& [packet, frame] = std::tie(cause.transit.packet, cause.transit.frame);
    Branch* from = group.find(stations_.sender(cause.now, port, frame.source()));
    if (from == nullptr) [[unlikely]] {
        context_.drop(packet, &Drops::not_a_member);
        return;
    }
    const wire::Bth& bth = frame.bth();
    const bool is_cnp = bth.opcode == wire::Opcode::cnp;
    const bool is_feedback = is_cnp || (bth.opcode == wire::Opcode::acknowledge &&
                                        is_known(frame.extension<wire::Aeth>().syndrome()));
    // It ends here, so nobody else could notice that it was corrupt.
    if (!is_feedback || bth.destination_qpn() != group.qpn_from(*from) || !is_intact(packet, frame))
        [[unlikely]] {
        context_.drop(packet, &Drops::bad_group_packet);
        return;
    }
    // A CNP shows that a member lives, also while pauses hold its ACKs back.
    from->silences = is_cnp ? 0 : from->silences;
    const Branch* source = group.find(group.source);
    if (source == nullptr || source == from || group.is_mending) [[unlikely]] {
        // It is late, and speaks of an earlier turn or tree.
    } else if (!is_cnp) {
        const wire::Aeth aeth = frame.extension<wire::Aeth>();
        ++context_.counters.multicast_feedback_merged;
        if (from->is_member() && Group::is_fatal(static_cast<std::uint8_t>(aeth.syndrome()))) [[unlikely]] {
            registrar_.report(cause.now, group, *from, wire::GroupReason::failed);
        }
        for (auto answer = group.acknowledge(*from, bth.psn(), aeth.syndrome(), report_in(packet, frame));
             answer; answer = group.next_report()) {
            // The MSN is that of the ACK which advanced the group.
            frames_.answer(cause, group, *source, *answer, aeth.msn());
        }
    } else if (group.is_most_congested(*from,
                                       cause.now.ticks / static_cast<std::uint64_t>(cnp_window_.ticks))) {
        frames_.notify_congestion(cause, group, *source);
    } else {
        ++context_.counters.multicast_cnps_filtered;
    }
    context_.pool.release(packet);
}

void Cepheus::obey(Time now, const ShardMessage& message) {
    if (table_.obey(now, message)) {
        std::ranges::for_each(lines_, [](Line& line) { line.has_asked = false; });
        // At once, or a request that follows in the same burst would take the group away again.
        resume(now);
    }
}

std::size_t Cepheus::held_packets() const {
    std::size_t count = 0;
    for (const Line& line : lines_) {
        count += line.packets.size();
    }
    return count;
}

}  // namespace spindrift::switching::multicast
