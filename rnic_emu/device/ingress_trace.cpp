// The receive path while a trace runs. A wanted packet takes it alone, so the counters show what it met.
#include <fmt/core.h>

#include "common/net/packet_trace.hpp"
#include "rnic_emu/device/ingress.hpp"

namespace spindrift::rnic {
namespace {

std::string state_for(const QueuePair& qp, const wire::Frame& frame) {
    return wire::traits(frame.bth().opcode).is_response()
               ? fmt::format("QP 0x{:06x} waits for the answer to PSN {}", qp.qpn,
                             Psn{qp.requester.acknowledged}.value())
               : fmt::format("QP 0x{:06x} expects PSN {}", qp.qpn, qp.responder.expected_psn.value());
}

}  // namespace

void Ingress::process_traced(std::span<Packet> burst) {
    const auto follow = [&](Packet packet) {
        const PacketTrace::Id id = trace->begin(nic_.transport.now, 0, packet);
        bool keeps_early_packets = false;
        if (wire::Frame frame; packet.parse(frame) == wire::ParseError::none && frame.is_roce) {
            if (const QueuePair* qp = nic_.qps.find(frame.bth().destination_qpn())) {
                trace->note(id, "qp", state_for(*qp, frame));
                keeps_early_packets = qp->attributes.resends_selectively();
            }
        }
        const Counters counters = nic_.transport.counters;
        const Drops drops = nic_.drops;
        process_plainly({&packet, 1});
        const Counts counted = gains(counters, nic_.transport.counters);
        Counts dropped = gains(drops, nic_.drops);
        std::ranges::copy_if(counted, std::back_inserter(dropped), [&](const Count& count) {
            return count.name == "icrc_errors" || count.name == "reorder_buffer_full" ||
                   (count.name == "out_of_sequence_packets" && !keeps_early_packets);
        });
        trace->conclude(id, counted, dropped, true);
    };
    trace->split(0, burst, [&](std::span<Packet> some) { process_plainly(some); }, follow);
}

std::span<Packet> Ingress::admit_traced(std::span<Packet> burst) {
    std::size_t left = 0;
    for (Packet packet : burst) {
        // The buffer releases what it drops.
        const Packet copy = trace->wants(0, packet) ? nic_.pool.copy(packet) : Packet{};
        const Drops drops = nic_.drops;
        if (!receive_buffer_->admit({&packet, 1}).empty()) {
            burst[left++] = packet;
        } else if (copy && nic_.drops.buffer_full > drops.buffer_full) {
            trace->conclude(trace->begin(nic_.transport.now, 0, copy), {}, gains(drops, nic_.drops), true);
        }
        if (copy) {
            nic_.pool.release(copy);
        }
    }
    return burst.first(left);
}

}  // namespace spindrift::rnic
