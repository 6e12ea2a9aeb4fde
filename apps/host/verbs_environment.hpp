// What makes a program take a Spindrift RNIC for its RDMA device.
#pragma once

#include <string>
#include <vector>

namespace spindrift::apps {

/// Each is NAME=VALUE. Throws `config::Error` if a library is missing.
std::vector<std::string> verbs_variables(const std::string& node, bool has_virtual_clock);

}  // namespace spindrift::apps
