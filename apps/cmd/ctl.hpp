// `spindrift ctl` and `spindrift top`, which talk to a running node.
#pragma once

#include <span>
#include <string>

namespace spindrift::apps {

/// The text of the answer. Throws `config::Error` with the node's refusal, and `std::runtime_error` if it
/// gives no answer.
std::string ask_node(const std::string& node, bool wants_json, std::span<const std::string> command);

int ctl_main(std::span<const std::string> arguments);
int top_main(std::span<const std::string> arguments);

}  // namespace spindrift::apps
