// The `[switch.themis]` table.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "common/core/time.hpp"

namespace spindrift::config {
class Section;
}

namespace spindrift::switching::themis {

enum class Mode : std::uint8_t { uplink, source_port };

struct Settings {
    static constexpr std::string_view help = "Spraying by PSN, and the filter for the NAKs that it causes.";
    static constexpr std::uint32_t max_paths = 4096;
    /// Between processes that can lose their CPU for a while.
    static constexpr Duration software_tail_timeout = milliseconds(8);

    std::optional<std::uint32_t> paths;
    Mode mode = Mode::uplink;
    bool filter_naks = true;
    bool spread_acks = true;
    std::uint32_t max_qps = 65536;
    std::uint32_t window = 8192;
    Duration ageing = seconds(10);
    std::optional<Duration> tail_timeout;
};

constexpr std::array<std::string_view, 2> enum_names(Mode /*unused*/) {
    return {"uplink", "source-port"};
}

void describe(config::Section& section, Settings& settings);

}  // namespace spindrift::switching::themis
