#include "common/config/text_lines.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <fmt/core.h>

#include "common/config/read_file.hpp"
#include "common/config/text.hpp"

namespace spindrift::config {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

bool is_blank(char letter) {
    return letter == ' ' || letter == '\t' || letter == '\f' || letter == '\v';
}

std::string_view trim(std::string_view text) {
    while (!text.empty() && is_blank(text.front())) {
        text.remove_prefix(1);
    }
    while (!text.empty() && is_blank(text.back())) {
        text.remove_suffix(1);
    }
    return text;
}

std::string unquoted(std::string_view field) {
    if (field.size() < 2 || field.front() != '"' || field.back() != '"') {
        return std::string{field};
    }
    const std::string_view inner = trim(field.substr(1, field.size() - 2));
    std::string text;
    for (std::size_t i = 0; i < inner.size(); i += inner.substr(i).starts_with("\"\"") ? 2 : 1) {
        text += inner[i];
    }
    return text;
}

/// Cuts the comment off, and gives what separates the fields.
char survey(std::string_view& line) {
    char separator = ' ';
    bool is_quoted = false;
    for (std::size_t i = 0; i < line.size(); ++i) {
        const char letter = line[i];
        is_quoted ^= letter == '"';
        if (is_quoted) {
            continue;
        }
        if (letter == '#' || (letter == '/' && line.substr(i).starts_with("//"))) {
            line = line.substr(0, i);
        } else if (letter == ';' || (letter == ',' && separator != ';')) {
            separator = letter;
        }
    }
    return separator;
}

template <typename Number>
std::optional<Number> parse(std::string_view text) {
    text.remove_prefix(text.starts_with('+') ? 1 : 0);
    Number number{};
    const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
    if (failure != std::errc{} || end != text.end() || !std::isfinite(static_cast<double>(number))) {
        return std::nullopt;
    }
    return number;
}

}  // namespace

TextLines::TextLines(std::string text, const std::filesystem::path& file)
    : text_(std::move(text)),
      file_(printable(file.string())),
      position_(text_.starts_with(byte_order_mark) ? byte_order_mark.size() : 0) {}

TextLines TextLines::from_text(std::string text, const std::filesystem::path& file) {
    return {std::move(text), file};
}

TextLines TextLines::from_file(const std::filesystem::path& file, Bytes max_size) {
    std::optional<std::string> text = read_file(file, max_size);
    if (!text) {
        throw Error{fmt::format("{}: it is larger than {}, the limit for such a file",
                                printable(file.string()), spell(max_size))};
    }
    return {std::move(*text), file};
}

bool TextLines::next() {
    fields_.clear();
    while (fields_.empty() && position_ < text_.size()) {
        const std::string_view rest = std::string_view{text_}.substr(position_);
        const auto* end = std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; });
        const std::string_view line{rest.begin(), end};
        position_ += line.size() + (rest.substr(line.size()).starts_with("\r\n") ? 2 : 1);
        ++lines_passed_;
        if (line.find('\0') != std::string_view::npos) {
            error_at(lines_passed_, "this is not plain text; save the file as UTF-8");
        }
        if (line.size() > max_line_length) {
            error_at(lines_passed_, fmt::format("a line has at most {} characters", max_line_length));
        }
        split(line);
    }
    line_number_ = fields_.empty() ? line_number_ : lines_passed_;
    return !fields_.empty();
}

void TextLines::split(std::string_view line) {
    separator_ = survey(line);
    const auto separates = [&](char c) { return separator_ == ' ' ? is_blank(c) : c == separator_; };
    bool is_quoted = false;
    for (std::size_t start = 0, i = 0; i <= line.size(); ++i) {
        if (i < line.size() && (is_quoted || !separates(line[i]))) {
            is_quoted ^= line[i] == '"';
            continue;
        }
        if (i > start || separator_ != ' ') {
            fields_.push_back(unquoted(trim(line.substr(start, i - start))));
        }
        start = i + 1;
    }
    while (!fields_.empty() && fields_.back().empty()) {
        fields_.pop_back();
    }
}

bool TextLines::starts_with_number() const {
    return !fields_.empty() && parse<double>(numeral(0, {})).has_value();
}

void TextLines::expect_fields(std::size_t count, std::string_view layout) const {
    if (fields_.size() != count) {
        error(fmt::format("expected {} field{} ({}), found {}", count, count == 1 ? "" : "s", layout,
                          fields_.size()));
    }
}

std::string TextLines::numeral(std::size_t field, std::string_view what) const {
    if (field >= fields_.size()) {
        error(fmt::format("{} is missing", what));
    }
    std::string text = fields_[field];
    if (separator_ == ';') {
        std::ranges::replace(text, ',', '.');
    }
    return text;
}

std::uint64_t TextLines::integer(std::size_t field, std::string_view what, std::uint64_t max) const {
    constexpr double largest_exact = 0x1p53;
    const std::string text = numeral(field, what);
    std::optional<std::uint64_t> whole = parse<std::uint64_t>(text);
    // In a spreadsheet's "64,000" or "64.000" the mark may well stand between thousands.
    if (!whole && separator_ == ';' && text.size() > 4 && text[text.size() - 4] == '.') {
        refuse(field, what, "a whole number", "write it without a comma or a point");
    }
    if (const auto real = whole ? std::nullopt : parse<double>(text);
        real && *real >= 0 && *real <= largest_exact && *real == std::floor(*real)) {
        whole = static_cast<std::uint64_t>(*real);
    }
    if (!whole) {
        refuse(field, what, "a whole number, 0 or more");
    }
    if (*whole > max) {
        refuse(field, what, fmt::format("at most {}", max));
    }
    return *whole;
}

double TextLines::number(std::size_t field, std::string_view what) const {
    const auto real = parse<double>(numeral(field, what));
    if (!real || *real < 0) {
        refuse(field, what, "a number, 0 or more");
    }
    return *real;
}

template <typename T>
T TextLines::quantity(std::size_t field, std::string_view what) const {
    try {
        return Format<T>::read({numeral(field, what)});
    } catch (const BadValue& bad) {
        refuse(field, what, Format<T>::expected(), bad.hint);
    }
}

Rate TextLines::rate(std::size_t field, std::string_view what) const {
    return quantity<Rate>(field, what);
}

Bytes TextLines::size(std::size_t field, std::string_view what) const {
    return parse<double>(numeral(field, what)) ? Bytes{integer(field, what)} : quantity<Bytes>(field, what);
}

Duration TextLines::duration(std::size_t field, std::string_view what, std::optional<Duration> unit) const {
    constexpr Duration longest = seconds(std::int64_t{86400} * 365);
    if (!unit || !parse<double>(numeral(field, what))) {
        return quantity<Duration>(field, what);
    }
    const double ticks = number(field, what) * static_cast<double>(unit->ticks);
    if (ticks > static_cast<double>(longest.ticks)) {
        refuse(field, what, "at most 365 days");
    }
    return {std::llround(ticks)};
}

void TextLines::refuse(std::size_t field, std::string_view what, std::string_view expected,
                       std::string_view hint) const {
    constexpr std::size_t longest_shown = 60;
    error(fmt::format("{} must be {}, not {}{}{}", what, expected,
                      quote(std::string_view{fields_[field]}.substr(0, longest_shown)),
                      hint.empty() ? "" : ": ", hint));
}

void TextLines::error_at(std::size_t line, std::string_view message) const {
    throw Error{line == 0 ? fmt::format("{}: {}", file_, message)
                          : fmt::format("{}:{}: {}", file_, line, message)};
}

}  // namespace spindrift::config
