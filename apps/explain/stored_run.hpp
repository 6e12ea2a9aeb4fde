// What a result folder says of its run, as far as repeating it needs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "common/core/time.hpp"

namespace spindrift::apps::explain {

struct StoredRun {
    /// Chooses the row with the worst slowdown unless one is `wanted`. Throws `config::Error`.
    StoredRun(const std::filesystem::path& folder, std::optional<std::size_t> wanted);

    std::string flows_csv;
    std::optional<Duration> stopped_after;
    /// The row, from 1, and when it completed.
    std::size_t number = 0;
    Time completed;
};

}  // namespace spindrift::apps::explain
