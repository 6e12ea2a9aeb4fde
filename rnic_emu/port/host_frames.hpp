// The frames that a real RNIC would leave to its host's network stack.
#pragma once

#include <functional>
#include <map>
#include <system_error>

#include "rnic_emu/port/datapath.hpp"

namespace spindrift::rnic {

class HostFrames {
public:
    explicit HostFrames(Datapath& nic) : nic_(nic) {}

    /// The queue gets the datagrams for this port. Its owner empties it after each burst.
    std::errc bind_udp(std::uint16_t port, DatagramQueue& queue);
    void unbind_udp(std::uint16_t port) { udp_queues_.erase(port); }
    /// From the same port, as network control.
    std::errc send_udp(const wire::IpAddress& destination, std::uint16_t port,
                       std::span<const std::byte> payload);

    /// Takes the frames that are neither RoCEv2 nor for a bound UDP port, each in two parts and untagged.
    using HostStack = std::function<void(std::span<const std::byte>, std::span<const std::byte>)>;
    void set_host_stack(HostStack stack) { host_stack_ = std::move(stack); }
    /// An untagged frame from that stack.
    std::errc send_host_frame(std::span<const std::byte> bytes);

    // For the receive path. Each says whether it took the frame.
    bool receive_udp(Packet packet, const wire::Frame& frame);
    bool pass_to_host(Packet packet, const wire::Frame& frame, bool is_handled);

private:
    Datapath& nic_;
    std::map<std::uint16_t, DatagramQueue*> udp_queues_;
    HostStack host_stack_;
};

}  // namespace spindrift::rnic
