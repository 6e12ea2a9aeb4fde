#include "apps/input/file_rows.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace spindrift::apps {
namespace {

using config::TextLines;

std::size_t count_data(const TextLines& lines) {
    std::size_t count = 0;
    for (std::size_t field = 0; field < lines.fields().size(); ++field) {
        count += has_data(lines, field) ? 1 : 0;
    }
    return count;
}

/// "FlowSize (KB)" has flow, size and kb.
void add_words(std::string_view name, Header::Words& words) {
    unsigned char previous = ' ';
    const auto is_in_word = [](unsigned char letter) {
        return letter >= 0x80 || letter == '%' || std::isalnum(letter) != 0;
    };
    for (std::size_t i = 0; i < name.size(); ++i) {
        const auto letter = static_cast<unsigned char>(name[i]);
        const bool begins_word = std::islower(previous) != 0 && std::isupper(letter) != 0 &&
                                 i + 1 < name.size() && name[i + 1] >= 'a' && name[i + 1] <= 'z';
        if (is_in_word(letter) && (!is_in_word(previous) || begins_word)) {
            words.emplace_back();
        }
        if (is_in_word(letter)) {
            words.back() += static_cast<char>(std::tolower(letter));
        }
        previous = letter;
    }
}

}  // namespace

std::vector<Header::Words> words_of(const TextLines& lines) {
    std::vector<Header::Words> columns;
    for (const std::string& field : lines.fields()) {
        // Blanks also split "size (KB)".
        if (columns.empty() || lines.separator() != ' ' || !field.starts_with('(')) {
            columns.emplace_back();
        }
        add_words(field, columns.back());
    }
    return columns;
}

bool has_data(const TextLines& lines, std::size_t field) {
    if (field >= lines.fields().size()) {
        return false;
    }
    const std::string& text = lines.fields()[field];
    const std::size_t first = text.find_first_not_of("+-.");
    return (first != std::string::npos && text[first] >= '0' && text[first] <= '9') ||
           lines.is_number(field) || (text.find(':') != std::string::npos && wire::IpAddress::parse(text));
}

bool is_mostly_data(const TextLines& lines) {
    return count_data(lines) * 2 >= lines.fields().size();
}

std::optional<Header> find_header(TextLines lines, const std::function<bool(const Header&)>& is_header) {
    std::optional<Header> found;
    while (lines.next() && (count_data(lines) < 2 || !is_mostly_data(lines))) {
        if (Header header{lines, lines, words_of(lines)}; is_header(header)) {
            found = std::move(header);
        } else if (found && count_data(lines) > 0) {
            break;
        }
    }
    if (found) {
        TextLines& rows = found->rows;
        rows.take_as_header();
        const auto has_digit = [](const std::string& field) {
            return field.find_first_of("0123456789") != std::string::npos;
        };
        if (rows.next() && std::ranges::none_of(rows.fields(), has_digit)) {
            found->units = words_of(rows);
            rows.next();
        }
        found->units.resize(found->names.size());
    }
    return found;
}

void for_each_row(TextLines& lines, const std::function<bool(const TextLines&)>& is_row,
                  const std::function<bool()>& visit) {
    std::size_t prose_line = 0;
    for (; !lines.fields().empty(); lines.next()) {
        if (!is_row(lines)) {
            prose_line = prose_line == 0 ? lines.line_number() : prose_line;
        } else if (prose_line != 0) {
            lines.error_at(
                prose_line,
                fmt::format("this is not a row of numbers, but line {} is; a comment begins with #",
                            lines.line_number()));
        } else if (!visit()) {
            return;
        }
    }
}

}  // namespace spindrift::apps
