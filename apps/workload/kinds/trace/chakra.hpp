// MLCommons Chakra's execution traces: a file of protobuf messages for each rank.
#pragma once

#include "apps/workload/kinds/trace/trace.hpp"

namespace spindrift::apps::workload {

/// The ranks of each process group, by its name.
using ProcessGroups = std::map<std::string, std::vector<std::uint64_t>>;

/// `{"1": [0, 1]}`, as ASTRA-sim has it.
ProcessGroups read_process_groups(std::string_view json, const std::filesystem::path& file);

/// `PREFIX.0.et` and those that follow it, each perhaps with `.gz`. `path` is the prefix, or the first of
/// them.
std::vector<std::filesystem::path> chakra_files(const std::filesystem::path& path);

Trace read_chakra(std::span<const std::filesystem::path> files, ProcessGroups groups,
                  const std::function<std::string(const std::filesystem::path&)>& load = read_unpacked);

}  // namespace spindrift::apps::workload
