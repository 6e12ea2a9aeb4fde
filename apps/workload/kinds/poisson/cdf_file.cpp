#include "apps/workload/kinds/poisson/cdf_file.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "apps/input/dialects.hpp"
#include "apps/input/size_units.hpp"
#include "apps/workload/kinds/flows/flow_file.hpp"
#include "common/config/numerals.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::workload {
namespace {

using config::TextLines;
using Names = std::initializer_list<std::string_view>;

constexpr Dialect::File cdf = Dialect::File::cdf;

// What a header may call the columns, from the surest to the vaguest.
const Names cumulative_names{"cdf", "ecdf", "cumulative", "cum", "cumul", "percentile", "quantile"};
const Names share_names{"share", "probability", "prob", "percent", "percentage", "pct", "fraction", "%", "p"};
const Names size_names{"size", "sizes", "flowsize", "length"};
const Names vague_names{"value", "x"};

using NameTest = std::function<bool(const Header::Words&)>;

NameTest has_word(Names names) {
    return [names](const Header::Words& words) {
        return std::ranges::find_first_of(words, names) != words.end();
    };
}

NameTest has_unit(SizeUnit::Kind kind, bool is_byte = false) {
    return [=](const Header::Words& words) {
        const auto unit = size_unit_in(words);
        return unit && unit->kind == kind && unit->is_byte() == is_byte;
    };
}

/// The columns that pass the first test that any passes.
std::vector<std::size_t> columns_named(const Header& header, std::initializer_list<NameTest> tests,
                                       std::span<const std::size_t> taken = {}) {
    std::vector<std::size_t> columns;
    for (const auto* test = tests.begin(); test != tests.end() && columns.empty(); ++test) {
        for (std::size_t column = 0; column < header.names.size(); ++column) {
            if ((*test)(header.names[column]) && std::ranges::count(taken, column) == 0) {
                columns.push_back(column);
            }
        }
    }
    return columns;
}

std::vector<std::size_t> share_columns(const Header& header) {
    return columns_named(header, {has_word(cumulative_names), has_word(share_names)});
}

std::vector<std::size_t> size_columns(const Header& header) {
    return columns_named(
        header,
        {has_word(size_names), has_unit(SizeUnit::Kind::bytes, true), has_unit(SizeUnit::Kind::bytes),
         has_unit(SizeUnit::Kind::packets), has_unit(SizeUnit::Kind::unknown), has_word(vague_names)},
        share_columns(header));
}

/// A title such as "Flow size CDF" has the words of a header, but not the shape of the rows.
std::optional<Header> header_of(const TextLines& lines) {
    auto header = find_header(lines, [](const Header& line) {
        return !share_columns(line).empty() && !size_columns(line).empty();
    });
    const bool is_table =
        header && (header->names.size() == header->rows.fields().size() ||
                   (header->line.separator() != ' ' && header->line.separator() == header->rows.separator()));
    return is_table ? header : std::nullopt;
}

/// Shares that were summed from rounded figures may just miss their end.
bool is_near(double share, double end) {
    return std::abs(share / end - 1) < 1e-5;
}

/// Those that some number of the file can only have as its decimal mark.
std::string decimal_marks_in(TextLines lines) {
    std::string marks;
    while (lines.next()) {
        for (const std::string& field : lines.fields()) {
            if (const char mark = config::decimal_mark_of(config::plain_digits(field));
                mark != 0 && marks.find(mark) == std::string::npos) {
                marks += mark;
            }
        }
    }
    return marks;
}

/// Whether `word` stands in brackets at the end of a name, as a unit does.
bool is_bracketed(const TextLines& header, const std::string& word) {
    return std::ranges::any_of(header.fields(), [&](std::string field) {
        std::ranges::transform(field, field.begin(),
                               [](unsigned char letter) { return std::tolower(letter); });
        return field.ends_with('(' + word + ')') || field.ends_with('[' + word + ']');
    });
}

class Reader {
public:
    explicit Reader(TextLines lines)
        : header_(header_of(lines)), rows_(lines), decimal_marks_(decimal_marks_in(lines)) {
        header_ ? find_named_columns() : find_unnamed_columns();
        if (!unit_) {
            find_unit_in_titles(std::move(lines));
        }
        if (mean_ && !unit_ && mean_->number(0, "the mean") < size_in(rows_)) {
            // A number below every size is no mean, but a row that lacks its share.
            mean_->expect_fields(width_, "as in the next row");
        }
    }

    const Dialect& detect() const {
        if (header_ || unit_) {
            const bool is_packets = unit_ && unit_->kind == SizeUnit::Kind::packets;
            if (!is_packets && (unit_ || !has_ones_between())) {
                return dialect(cdf, "csv");
            }
            return is_packets && has_ones_between()
                       ? dialect(cdf, "pfabric")
                       : refuse_both("pfabric", is_packets ? "homa-packets" : "csv");
        }
        const double largest = size_in(last_row());
        double smallest = largest;
        for_each_point([&](const TextLines& row) {
            smallest = size_in(row) > 0 ? std::min(smallest, size_in(row)) : smallest;
        });
        // Published files that count packets begin at 1 to 6, and pFabric's longest flow has 666,667.
        const bool is_like_packets = smallest < 10 && largest <= 1e6;
        if (share_ == 2 && has_data(rows_, 1) && size_ == 0) {
            if (!has_ones_between()) {
                rows_.error(
                    "three columns are `packets 1 share`, but the middle one is not all 1; name the columns "
                    "in a header such as bytes,count,cdf");
            }
            return is_like_packets ? dialect(cdf, "pfabric") : refuse_both("pfabric", "phost-bytes");
        }
        if (!mean_) {
            return dialect(cdf, "hpcc");
        }
        // Nothing in Homa's files says that one of them, DCTCP's web search, counts packets.
        const bool is_like_web_search = largest == 20000 && is_like_packets;
        return is_like_web_search ? refuse_both("homa", "homa-packets") : dialect(cdf, "homa");
    }

    SizeDistribution read(const Dialect& form, config::Remarks& remarks) const {
        std::vector<SizeDistribution::Point> points;
        std::size_t last_line = 0;
        bool has_percent_sign = false;
        for_each_point([&](const TextLines& row) {
            if (row.fields().size() > width_) {
                row.expect_fields(width_, header_ ? "as in the header" : "as in the first row");
            }
            const SizeDistribution::Point point{bytes_in(row, form),
                                                row.percentage(share_, "the cumulative share")};
            has_percent_sign |= row.fields()[share_].ends_with('%');
            if (!points.empty() && (point.bytes < points.back().bytes || point.share < points.back().share)) {
                row.error(fmt::format("the {} is less than on line {}, and a CDF cannot fall",
                                      point.bytes < points.back().bytes ? "size" : "share", last_line));
            }
            points.push_back(point);
            last_line = row.line_number();
        });
        if (points.empty()) {
            rows_.error_at(0, "there is no `bytes share` row in this file");
        }
        const double whole = points.back().share;
        if (!is_near(whole, 100) && (has_percent_sign || !is_near(whole, 1))) {
            rows_.error_at(
                last_line,
                fmt::format("the last share must be 100, in percent, or 1, in fractions, not {}", whole));
        }
        for (SizeDistribution::Point& point : points) {
            point.share /= whole;
        }
        const SizeDistribution sizes{points};
        note_dialect(rows_, form,
                     fmt::format("sizes from {:.0f} to {:.0f} bytes, with a mean of {:.0f}",
                                 points.front().bytes, points.back().bytes, sizes.mean()),
                     remarks);
        return sizes;
    }

private:
    void find_named_columns() {
        const auto only = [&](const std::vector<std::size_t>& columns, std::string_view what) {
            if (columns.size() > 1) {
                header_->line.error(fmt::format("columns {} and {} could both be {}; rename one",
                                                columns[0] + 1, columns[1] + 1, what));
            }
            return columns.front();
        };
        rows_ = header_->rows;
        width_ = header_->names.size();
        size_ = only(size_columns(*header_), "the size");
        share_ = only(share_columns(*header_), "the cumulative share");
        Header::Words words = header_->names[size_];
        words.insert(words.end(), header_->units[size_].begin(), header_->units[size_].end());
        take_unit(header_->line, size_unit_in(words));
        if (!unit_ && (!header_->units[size_].empty() || is_bracketed(header_->line, words.back())) &&
            !has_word(vague_names)({words.back()})) {
            take_unit(header_->line, SizeUnit{SizeUnit::Kind::unknown, words.back()});
        }
    }

    /// Without a header, columns of text are passed over, and the size comes first unless it cannot.
    void find_unnamed_columns() {
        while (rows_.next() && !is_mostly_data(rows_)) {
        }
        if (rows_.fields().size() == 1 && rows_.is_number(0)) {
            mean_ = rows_;
            while (rows_.next() && !is_mostly_data(rows_)) {
            }
        }
        if (rows_.fields().empty()) {
            rows_.error_at(0, "there is no `bytes share` row in this file");
        }
        width_ = rows_.fields().size();
        std::vector<std::size_t> numbers;
        for (std::size_t field = 0; field < width_; ++field) {
            if (has_data(rows_, field) || width_ == 2) {
                numbers.push_back(field);
            }
        }
        if (numbers.size() < 2) {
            rows_.error("expected a size and a cumulative share, but this row has only one number");
        }
        if (numbers.size() > 2) {
            dialect_by_width(cdf, rows_);
        }
        size_ = numbers.front();
        share_ = numbers.back();
        const TextLines last = last_row();
        if (numbers.size() == 2 && last.is_number(share_) && last.number(share_, "the share") > 101 &&
            has_data(last, size_)) {
            const double end = last.is_number(size_) || last.fields()[size_].ends_with('%')
                                   ? last.percentage(size_, "the size")
                                   : 0;
            if (is_near(end, 1) || is_near(end, 100)) {
                std::swap(size_, share_);
            }
        }
    }

    void take_unit(const TextLines& line, std::optional<SizeUnit> unit) {
        if (unit && unit->kind == SizeUnit::Kind::unknown) {
            line.error(fmt::format(
                "{} leaves the unit of the sizes unclear; use a header such as bytes,cdf or KB,cdf",
                config::quote(unit->word)));
        }
        unit_ = std::move(unit);
    }

    /// Such as "Flow Size (KB) CDF". In a longer title, a unit may be that of anything.
    void find_unit_in_titles(TextLines lines) {
        constexpr std::size_t most_words = 6;
        while (lines.next() && lines.line_number() < rows_.line_number()) {
            Header::Words words = words_in_line(lines);
            // "A mean of 2 MB" says nothing of the rows.
            for (std::size_t i = words.size(); i-- > 1;) {
                words[i] = words[i - 1].find_first_not_of("0123456789") == std::string::npos ? "0" : words[i];
            }
            auto unit = size_unit_in(words);
            const bool is_header = header_ && lines.line_number() >= header_->line.line_number();
            if (!unit || unit->is_byte() || is_header ||
                (unit->kind != SizeUnit::Kind::bytes &&
                 (words.size() > most_words || !has_word(size_names)(words)))) {
                continue;
            }
            unit->kind = words.size() > most_words ? SizeUnit::Kind::unknown : unit->kind;
            take_unit(lines, unit);
        }
    }

    /// As written, to the nearest whole number.
    double size_in(const TextLines& row) const {
        if (row.is_number(size_)) {
            const double size = row.number(size_, "the size");
            const std::string text = config::plain_digits(row.fields()[size_]);
            const auto may_group = [&](char mark) {
                return config::may_group_thousands(text, mark) && config::decimal_mark_of(text) == 0 &&
                       decimal_marks_ != std::string{mark};
            };
            if (size > 0 && size < 1) {
                row.error(
                    "the size is less than a byte; if the share comes first, or the sizes have a unit, "
                    "say so in a header such as cdf,bytes or KB,cdf");
            }
            if (size != std::floor(size) && !may_group('.') && !may_group(',')) {
                return std::round(size);
            }
        }
        return static_cast<double>(read_flow_size(row, size_));
    }

    void for_each_point(const std::function<void(const TextLines&)>& visit) const {
        const auto is_row = [&](const TextLines& line) {
            // Columns of text must not turn a row into prose.
            const bool is_split_alike = line.separator() != ' ' || line.fields().size() == width_;
            return is_mostly_data(line) ||
                   (width_ > 2 && is_split_alike && (has_data(line, size_) || has_data(line, share_)));
        };
        TextLines lines = rows_;
        for_each_row(lines, is_row, [&] {
            visit(lines);
            return true;
        });
    }

    TextLines last_row() const {
        TextLines last = rows_;
        for_each_point([&](const TextLines& row) { last = row; });
        return last;
    }

    bool has_ones_between() const {
        bool has_ones = width_ == 3 && size_ == 0 && share_ == 2;
        for_each_point([&](const TextLines& row) {
            has_ones = has_ones && row.is_number(1) && row.number(1, "the middle field") == 1;
        });
        return has_ones;
    }

    double bytes_in(const TextLines& row, const Dialect& form) const {
        if (!row.is_number(size_)) {
            return static_cast<double>(read_flow_size(row, size_, form.packet_bytes));
        }
        const double unit = unit_ && unit_->bytes != 1 ? unit_->bytes : form.packet_bytes;
        const double bytes = unit == 1 ? size_in(row) : row.number(size_, "the size") * unit;
        if (bytes > static_cast<double>(max_flow_length)) {
            row.error(fmt::format("the size must be at most {}", config::spell(Bytes{max_flow_length})));
        }
        return bytes;
    }

    [[noreturn]] const Dialect& refuse_both(std::string_view one, std::string_view other) const {
        refuse_as_ambiguous(rows_, dialect(cdf, one), dialect(cdf, other), "cdf_format");
    }

    std::optional<Header> header_;
    /// At the first row.
    TextLines rows_;
    /// At the line that holds only the mean size, if there is one.
    std::optional<TextLines> mean_;
    std::size_t width_ = 0;
    std::size_t size_ = 0;
    std::size_t share_ = 0;
    std::string decimal_marks_;
    /// What the header or a title says of the sizes.
    std::optional<SizeUnit> unit_;
};

}  // namespace

SizeDistribution read_cdf(TextLines lines, const std::optional<std::string>& format,
                          config::Remarks& remarks) {
    const Reader reader{std::move(lines)};
    return reader.read(format ? dialect(cdf, *format) : reader.detect(), remarks);
}

}  // namespace spindrift::apps::workload
