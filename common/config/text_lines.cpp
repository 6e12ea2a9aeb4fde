#include "common/config/text_lines.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <boost/tokenizer.hpp>
#include <fmt/core.h>

#include "common/config/numerals.hpp"
#include "common/config/quantity.hpp"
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

/// No line has it.
constexpr char escape = '\0';

/// Spreadsheets double a quote within quotes, where Boost expects it escaped.
std::string with_escapes(std::string_view line) {
    std::string text{line};
    bool is_quoted = false;
    for (std::size_t at = 0; (at = text.find('"', at)) != std::string::npos; ++at) {
        if (is_quoted && text[at + 1] == '"') {
            text[at++] = escape;
        } else {
            is_quoted = !is_quoted;
        }
    }
    return text;
}

/// Calls `visit` with each position that is outside quotes. It may shorten the line.
template <typename Visit>
void for_each_unquoted(const std::string_view& line, Visit visit) {
    bool is_quoted = false;
    for (std::size_t i = 0; i < line.size(); ++i) {
        is_quoted ^= line[i] == '"';
        if (!is_quoted) {
            visit(i);
        }
    }
}

/// A formula that failed leaves a cell that only looks like one.
bool is_comment(std::string_view text) {
    constexpr std::array failures{"#DIV/0!", "#N/A", "#NAME?", "#NUM!", "#REF!", "#VALUE!"};
    const auto begins_it = [&](const char* failure) { return text.starts_with(failure); };
    return text.starts_with("//") || (text.starts_with('#') && std::ranges::none_of(failures, begins_it));
}

void cut_comment(std::string_view& line, std::size_t from) {
    for_each_unquoted(line, [&](std::size_t i) {
        if (i >= from && is_comment(line.substr(i))) {
            line = line.substr(0, i);
        }
    });
}

char separator_of(std::string_view line) {
    char separator = ' ';
    for_each_unquoted(line, [&](std::size_t i) {
        if (line[i] == ';' || (line[i] == ',' && separator != ';')) {
            separator = line[i];
        }
    });
    // Between tabs, the name of a column may have spaces.
    const auto has = [&](std::string_view text) { return line.find(text) != std::string_view::npos; };
    const bool is_tabbed_header = separator == ' ' && has("\t") && !has("\t\t") &&
                                  line.find_first_of("0123456789") == std::string_view::npos;
    return is_tabbed_header ? '\t' : separator;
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
    : text_(std::make_shared<Text>(Text{std::move(text)})), file_(printable(file.string())) {
    rewind();
}

void TextLines::rewind() {
    position_ = text_->bytes.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
    lines_passed_ = 0;
}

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
    while (fields_.empty() && position_ < text_->bytes.size()) {
        const std::string_view rest = std::string_view{text_->bytes}.substr(position_);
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
    std::size_t cells = 1;
    std::size_t last_cell = 0;
    if (header_separator_ != ' ' && !is_comment(trim(line))) {
        for_each_unquoted(line, [&](std::size_t i) {
            cells += line[i] == header_separator_ ? 1 : 0;
            last_cell = line[i] == header_separator_ ? i : last_cell;
        });
    }
    const bool is_like_header = cells > 1 && cells == header_cell_count_;
    cut_comment(line, is_like_header ? last_cell : 0);
    separator_ = is_like_header ? header_separator_ : separator_of(line);
    const std::string escaped = with_escapes(line);
    using Rule = boost::escaped_list_separator<char>;
    const Rule rule{std::string(1, escape), separator_ == ' ' ? " \t\f\v" : std::string{separator_}, "\""};
    for (const std::string& cell : boost::tokenizer<Rule>{escaped, rule}) {
        if (!cell.empty() || separator_ != ' ') {
            fields_.emplace_back(trim(cell));
        }
    }
    cell_count_ = fields_.size();
    while (!fields_.empty() && fields_.back().empty()) {
        fields_.pop_back();
    }
}

void TextLines::take_as_header() {
    header_separator_ = separator_;
    header_cell_count_ = cell_count_;
}

bool TextLines::is_number(std::size_t field) const {
    return field < fields_.size() && !fields_[field].empty() && parse<double>(numeral(field, {}));
}

void TextLines::expect_fields(std::size_t count, std::string_view layout) const {
    if (fields_.size() != count) {
        error(fmt::format("expected {} field{} ({}), found {}", count, count == 1 ? "" : "s", layout,
                          fields_.size()));
    }
}

char TextLines::decimal_mark() const {
    if (!text_->decimal_mark) {
        bool has_point = false;
        bool has_comma = false;
        TextLines all = *this;
        for (all.rewind(); all.next();) {
            for (const std::string& field : all.fields()) {
                const char mark = wire::IpAddress::parse(field) ? '\0' : decimal_mark_of(plain_digits(field));
                has_point |= mark == '.';
                has_comma |= mark == ',';
            }
        }
        const char shown = has_point ? '.' : ',';
        text_->decimal_mark = has_point == has_comma ? '\0' : shown;
    }
    return *text_->decimal_mark;
}

std::string TextLines::numeral(std::size_t field, std::string_view what, bool is_count) const {
    if (field >= fields_.size() || fields_[field].empty()) {
        error(fmt::format("{} is missing", what));
    }
    // Where commas are decimal marks, spreadsheets put one of these between cells.
    const bool may_be_continental = separator_ == ';' || separator_ == '\t';
    const auto is_plain = [](char letter) { return (letter >= '0' && letter <= '9') || letter == '.'; };
    if (!may_be_continental && std::ranges::all_of(fields_[field], is_plain)) {
        return fields_[field];
    }
    std::string text = plain_digits(fields_[field]);
    const char mark = may_group_thousands(text, ',') ? ',' : '.';
    if ((mark == ',' || may_be_continental) && may_group_thousands(text, mark)) {
        const char own = decimal_mark_of(text);
        const char decimal = own != 0 ? own : decimal_mark();
        if (decimal != mark && (decimal != 0 || (is_count && !may_be_continental))) {
            std::erase(text, mark);
        } else if (is_count) {
            refuse(field, what, "a whole number", "write it without a comma or a point");
        }
    }
    if (text.find(',') != std::string::npos && (may_be_continental || decimal_mark() == ',')) {
        std::ranges::replace(text, ',', '.');
    }
    return text;
}

std::uint64_t TextLines::integer(std::size_t field, std::string_view what, std::uint64_t max) const {
    constexpr double largest_exact = 0x1p53;
    const std::string text = numeral(field, what, true);
    std::optional<std::uint64_t> whole = parse<std::uint64_t>(text);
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

double TextLines::percentage(std::size_t field, std::string_view what) const {
    TextLines bare = *this;
    if (field < fields_.size() && fields_[field].ends_with('%')) {
        bare.fields_[field] = trim(std::string_view{fields_[field]}.substr(0, fields_[field].size() - 1));
    }
    return bare.number(field, what);
}

template <typename Read>
auto TextLines::quantity(std::size_t field, std::string_view what, Read read) const {
    try {
        return read(numeral(field, what));
    } catch (const BadValue& bad) {
        refuse(field, what, Format<decltype(read(""))>::expected(), bad.hint);
    }
}

Rate TextLines::rate(std::size_t field, std::string_view what) const {
    return quantity(field, what, read_printed_rate);
}

Bytes TextLines::size(std::size_t field, std::string_view what) const {
    if (parse<double>(numeral(field, what, true))) {
        return {integer(field, what)};
    }
    return quantity(field, what, [](const std::string& text) { return Format<Bytes>::read({text}); });
}

Duration TextLines::duration(std::size_t field, std::string_view what, Duration unit) const {
    // Nobody starts anything after thousands of seconds.
    if (separator_ == ';' && unit < seconds(1) && is_number(field) &&
        may_group_thousands(fields_[field], '.') && decimal_mark_of(fields_[field]) == 0 &&
        decimal_mark() == 0) {
        refuse(field, what, "a number that reads in only one way",
               "its point may stand between thousands; leave it out, or add a decimal");
    }
    return quantity(field, what, [&](std::string_view text) { return read_printed_duration(text, unit); });
}

void TextLines::refuse(std::size_t field, std::string_view what, std::string_view expected,
                       std::string_view hint) const {
    constexpr std::size_t longest_shown = 60;
    error(fmt::format("{} must be {}, not {}{}{}", what, expected,
                      quote(std::string_view{fields_[field]}.substr(0, longest_shown)),
                      hint.empty() ? "" : ": ", hint));
}

std::string TextLines::remark(std::size_t line, std::string_view message) const {
    return line == 0 ? fmt::format("{}: {}", file_, message) : fmt::format("{}:{}: {}", file_, line, message);
}

void TextLines::error_at(std::size_t line, std::string_view message) const {
    throw Error{remark(line, message)};
}

}  // namespace spindrift::config
