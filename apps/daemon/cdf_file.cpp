// Reads a flow-size CDF in any of its dialects.
#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "apps/daemon/dialects.hpp"
#include "apps/daemon/file_rows.hpp"
#include "apps/daemon/traffic_files.hpp"

namespace spindrift::apps {
namespace {

using config::TextLines;
using rnic::workload::SizeDistribution;
using Names = std::initializer_list<std::string_view>;

constexpr Dialect::File cdf = Dialect::File::cdf;

// What a header may call the columns, from the surest to the vaguest.
const Names cumulative_names{"cdf", "ecdf", "cumulative", "cum", "cumul", "percentile", "quantile"};
const Names share_names{"share", "probability", "prob", "percent", "percentage", "pct", "fraction", "%", "p"};
const Names size_names{"size", "sizes", "flowsize", "length"};
const Names byte_names{"bytes", "byte", "b"};
const Names packet_names{"packets", "pkts"};
const Names vague_names{"value", "x"};
const Names multiple_names{"kb", "kib", "mb", "mib", "gb", "gib"};

std::optional<std::string> word_among(const Header::Words& words, Names names) {
    const auto found = std::ranges::find_first_of(words, names);
    return found != words.end() ? std::optional{*found} : std::nullopt;
}

/// The columns that have a name from the first list that any has.
std::vector<std::size_t> columns_named(const Header& header, std::initializer_list<Names> lists,
                                       std::span<const std::size_t> taken = {}) {
    std::vector<std::size_t> columns;
    for (const auto* names = lists.begin(); names != lists.end() && columns.empty(); ++names) {
        for (std::size_t column = 0; column < header.names.size(); ++column) {
            if (word_among(header.names[column], *names) && std::ranges::count(taken, column) == 0) {
                columns.push_back(column);
            }
        }
    }
    return columns;
}

std::vector<std::size_t> share_columns(const Header& header) {
    return columns_named(header, {cumulative_names, share_names});
}

std::vector<std::size_t> size_columns(const Header& header) {
    return columns_named(header, {size_names, byte_names, multiple_names, packet_names, vague_names},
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

class Reader {
public:
    explicit Reader(TextLines lines) : header_(header_of(lines)), rows_(std::move(lines)) {
        header_ ? find_named_columns() : find_unnamed_columns();
    }

    const Dialect& detect() const {
        if (header_) {
            const bool is_packets = word_among(size_words_, packet_names).has_value();
            const bool has_unit =
                word_among(size_words_, byte_names) || word_among(size_words_, multiple_names);
            if (has_unit || (!is_packets && !has_ones_between())) {
                return dialect(cdf, "csv");
            }
            return is_packets && has_ones_between()
                       ? dialect(cdf, "pfabric")
                       : refuse_both("pfabric", is_packets ? "homa-packets" : "csv");
        }
        const double largest = static_cast<double>(read_flow_size(last_row(), size_));
        if (share_ == 2 && has_data(rows_, 1) && size_ == 0) {
            if (!has_ones_between()) {
                rows_.error(
                    "three columns are `packets 1 share`, but the middle one is not all 1; name the columns "
                    "in a header such as bytes,count,cdf");
            }
            // pFabric's longest flow, of 1 GB, has 666,667 packets.
            return largest > 1e6 ? refuse_both("pfabric", "phost-bytes") : dialect(cdf, "pfabric");
        }
        if (!mean_) {
            return dialect(cdf, "hpcc");
        }
        // Nothing in Homa's files says that one of them, DCTCP's web search, counts packets.
        const bool is_like_web_search = largest == 20000 && read_flow_size(rows_, size_) < 10;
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
        size_words_ = header_->names[size_];
        size_words_.insert(size_words_.end(), header_->units[size_].begin(), header_->units[size_].end());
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
        // A number below every size is no mean, but a row that lacks its share.
        if (mean_ && mean_->number(0, "the mean") < static_cast<double>(read_flow_size(rows_, size_))) {
            mean_->expect_fields(width_, "as in the next row");
        }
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
        const auto multiple = word_among(size_words_, multiple_names);
        if ((!multiple && form.packet_bytes == 1) || !row.is_number(size_)) {
            return static_cast<double>(read_flow_size(row, size_, form.packet_bytes));
        }
        const std::uint64_t unit =
            multiple ? config::Format<Bytes>::read({'1' + *multiple}).count : form.packet_bytes;
        const double bytes = row.number(size_, "the size") * static_cast<double>(unit);
        if (bytes > static_cast<double>(rnic::workload::max_flow_length)) {
            row.error(fmt::format("the size must be at most {}",
                                  config::spell(Bytes{rnic::workload::max_flow_length})));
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
    /// What the header says of the sizes.
    Header::Words size_words_;
};

}  // namespace

SizeDistribution read_cdf(TextLines lines, const std::optional<std::string>& format,
                          config::Remarks& remarks) {
    const Reader reader{std::move(lines)};
    return reader.read(format ? dialect(cdf, *format) : reader.detect(), remarks);
}

}  // namespace spindrift::apps
