// The asking side of the protocol.
#pragma once

#include <cerrno>

#include "common/os/local_socket.hpp"
#include "rnic_emu/verbs/protocol.hpp"

namespace spindrift::rnic::verbs {

inline constexpr int socket_type = SOCK_SEQPACKET;

/// The error is ENODEV if the RNIC has gone, and EPROTO if it is of another version.
template <typename Command>
Response<Command> call(int socket, const Command& command, std::span<os::Descriptor> passed = {}) {
    const Request<Command> request{.command = command};
    Response<Command> response{};
    if (os::send_message(socket, std::as_bytes(std::span{&request, 1})) < 0 ||
        os::receive_message(socket, std::as_writable_bytes(std::span{&response, 1}), passed) <= 0) {
        response.error = ENODEV;
    }
    return response;
}

}  // namespace spindrift::rnic::verbs
