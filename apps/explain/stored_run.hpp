// What a result folder says of its run, as far as repeating it needs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "common/core/time.hpp"

namespace spindrift::apps::explain {

struct StoredRun {
    /// Both throw `config::Error`.
    explicit StoredRun(const std::filesystem::path& folder);
    /// The row that is `wanted`, or else that with the worst slowdown by the run's end. If all failed, the
    /// first that began.
    void choose(std::optional<std::size_t> wanted);

    std::string flows_csv;
    std::optional<Duration> stopped_after;
    /// The row, from 1, and when it completed.
    std::size_t number = 0;
    Time completed;
    std::string status;
    /// 0 if none did.
    std::size_t first_failed = 0;
};

}  // namespace spindrift::apps::explain
