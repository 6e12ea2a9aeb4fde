// A table that `spindrift ctl` shows, as text or as JSON.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace spindrift::apps {

/// In hex for people, as the tools of verbs print it.
struct QpNumber {
    std::uint32_t value;
};

using Cell = std::variant<std::monostate, QpNumber, std::string, std::uint64_t, double, bool,
                          std::vector<std::string>>;

struct View {
    std::vector<std::string> columns;
    std::vector<std::vector<Cell>> rows;

    std::string text() const;
    /// A list with an object for each row.
    std::string json() const;
};

}  // namespace spindrift::apps
