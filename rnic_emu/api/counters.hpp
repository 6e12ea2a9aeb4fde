// What an RNIC counts.
#pragma once

#include "common/core/counters.hpp"

namespace spindrift::rnic {

struct Counters {
    std::uint64_t rx_packets = 0;
    std::uint64_t tx_packets = 0;
    std::uint64_t data_packets = 0;
    std::uint64_t retransmitted_packets = 0;
    std::uint64_t received_bytes = 0;
    std::uint64_t received_messages = 0;
    std::uint64_t acks_sent = 0;
    std::uint64_t naks_sent = 0;
    std::uint64_t naks_received = 0;
    std::uint64_t rnr_naks_sent = 0;
    std::uint64_t rnr_naks_received = 0;
    std::uint64_t timeouts = 0;
    std::uint64_t longest_timed_out_ns = 0;
    std::uint64_t duplicate_packets = 0;
    std::uint64_t out_of_sequence_packets = 0;
    std::uint64_t senseless_responses = 0;
    std::uint64_t ecn_marked_packets = 0;
    std::uint64_t cnps_sent = 0;
    std::uint64_t cnps_received = 0;
    std::uint64_t receipts_sent = 0;
    std::uint64_t receipts_declined = 0;
    std::uint64_t trimmed_packets = 0;
    std::uint64_t pause_frames = 0;
    std::uint64_t pause_frames_received = 0;
    std::uint64_t paused_ns = 0;
    std::uint64_t watchdog_trips = 0;
    std::uint64_t icrc_errors = 0;
    std::uint64_t qp_errors = 0;
    std::uint64_t cq_overruns = 0;
    std::uint64_t selective_naks_sent = 0;
    std::uint64_t tail_probes = 0;
    std::uint64_t recovery_declined = 0;
    std::uint64_t recovery_pool_exhausted = 0;
    std::uint64_t recovery_records_reclaimed = 0;
    std::uint64_t recovery_gaps_open = 0;
    std::uint64_t recovery_pool_bytes = 0;
    std::uint64_t recovery_state_bytes = 0;
    std::uint64_t recovery_state_peak_bytes = 0;
    std::uint64_t recovery_host_bytes = 0;
    std::uint64_t reorder_peak_bytes = 0;
    std::uint64_t reorder_buffer_full = 0;
    std::uint64_t pcie_misses = 0;
    std::uint64_t datagrams_sent = 0;
    std::uint64_t datagrams_received = 0;
    std::uint64_t rx_bytes = 0;
    std::uint64_t tx_bytes = 0;

    static constexpr auto fields() {
        using C = Counters;
        return std::to_array<CounterField<C>>({
            {"rx_packets", &C::rx_packets, "Frames received, of any kind"},
            {"tx_packets", &C::tx_packets, "Frames sent, of any kind"},
            {"rx_bytes", &C::rx_bytes, "The bytes of the frames received"},
            {"tx_bytes", &C::tx_bytes, "The bytes of the frames sent"},
            {"data_packets", &C::data_packets, "RC requests and READ responses sent, resends included"},
            {"retransmitted_packets", &C::retransmitted_packets, "Those of them that were sent before"},
            {"received_bytes", &C::received_bytes, "Payload accepted, each byte once"},
            {"received_messages", &C::received_messages, "Requests that connected QPs have accepted whole"},
            {"acks_sent", &C::acks_sent, "ACKs sent, those of atomics included"},
            {"naks_sent", &C::naks_sent, "NAKs sent, for a gap or for a fatal error"},
            {"naks_received", &C::naks_received, "NAKs received, for a gap or for a fatal error"},
            {"rnr_naks_sent", &C::rnr_naks_sent, "RNR NAKs sent, because no receive was posted"},
            {"rnr_naks_received", &C::rnr_naks_received, "RNR NAKs received"},
            {"timeouts", &C::timeouts,
             "Expiries of the ACK timeout, the receipt timeout or a recovery scheme's own"},
            {"longest_timed_out_ns", &C::longest_timed_out_ns,
             "The most time that one QP has spent waiting out timeouts", Merge::max},
            {"duplicate_packets", &C::duplicate_packets,
             "Requests and READ responses that had arrived before"},
            {"out_of_sequence_packets", &C::out_of_sequence_packets,
             "Requests and READ responses that arrived behind a gap"},
            {"senseless_responses", &C::senseless_responses,
             "Responses ignored for a PSN that was never sent, a reserved syndrome or a bad extension"},
            {"ecn_marked_packets", &C::ecn_marked_packets,
             "Data packets that arrived with a congestion mark"},
            {"cnps_sent", &C::cnps_sent, "Congestion notifications sent"},
            {"cnps_received", &C::cnps_received, "Congestion notifications received"},
            {"receipts_sent", &C::receipts_sent, "Receipts sent, each for one packet"},
            {"receipts_declined", &C::receipts_declined,
             "QPs that fell back to plain RoCEv2, because their peer sends no receipts"},
            {"trimmed_packets", &C::trimmed_packets, "Packets that arrived as a header only"},
            {"pause_frames", &C::pause_frames, "PFC frames sent: pauses, refreshes and resumes"},
            {"pause_frames_received", &C::pause_frames_received, "PFC frames received"},
            {"paused_ns", &C::paused_ns, "How long it was paused, summed over the priorities"},
            {"watchdog_trips", &C::watchdog_trips, "Pauses that the watchdog ended"},
            {"icrc_errors", &C::icrc_errors, "Packets dropped for a wrong ICRC"},
            {"qp_errors", &C::qp_errors, "QPs that a failure put into the error state"},
            {"cq_overruns", &C::cq_overruns, "Completions that found their queue full"},
            {"selective_naks_sent", &C::selective_naks_sent,
             "NAKs sent that said which later packets had arrived"},
            {"tail_probes", &C::tail_probes, "Packets that a recovery scheme repeated after a short silence"},
            {"recovery_declined", &C::recovery_declined, "QPs whose peer did not have their recovery scheme"},
            {"recovery_pool_exhausted", &C::recovery_pool_exhausted,
             "Times that a QP found a pool empty, and fell back to go-back-N"},
            {"recovery_records_reclaimed", &C::recovery_records_reclaimed,
             "Recovery records taken from a QP that had kept them past their lease"},
            {"recovery_gaps_open", &C::recovery_gaps_open,
             "Gaps that QPs are recovering from; 0 once all have recovered or closed", Merge::level},
            {"recovery_pool_bytes", &C::recovery_pool_bytes, "What those gaps hold of shared pools",
             Merge::level},
            {"recovery_state_bytes", &C::recovery_state_bytes,
             "The on-chip loss-recovery state that it reserves for the most QPs that it has had", Merge::max},
            {"recovery_state_peak_bytes", &C::recovery_state_peak_bytes, "The most of that which was in use",
             Merge::max},
            {"recovery_host_bytes", &C::recovery_host_bytes,
             "The loss-recovery state that it reserves in host memory", Merge::max},
            {"reorder_peak_bytes", &C::reorder_peak_bytes,
             "The most early packets that waited in host memory, in bytes", Merge::max},
            {"reorder_buffer_full", &C::reorder_buffer_full,
             "Early packets dropped for want of room in `rnic.reorder_packets`"},
            {"pcie_misses", &C::pcie_misses, "Reads across PCIe for state that was not on the chip"},
            {"datagrams_sent", &C::datagrams_sent, "Messages sent by UD QPs"},
            {"datagrams_received", &C::datagrams_received, "Messages that UD QPs accepted"},
        });
    }
};

struct Drops {
    std::uint64_t truncated = 0;
    std::uint64_t bad_ip_header = 0;
    std::uint64_t bad_ip_checksum = 0;
    std::uint64_t bad_roce_header = 0;
    std::uint64_t not_for_us = 0;
    std::uint64_t not_roce = 0;
    std::uint64_t bad_partition = 0;
    std::uint64_t bad_opcode = 0;
    std::uint64_t bad_cm_message = 0;
    std::uint64_t unknown_qp = 0;
    std::uint64_t qp_not_ready = 0;
    std::uint64_t wrong_peer = 0;
    std::uint64_t control_queue_full = 0;
    std::uint64_t no_neighbour = 0;
    std::uint64_t buffer_full = 0;
    std::uint64_t bad_queue_key = 0;
    std::uint64_t no_receive = 0;
    std::uint64_t oversized_datagram = 0;

    static constexpr auto fields() {
        using D = Drops;
        return std::to_array<CounterField<D>>({
            {"truncated", &D::truncated, "Shorter than its headers or its IP length"},
            {"bad_ip_header", &D::bad_ip_header, "A wrong IP version or header length"},
            {"bad_ip_checksum", &D::bad_ip_checksum, "A wrong IPv4 header checksum"},
            {"bad_roce_header", &D::bad_roce_header,
             "Too short for its opcode, or a wrong UDP length or BTH version"},
            {"not_for_us", &D::not_for_us, "For another MAC address, VLAN or IP address"},
            {"not_roce", &D::not_roce,
             "Neither RoCEv2 nor ARP, neighbour discovery, ping or a multicast group's message, and there is "
             "no tap"},
            {"bad_partition", &D::bad_partition, "Not in the default partition"},
            {"bad_opcode", &D::bad_opcode, "An opcode of another transport service than the QP's"},
            {"bad_cm_message", &D::bad_cm_message, "For QP1, but no CM message"},
            {"unknown_qp", &D::unknown_qp, "For a QP that does not exist"},
            {"qp_not_ready", &D::qp_not_ready, "For a QP that is not connected, or has failed"},
            {"wrong_peer", &D::wrong_peer, "From another address than the QP is connected to"},
            {"control_queue_full", &D::control_queue_full,
             "A control frame of ours that had no room to wait"},
            {"buffer_full", &D::buffer_full, "No room in `rnic.receive_buffer`"},
            {"no_neighbour", &D::no_neighbour,
             "A CM message or a datagram of ours whose next hop never answered"},
            {"bad_queue_key", &D::bad_queue_key, "A datagram with another Q_Key than its QP's"},
            {"no_receive", &D::no_receive, "A datagram for which no receive was posted"},
            {"oversized_datagram", &D::oversized_datagram,
             "A datagram that is longer than its receive, or one of ours that is longer than the path MTU"},
        });
    }
};

}  // namespace spindrift::rnic
