#include "apps/input/dialects.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace spindrift::apps {

std::size_t Dialect::width() const {
    return std::ranges::count(columns, ' ') + 1;
}

std::optional<std::size_t> Dialect::column(std::string_view word) const {
    const std::size_t at = fmt::format(" {} ", columns).find(fmt::format(" {} ", word));
    if (at == std::string::npos) {
        return std::nullopt;
    }
    return std::ranges::count(columns.substr(0, at), ' ');
}

std::string Dialect::describe() const {
    return fmt::format("{} (`{}`{})", config::quote(name), columns,
                       packet_bytes > 1 ? fmt::format(", in packets of {} bytes", packet_bytes) : "");
}

const Dialect& dialect(Dialect::File file, std::string_view name) {
    return *std::ranges::find_if(dialects,
                                 [&](const Dialect& each) { return each.file == file && each.name == name; });
}

std::vector<std::string> dialect_names(Dialect::File file) {
    std::vector<std::string> names;
    for (const Dialect& each : dialects) {
        if (each.file == file) {
            names.emplace_back(each.name);
        }
    }
    return names;
}

const Dialect& dialect_by_width(Dialect::File file, const config::TextLines& lines) {
    const std::size_t width = lines.fields().size();
    std::vector<std::string> forms;
    for (const Dialect& each : dialects) {
        if (each.file != file) {
            continue;
        }
        if (each.name == "csv") {
            std::string header{each.columns};
            std::ranges::replace(header, ' ', ',');
            forms.push_back("CSV under the header " + header);
        } else if (each.width() == width) {
            return each;
        } else if (const std::string form = fmt::format("`{}`", each.columns);
                   std::ranges::count(forms, form) == 0) {
            forms.push_back(form);
        }
    }
    lines.error(
        fmt::format("expected {}; found {} field{}", fmt::join(forms, " or "), width, width == 1 ? "" : "s"));
}

void refuse_as_ambiguous(const config::TextLines& lines, const Dialect& one, const Dialect& other,
                         std::string_view key) {
    lines.error(fmt::format("this file fits both {} and {}; choose with the workload's key {} = {} or {}",
                            one.describe(), other.describe(), key, config::quote(one.name),
                            config::quote(other.name)));
}

void note_dialect(const config::TextLines& lines, const Dialect& dialect, std::string_view content,
                  config::Remarks& remarks) {
    remarks.notes.push_back(lines.remark(0, fmt::format("read as {}: {}", dialect.describe(), content)));
}

std::string SpareRows::describe(std::uint64_t counted, std::string_view rows) const {
    return count_ == 0 ? ""
                       : fmt::format("it counts {} {}, so the {} more from line {} on were passed over",
                                     counted, rows, count_, first_line_);
}

}  // namespace spindrift::apps
