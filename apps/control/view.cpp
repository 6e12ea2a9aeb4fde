#include "apps/control/view.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "apps/cli/table.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps {
namespace {

using Json = nlohmann::ordered_json;

struct Spelling {
    std::string operator()(std::monostate /*none*/) const { return "-"; }
    std::string operator()(const std::string& text) const { return config::printable(text); }
    std::string operator()(std::uint64_t number) const { return std::to_string(number); }
    std::string operator()(QpNumber qpn) const { return fmt::format("{:#08x}", qpn.value); }
    std::string operator()(double number) const { return fmt::format("{:.3f}", number); }
    std::string operator()(bool is_so) const { return is_so ? "yes" : "no"; }
    std::string operator()(const std::vector<std::string>& list) const {
        return list.empty() ? "-" : config::printable(fmt::format("{}", fmt::join(list, ",")));
    }
};

Json json_of(const Cell& cell) {
    return std::visit(
        []<typename Value>(const Value& value) {
            if constexpr (std::is_empty_v<Value>) {
                return Json();
            } else if constexpr (std::is_same_v<Value, QpNumber>) {
                return Json(value.value);
            } else {
                return Json(value);
            }
        },
        cell);
}

}  // namespace

std::string View::text() const {
    std::vector<Row> table{columns};
    std::vector<bool> is_text(columns.size(), true);
    for (const std::vector<Cell>& row : rows) {
        Row& cells = table.emplace_back();
        for (const Cell& cell : row) {
            if (std::holds_alternative<std::uint64_t>(cell) || std::holds_alternative<double>(cell)) {
                is_text[cells.size()] = false;
            }
            cells.push_back(std::visit(Spelling{}, cell));
        }
    }
    return format_table(table, is_text);
}

std::string View::json() const {
    std::string text;
    for (const std::vector<Cell>& row : rows) {
        Json object;
        for (std::size_t column = 0; column < row.size(); ++column) {
            object[columns[column]] = json_of(row[column]);
        }
        text +=
            (text.empty() ? "\n  " : ",\n  ") + object.dump(-1, ' ', false, Json::error_handler_t::replace);
    }
    return '[' + text + (text.empty() ? "]\n" : "\n]\n");
}

}  // namespace spindrift::apps
