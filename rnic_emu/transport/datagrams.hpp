// The unreliable datagram service: messages of one packet, each to a destination of its own.
#pragma once

#include <system_error>

#include "rnic_emu/transport/burst_writer.hpp"
#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

/// Every receive begins with room for the packet's IP header. IPv4's fills the second half.
inline constexpr std::uint32_t routing_header_length = 40;

std::errc post_datagram(Transport& transport, QueuePair& qp, const SendRequest& request,
                        const DatagramRoute& route);

/// Sends the next one on `qp.path`. `can_send_request` must hold.
void send_datagram(Transport& transport, QueuePair& qp, BurstWriter& writer);
/// Lets it count as sent instead.
void drop_datagram(QueuePair& qp);
/// Completes those that have been sent, once their payload has been read.
void retire_datagrams(Transport& transport, QueuePair& qp);

void receive_datagram(Transport& transport, QueuePair& qp, const Arrival& arrival, Drops& drops);

}  // namespace spindrift::rnic
