#include "apps/cli/table.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "common/config/text.hpp"

namespace spindrift::apps {

std::string format_table(const std::vector<Row>& rows, const std::vector<bool>& is_text) {
    std::vector<std::size_t> widths;
    for (const Row& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], row[column].size());
        }
    }
    std::string text;
    for (const Row& row : rows) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            const bool is_left = column < is_text.size() && is_text[column];
            text += column == 0 ? "" : "  ";
            text += is_left ? fmt::format("{:<{}}", row[column], widths[column])
                            : fmt::format("{:>{}}", row[column], widths[column]);
        }
        text.erase(text.find_last_not_of(' ') + 1);
        text += '\n';
    }
    return text;
}

std::string csv_text(std::string_view raw) {
    const std::string text = config::printable(raw);
    const std::size_t first = text.find_first_not_of(' ');
    std::string field = first != std::string::npos && text.find_first_of("=+-@") == first ? "'" : "";
    for (const char letter : text) {
        field.append(letter == '"' ? 2 : 1, letter);
    }
    return text.find_first_of(",;\"") == std::string::npos ? field : '"' + field + '"';
}

}  // namespace spindrift::apps
