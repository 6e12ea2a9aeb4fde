// Serves verbs programs and a tap on a host's RNIC. It stands between the live driver and the host.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/core/engine.hpp"
#include "common/os/local_socket.hpp"

namespace spindrift::rnic {
class Device;
}

namespace spindrift::rnic::verbs {

struct ServerSettings {
    /// Null for no programs.
    std::unique_ptr<os::Listener> listener;
    std::optional<std::string> tap;
    bool is_in_scenario = false;
    std::uint32_t device_count = 1;
};

/// Unlike the engines it makes system calls, none of which blocks. The host must outlive it. Throws
/// `std::system_error`.
std::unique_ptr<Engine> make_server(Engine& host, Device& device, ServerSettings settings);

}  // namespace spindrift::rnic::verbs
