// What passes on a control socket. The client sends words, each ended by a zero byte, and closes its half. It
// gets a digit, which is its exit status, and then text.
#pragma once

#include <sys/socket.h>

#include "apps/cli/run_directory.hpp"

namespace spindrift::apps {

inline constexpr Doorway control_doorway{".ctl", SOCK_STREAM, "daemon or scenario"};

/// The first words. The node is empty for all of the process.
enum RequestWord : std::size_t { node_word, format_word, command_word };

/// Follows the last word.
inline constexpr std::string_view end_of_request = "\n";

inline constexpr std::size_t max_request_bytes = 1U << 16;

}  // namespace spindrift::apps
