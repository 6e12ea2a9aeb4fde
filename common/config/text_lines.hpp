// Reads the line-based files that people save, such as topology, flow and CDF files:
//
//     auto lines = TextLines::from_file(file, mebibytes(64));
//     while (lines.next()) {
//         lines.expect_fields(2, "bytes probability");
//         points.push_back({lines.integer(0, "the size"), lines.number(1, "the probability")});
//     }
//
// A BOM, any line ending, blank lines and `#` or `//` comments are passed over. A line is split on semicolons
// if it has one, else on commas if it has one, else on blanks. Fields may be in double quotes.
// A copy shares the text, and so looks ahead at little cost.
#pragma once

#include "common/config/document.hpp"

namespace spindrift::config {

/// Whatever is wrong is thrown as an `Error` that reads `FILE:LINE: message`.
class TextLines {
public:
    static constexpr std::size_t max_line_length = 1U << 20;

    static TextLines from_file(const std::filesystem::path& file, Bytes max_size);
    static TextLines from_text(std::string text, const std::filesystem::path& file = "input.txt");

    /// Moves to the next line that has a field, or says that there is none.
    bool next();

    /// From 1. After the end, that of the last line that had a field.
    std::size_t line_number() const { return line_number_; }

    /// Without their quotes and the blanks around them. Empty ones at the line's end are left out.
    std::span<const std::string> fields() const { return fields_; }

    /// Whether there is such a field, and it is a number without a unit.
    bool is_number(std::size_t field) const;

    /// ',', ';', a tab, or ' ' for any blanks.
    char separator() const { return separator_; }

    /// From here on, a line with as many cells as this one is split like it, whatever those cells hold.
    void take_as_header();

    /// `layout` names the fields for the message, as in "src dst bytes".
    void expect_fields(std::size_t count, std::string_view layout) const;

    // `what` names the field for the message, as in "the size".

    /// A whole number that is not negative. "1e6" and "1000.0" are whole too.
    std::uint64_t integer(std::size_t field, std::string_view what,
                          std::uint64_t max = std::numeric_limits<std::uint64_t>::max()) const;
    /// Finite and not negative. A spreadsheet's decimal comma and marks between thousands are understood.
    double number(std::size_t field, std::string_view what) const;
    /// The same with or without a percent sign.
    double percentage(std::size_t field, std::string_view what) const;
    /// A bare number is bits per second.
    Rate rate(std::size_t field, std::string_view what) const;
    /// A bare number is bytes.
    Bytes size(std::size_t field, std::string_view what) const;
    /// To the nearest tick. A bare number counts in `unit`.
    Duration duration(std::size_t field, std::string_view what, Duration unit) const;

    /// `FILE:LINE: message`. Line 0 stands for the whole file.
    std::string remark(std::size_t line, std::string_view message) const;

    [[noreturn]] void error(std::string_view message) const { error_at(line_number_, message); }
    [[noreturn]] void error_at(std::size_t line, std::string_view message) const;

private:
    TextLines(std::string text, const std::filesystem::path& file);

    void rewind();
    void split(std::string_view line);
    /// The field with a point as its decimal mark, and no other. A count has no decimals to confuse.
    std::string numeral(std::size_t field, std::string_view what, bool is_count = false) const;
    /// The one that the file's numbers show, or 0 if they show none or both.
    char decimal_mark() const;
    template <typename Read>
    auto quantity(std::size_t field, std::string_view what, Read read) const;
    [[noreturn]] void refuse(std::size_t field, std::string_view what, std::string_view expected,
                             std::string_view hint = {}) const;

    struct Text {
        std::string bytes;
        /// Found when it is first needed.
        std::optional<char> decimal_mark;
    };

    std::shared_ptr<Text> text_;
    std::string file_;
    std::size_t position_ = 0;
    std::size_t lines_passed_ = 0;
    std::size_t line_number_ = 0;
    char separator_ = ' ';
    std::vector<std::string> fields_;
    /// With the empty ones at the end.
    std::size_t cell_count_ = 0;
    char header_separator_ = ' ';
    std::size_t header_cell_count_ = 0;
};

}  // namespace spindrift::config
