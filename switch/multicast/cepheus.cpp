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

}  // namespace

Cepheus::Cepheus(const Settings& settings, const DriverLimits& limits, Context& context, Egress& egress,
                 Router& router)
    : context_(context),
      egress_(egress),
      stations_(context, router),
      table_(settings, context, egress, stations_),
      frames_(context, egress, router, stations_, limits),
      registrar_(settings, context, router, stations_, table_, frames_),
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
               (!frame.is_roce && is_control(frame) && registrar_.is_group_address(destination))) {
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
    if (line == lines_.end() && entry.group && !egress_.is_backed_up(ingress, priority, {})) [[likely]] {
        replicate({now, ingress, transit}, *entry.group);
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
    line.packets.drop_front();
    line.held -= {length, 1};
    if (entry != nullptr) {
        replicate({now, line.ingress, transit}, *entry->group);
    } else {
        context_.drop(transit.packet, &Drops::not_a_member);
    }
    // Only now, or the port would be resumed and paused again.
    egress_.refund(line.ingress, line.priority, length);
    return true;
}

void Cepheus::replicate(const Cause& cause, Group& group) {
    const wire::Frame& frame = cause.transit.frame;
    const Packet packet = cause.transit.packet;
    Branch* from = group.find(stations_.sender(cause.now, cause.ingress, frame.source()));
    if (from == nullptr || frame.bth().destination_qpn() != wire::group_qpn) [[unlikely]] {
        context_.drop(packet, from == nullptr ? &Drops::not_a_member : &Drops::bad_group_packet);
        return;
    }
    if ((frame.is_ipv4() ? frame.ipv4().ttl : frame.ipv6().hop_limit) <= 1) [[unlikely]] {
        context_.drop(packet, &Drops::ttl_expired);
        return;
    }
    if (group.branches.size() == 1 && !from->is_member()) [[unlikely]] {
        registrar_.prune(cause.now, group, from->station);
        context_.drop(packet, &Drops::no_route);
        return;
    }
    if (group.is_declared && cause.now >= group.last_used + restart_gap &&
        group.is_restart(*from, frame.bth().psn())) [[unlikely]] {
        group.start_over();
    }
    group.last_used = cause.now;
    const wire::Attempt attempt = wire::attempt_of(frame.bth());
    const Group::Admission admission =
        group.admit(*from, frame.bth().psn(), wire::traits(frame.bth().opcode), attempt);
    if (admission.fate == Fate::replicate) [[likely]] {
        context_.counters.multicast_source_switches += admission.is_new_source ? 1 : 0;
        choose_branches(cause.now, group, admission, attempt == wire::Attempt::repair);
        if (const auto report = chosen_.empty() ? group.repeat_report() : std::nullopt) [[unlikely]] {
            frames_.answer(cause, group, *from, *report);
        }
        egress_.set_copying(true);
        frames_.replicate(cause, group, chosen_, admission.sequence);
        egress_.set_copying(false);
        return;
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
}

inline void Cepheus::choose_branches(Time now, Group& group, const Group::Admission& admission,
                                     bool is_repair) {
    chosen_.clear();
    // Copies of a resend, and resends for several NAKs, come closer together than any timeouts.
    constexpr Duration least_timeout = microseconds(50);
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
        if (is_timeout && branch.is_member()) [[unlikely]] {
            branch.silences =
                static_cast<std::uint8_t>(std::min<std::uint32_t>(branch.silences + 1, max_silences));
            if (branch.silences == max_silences) {
                registrar_.report(now, group, branch, wire::GroupReason::silent);
            }
        }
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
    if (message && message->group == frame.destination() && has_unicast_source(frame)) {
        registrar_.receive(cause, port, group, *message);
        context_.pool.release(packet);
    } else {
        context_.drop(packet, &Drops::bad_group_packet);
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
    if (!is_feedback || bth.destination_qpn() != wire::group_qpn || !is_intact(packet, frame)) [[unlikely]] {
        context_.drop(packet, &Drops::bad_group_packet);
        return;
    }
    const Branch* source = group.find(group.source);
    if (source == nullptr || source == from) [[unlikely]] {
        // It is late, and speaks of an earlier turn.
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
