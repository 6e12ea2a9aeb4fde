// The `[switch.gemma]` table.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "common/core/time.hpp"

namespace spindrift::config {
class Section;
}

namespace spindrift::switching::gemma {

enum class Rule : std::uint8_t { published, least_wait };

struct Settings {
    static constexpr std::string_view help =
        "Rerouting by queue lengths, with order restored on the way down.";

    Rule rule = Rule::published;
    std::optional<std::uint32_t> threshold;
    std::uint32_t report_every = 10;
    std::optional<Duration> score_lifetime;
    std::optional<Duration> hold_timeout;
    std::uint32_t hold_queues = 24;
    std::optional<std::uint32_t> quota;
};

constexpr std::array<std::string_view, 2> enum_names(Rule /*unused*/) {
    return {"published", "least-wait"};
}

void describe(config::Section& section, Settings& settings);

}  // namespace spindrift::switching::gemma
