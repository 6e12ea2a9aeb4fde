// Where running nodes keep their sockets, and how a command finds one by its name.
#pragma once

#include <filesystem>
#include <string>

#include "common/os/descriptor.hpp"

namespace spindrift::apps {

/// A kind of socket.
struct Doorway {
    std::string_view suffix;
    int socket_type;
    /// What has one, for messages.
    std::string_view owner;
};

/// `$SPINDRIFT_RUN_DIR`, or else a folder of this user's own. Throws `std::runtime_error` if another user
/// has taken that.
std::filesystem::path run_directory();

/// `node` is a daemon's name or `SCENARIO/NODE`.
std::filesystem::path node_file(const std::string& node, std::string_view suffix);

/// The same, with its folders made.
std::filesystem::path prepare_node_file(const std::string& node, std::string_view suffix);

/// Waits a moment for a node that is just starting. Throws `config::Error`, with the names of those that run.
os::Descriptor connect_to_node(const std::string& node, const Doorway& doorway);

}  // namespace spindrift::apps
