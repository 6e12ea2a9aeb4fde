#include "common/config/text.hpp"

#include <algorithm>
#include <iterator>
#include <vector>

#include <boost/locale/utf.hpp>
#include <fmt/core.h>

namespace spindrift::config {
namespace {

char lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

/// Insertions, deletions, substitutions and swaps of neighbours, whatever the letter case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
    for (std::size_t i = 0; i <= a.size(); ++i) {
        for (std::size_t j = 0; j <= b.size(); ++j) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            const std::size_t substitution = lower(a[i - 1]) == lower(b[j - 1]) ? 0 : 1;
            cost[i][j] =
                std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + substitution});
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
            }
        }
    }
    return cost[a.size()][b.size()];
}

}  // namespace

bool equal_ignoring_case(std::string_view a, std::string_view b) {
    return std::ranges::equal(a, b, {}, lower, lower);
}

std::optional<std::string_view> nearest(std::string_view typed,
                                        std::span<const std::string_view> candidates) {
    constexpr std::size_t longest_name = 64;
    if (typed.size() > longest_name) {
        return std::nullopt;
    }
    std::optional<std::string_view> best;
    std::size_t best_distance = std::max<std::size_t>(1, (typed.size() + 1) / 3) + 1;
    for (const std::string_view candidate : candidates) {
        if (const std::size_t distance = edit_distance(typed, candidate); distance < best_distance) {
            best = candidate;
            best_distance = distance;
        }
    }
    if (best) {
        return best;
    }
    // Not a slip of the finger, but perhaps half remembered: "mtu" for "path_mtu".
    for (const std::string_view candidate : candidates) {
        if (std::min(typed.size(), candidate.size()) >= 3 &&
            (candidate.find(typed) != std::string_view::npos ||
             typed.find(candidate) != std::string_view::npos)) {
            return candidate;
        }
    }
    return std::nullopt;
}

std::string printable(std::string_view text) {
    namespace utf = boost::locale::utf;
    std::string shown;
    for (const char* next = text.begin(); next != text.end();) {
        const char* const start = next;
        const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
        if (code == utf::illegal || code == utf::incomplete) {
            shown += "\ufffd";
            next = start + 1;
        } else if (code < 0x20 || (code >= 0x7f && code < 0xa0)) {
            shown += fmt::format("\\u{:04x}", code);
        } else {
            shown.append(start, next);
        }
    }
    return shown;
}

}  // namespace spindrift::config
