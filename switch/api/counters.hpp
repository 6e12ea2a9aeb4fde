// What a switch counts: in all, for each port, and for each of a port's priorities.
#pragma once

#include <vector>

#include "common/core/counters.hpp"
#include "common/wire/ethernet.hpp"

namespace spindrift::switching {

/// The whole switch. Bytes are those of frames, without the FCS.
struct Counters {
    std::uint64_t rx_packets = 0;
    std::uint64_t rx_bytes = 0;
    std::uint64_t tx_packets = 0;
    std::uint64_t tx_bytes = 0;
    std::uint64_t ecn_marked = 0;
    std::uint64_t trimmed = 0;
    std::uint64_t pause_frames = 0;
    std::uint64_t pause_frames_received = 0;
    std::uint64_t paused_ns = 0;
    std::uint64_t watchdog_trips = 0;
    std::uint64_t flooded = 0;
    std::uint64_t local_packets = 0;
    std::uint64_t link_control_frames = 0;
    std::uint64_t route_notices = 0;
    std::uint64_t stations_learnt = 0;
    std::uint64_t station_moves = 0;
    std::uint64_t stations_refused = 0;
    std::uint64_t peak_buffer_bytes = 0;
    std::uint64_t peak_ingress_bytes = 0;
    std::uint64_t pause_threshold_bytes = 0;
    std::uint64_t reroutes = 0;
    std::uint64_t unanswered_moves = 0;
    std::uint64_t held_packets = 0;
    std::uint64_t hold_queues_in_use = 0;
    std::uint64_t hold_queues_peak = 0;
    std::uint64_t hold_timeouts = 0;
    std::uint64_t hold_overflows = 0;
    std::uint64_t hold_queue_shortages = 0;
    std::uint64_t control_frames = 0;
    std::uint64_t control_bytes = 0;
    std::uint64_t tag_bytes = 0;
    std::uint64_t multicast_groups = 0;
    std::uint64_t multicast_table_bytes = 0;
    std::uint64_t multicast_group_bytes = 0;
    std::uint64_t multicast_copies = 0;
    std::uint64_t multicast_shared_copies = 0;
    std::uint64_t multicast_resends_filtered = 0;
    std::uint64_t multicast_feedback_merged = 0;
    std::uint64_t multicast_acks_sent = 0;
    std::uint64_t multicast_naks_sent = 0;
    std::uint64_t multicast_cnps_filtered = 0;
    std::uint64_t multicast_source_switches = 0;
    std::uint64_t multicast_repairs = 0;
    std::uint64_t multicast_refusals = 0;
    std::uint64_t multicast_members_reported = 0;

    static constexpr auto fields() {
        using C = Counters;
        return std::to_array<CounterField<C>>({
            {"rx_packets", &C::rx_packets, "Frames received on all ports"},
            {"rx_bytes", &C::rx_bytes, "Bytes received on all ports"},
            {"tx_packets", &C::tx_packets, "Frames sent on all ports"},
            {"tx_bytes", &C::tx_bytes, "Bytes sent on all ports"},
            {"ecn_marked", &C::ecn_marked, "Packets marked as having met congestion"},
            {"trimmed", &C::trimmed, "Packets cut to their headers at a full queue"},
            {"pause_frames", &C::pause_frames, "PFC frames sent: pauses, refreshes and resumes"},
            {"pause_frames_received", &C::pause_frames_received, "PFC frames received"},
            {"paused_ns", &C::paused_ns, "How long it was paused, summed over the ports and priorities"},
            {"watchdog_trips", &C::watchdog_trips, "Pauses that the watchdog ended"},
            {"flooded", &C::flooded, "Frames for a group or an unknown station, sent to their whole VLAN"},
            {"local_packets", &C::local_packets,
             "ARP, neighbour discovery and ping frames for the switch itself"},
            {"route_notices", &C::route_notices, "Frames that told a neighbour of a prefix lost or regained"},
            {"link_control_frames", &C::link_control_frames,
             "MAC control and 802.1D link-local frames, which end at the port"},
            {"stations_learnt", &C::stations_learnt, "MAC addresses added to the bridge's table"},
            {"station_moves", &C::station_moves, "Known MAC addresses heard on another port"},
            {"stations_refused", &C::stations_refused,
             "Frames whose source was not learnt, because the table was full"},
            {"peak_buffer_bytes", &C::peak_buffer_bytes,
             "The most bytes that waited in one lcore's share of the buffer", Merge::max},
            {"peak_ingress_bytes", &C::peak_ingress_bytes,
             "The most bytes that waited from one ingress port and lossless priority", Merge::max},
            {"pause_threshold_bytes", &C::pause_threshold_bytes,
             "The bytes at which one ingress port and priority is paused in an otherwise empty buffer. "
             "Other traffic lowers it",
             Merge::max},
            {"reroutes", &C::reroutes, "Times that a load balancer moved a flow to another path"},
            {"unanswered_moves", &C::unanswered_moves, "Moves whose source gave up waiting for the answer"},
            {"held_packets", &C::held_packets, "Packets that waited for the tail of their flow's old path"},
            {"hold_queues_in_use", &C::hold_queues_in_use, "Queues that hold packets now", Merge::level},
            {"hold_queues_peak", &C::hold_queues_peak, "The most of them at one port", Merge::max},
            {"hold_timeouts", &C::hold_timeouts, "Queues that a timer released, and not the tail"},
            {"hold_overflows", &C::hold_overflows,
             "Queues that were released because the buffer had no room"},
            {"hold_queue_shortages", &C::hold_queue_shortages,
             "Moves that found no queue, and so may have reordered their flow"},
            {"control_frames", &C::control_frames,
             "Frames that its load balancer made: reports, answers and notifications"},
            {"control_bytes", &C::control_bytes, "Their bytes"},
            {"tag_bytes", &C::tag_bytes, "The bytes of the path tags that it sent"},
            {"multicast_groups", &C::multicast_groups, "Multicast groups in its table now", Merge::level},
            {"multicast_table_bytes", &C::multicast_table_bytes, "The memory that they take", Merge::level},
            {"multicast_group_bytes", &C::multicast_group_bytes, "The most that one group has taken",
             Merge::max},
            {"multicast_copies", &C::multicast_copies, "Copies of requests that it sent down branches"},
            {"multicast_shared_copies", &C::multicast_shared_copies,
             "Those of them that shared their payload"},
            {"multicast_resends_filtered", &C::multicast_resends_filtered,
             "Copies of resends that it spared a branch which had acknowledged them"},
            {"multicast_feedback_merged", &C::multicast_feedback_merged,
             "ACKs and NAKs that it took from branches"},
            {"multicast_acks_sent", &C::multicast_acks_sent, "ACKs that it sent towards a source"},
            {"multicast_naks_sent", &C::multicast_naks_sent,
             "NAKs that it sent towards a source, RNR NAKs included"},
            {"multicast_cnps_filtered", &C::multicast_cnps_filtered,
             "CNPs of other branches than the most congested"},
            {"multicast_source_switches", &C::multicast_source_switches,
             "Times that another branch became the source"},
            {"multicast_repairs", &C::multicast_repairs, "Trees that it built anew after a link had failed"},
            {"multicast_refusals", &C::multicast_refusals, "Control messages that it refused"},
            {"multicast_members_reported", &C::multicast_members_reported,
             "Reports to a source of a member that is silent or has failed"},
        });
    }
};

/// Every frame that the switch discards is counted under exactly one of these.
struct Drops {
    std::uint64_t buffer_full = 0;
    std::uint64_t no_route = 0;
    std::uint64_t no_neighbour = 0;
    std::uint64_t ttl_expired = 0;
    std::uint64_t mtu_exceeded = 0;
    std::uint64_t link_down = 0;
    std::uint64_t wrong_vlan = 0;
    std::uint64_t wrong_mac = 0;
    std::uint64_t filtered = 0;
    std::uint64_t unsupported = 0;
    std::uint64_t no_mbuf = 0;
    std::uint64_t truncated = 0;
    std::uint64_t bad_ip_header = 0;
    std::uint64_t bad_ip_checksum = 0;
    std::uint64_t bad_roce_header = 0;
    std::uint64_t bad_path_tag = 0;
    std::uint64_t not_a_member = 0;
    std::uint64_t group_busy = 0;
    std::uint64_t bad_group_packet = 0;

    static constexpr auto fields() {
        using C = Drops;
        return std::to_array<CounterField<C>>({
            {"buffer_full", &C::buffer_full, "Its queue had used up its share of the buffer"},
            {"no_route", &C::no_route,
             "No route with a port that is up, or a destination that is never routed"},
            {"no_neighbour", &C::no_neighbour,
             "The next hop did not answer in time, or too much was waiting for it"},
            {"ttl_expired", &C::ttl_expired, "Its TTL or hop limit ran out"},
            {"mtu_exceeded", &C::mtu_exceeded,
             "Longer than the MTU of the port that it came in by or was to leave by"},
            {"link_down", &C::link_down, "Its egress port was down"},
            {"wrong_vlan", &C::wrong_vlan, "Tagged with a VLAN that its port does not carry"},
            {"wrong_mac", &C::wrong_mac, "Came in by a routed port, for another station's MAC"},
            {"filtered", &C::filtered,
             "Its destination is on the port that it came in by, or its VLAN has no other port"},
            {"unsupported", &C::unsupported,
             "For the switch itself, but not ARP, neighbour discovery or ping"},
            {"no_mbuf", &C::no_mbuf,
             "No packet buffer was left for a flooded or multicast copy, or no room for a VLAN tag"},
            {"truncated", &C::truncated, "Shorter than its headers, or than its IP length says"},
            {"bad_ip_header", &C::bad_ip_header, "A wrong IP version, or lengths that contradict each other"},
            {"bad_ip_checksum", &C::bad_ip_checksum, "A wrong IPv4 header checksum"},
            {"bad_roce_header", &C::bad_roce_header,
             "To UDP port 4791, but too short for its opcode or with a wrong UDP length"},
            {"bad_path_tag", &C::bad_path_tag,
             "A load balancer's tag or control frame that came from a host, or makes no sense"},
            {"not_a_member", &C::not_a_member,
             "To a multicast group from outside it, or with a group's address as its source"},
            {"group_busy", &C::group_busy, "To a group while another member has its turn"},
            {"bad_group_packet", &C::bad_group_packet,
             "To a group, but corrupt, or of a kind that groups do not carry"},
        });
    }
};

/// One port.
struct PortCounters {
    std::uint64_t rx_packets = 0;
    std::uint64_t rx_bytes = 0;
    std::uint64_t tx_packets = 0;
    std::uint64_t tx_bytes = 0;
    std::uint64_t ecn_marked = 0;
    std::uint64_t pause_frames = 0;
    std::uint64_t pause_frames_received = 0;
    std::uint64_t paused_ns = 0;
    std::uint64_t watchdog_trips = 0;
    std::uint64_t peak_queue_bytes = 0;

    static constexpr auto fields() {
        using C = PortCounters;
        return std::to_array<CounterField<C>>({
            {"rx_packets", &C::rx_packets, "Frames received"},
            {"rx_bytes", &C::rx_bytes, "Bytes received"},
            {"tx_packets", &C::tx_packets, "Frames sent"},
            {"tx_bytes", &C::tx_bytes, "Bytes sent"},
            {"ecn_marked", &C::ecn_marked, "Packets marked as they left"},
            {"pause_frames", &C::pause_frames, "PFC frames sent: pauses, refreshes and resumes"},
            {"pause_frames_received", &C::pause_frames_received, "PFC frames received"},
            {"paused_ns", &C::paused_ns, "How long its peer paused it, summed over the priorities"},
            {"watchdog_trips", &C::watchdog_trips, "Pauses that the watchdog ended"},
            {"peak_queue_bytes", &C::peak_queue_bytes,
             "The most bytes that waited, in all priorities together", Merge::max},
        });
    }
};

/// One priority of one port: its egress queue, and what came in by it.
struct QueueCounters {
    std::uint64_t tx_packets = 0;
    std::uint64_t tx_bytes = 0;
    std::uint64_t buffer_full = 0;
    std::uint64_t queued_bytes = 0;
    std::uint64_t peak_bytes = 0;
    std::uint64_t ecn_marked = 0;
    std::uint64_t pause_frames = 0;
    std::uint64_t pause_frames_received = 0;
    std::uint64_t paused_ns = 0;
    std::uint64_t watchdog_trips = 0;
    std::uint64_t peak_ingress_bytes = 0;
    std::uint64_t pause_threshold_bytes = 0;

    static constexpr auto fields() {
        using C = QueueCounters;
        return std::to_array<CounterField<C>>({
            {"tx_packets", &C::tx_packets, "Frames sent"},
            {"tx_bytes", &C::tx_bytes, "Bytes sent"},
            {"buffer_full", &C::buffer_full, "Frames that the buffer refused"},
            {"queued_bytes", &C::queued_bytes, "Bytes that wait now", Merge::level},
            {"peak_bytes", &C::peak_bytes, "The most bytes that waited", Merge::max},
            {"ecn_marked", &C::ecn_marked, "Packets marked as they left"},
            {"pause_frames", &C::pause_frames, "PFC frames sent that name this priority"},
            {"pause_frames_received", &C::pause_frames_received, "PFC frames received that name it"},
            {"paused_ns", &C::paused_ns, "How long the peer paused it"},
            {"watchdog_trips", &C::watchdog_trips, "Pauses that the watchdog ended"},
            {"peak_ingress_bytes", &C::peak_ingress_bytes,
             "The most bytes that came in by it and waited; 0 if it is lossy", Merge::max},
            {"pause_threshold_bytes", &C::pause_threshold_bytes,
             "The bytes above which it was to be paused, at the moment of that peak; 0 if it is lossy",
             Merge::max},
        });
    }
};

struct PortSnapshot {
    PortCounters counters;
    std::array<QueueCounters, wire::priority_count> priorities{};
};

/// One shard's counters at one moment. Those of all shards merge into the switch's.
struct Snapshot {
    Counters counters;
    Drops drops;
    /// Of the load balancers in use.
    Counts scheme_counts;
    /// By `PortId`, without the links between shards. Another shard's ports are all zeros.
    std::vector<PortSnapshot> ports;

    void merge(const Snapshot& shard) {
        merge_counters(counters, shard.counters);
        merge_counters(drops, shard.drops);
        merge_counts(scheme_counts, shard.scheme_counts);
        ports.resize(shard.ports.size());
        for (std::size_t port = 0; port < ports.size(); ++port) {
            merge_counters(ports[port].counters, shard.ports[port].counters);
            for (std::size_t priority = 0; priority < wire::priority_count; ++priority) {
                merge_counters(ports[port].priorities[priority], shard.ports[port].priorities[priority]);
            }
        }
    }
};

}  // namespace spindrift::switching
