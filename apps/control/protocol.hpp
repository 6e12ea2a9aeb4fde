// What passes on a control socket. The client sends words, each ended by a zero byte, and closes its half. It
// gets a digit, which is its exit status, and then text.
#pragma once

#include <sys/socket.h>

#include "apps/cli/run_directory.hpp"
#include "common/core/time.hpp"

namespace spindrift::apps {

inline constexpr Doorway control_doorway{".ctl", SOCK_STREAM, "daemon or scenario"};

/// The first words. The node is empty for all of the process.
enum RequestWord : std::size_t { node_word, format_word, command_word };

/// The words after `trace`. The first is `start`. The wait is in ticks, and the port and the QPN may be
/// empty.
enum TraceWord : std::size_t { count_word = 1, wait_word, port_word, qpn_word, filter_word, trace_words };

inline constexpr std::int64_t max_traced_packets = 1000;
inline constexpr Duration max_trace_wait = seconds(60);

/// Follows the last word.
inline constexpr std::string_view end_of_request = "\n";

inline constexpr std::size_t max_request_bytes = 1U << 16;

}  // namespace spindrift::apps
