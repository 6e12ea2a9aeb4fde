// Comparing what users typed with what was meant, and showing it safely.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace spindrift::config {

bool equal_ignoring_case(std::string_view a, std::string_view b);

/// The candidate that `typed` is most likely a slip for, if any is close.
std::optional<std::string_view> nearest(std::string_view typed, std::span<const std::string_view> candidates);

/// `text` with its control characters escaped, and U+FFFD for bytes that are not UTF-8.
std::string printable(std::string_view text);

inline bool is_printable(std::string_view text) {
    return printable(text) == text;
}

}  // namespace spindrift::config
