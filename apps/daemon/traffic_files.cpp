#include "apps/daemon/traffic_files.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "common/config/text.hpp"
#include "rnic_emu/api/work_request.hpp"

namespace spindrift::apps {
namespace {

using config::TextLines;
using rnic::workload::SizeDistribution;

bool looks_like_data(const std::string& field) {
    return field.find_first_of("0123456789") == field.find_first_not_of("+-.")
               ? !field.empty()
               : field.find(':') != std::string::npos && wire::IpAddress::parse(field);
}

/// A row with a slip in it must still count as a row, so that it is refused and not passed over as prose.
bool is_mostly_data(const TextLines& lines) {
    return static_cast<std::size_t>(std::ranges::count_if(lines.fields(), looks_like_data)) * 2 >=
           lines.fields().size();
}

/// Visits the rows from the current line on. Prose may follow them, but not stand between them.
template <typename IsRow, typename Visit>
void for_each_row(TextLines& lines, IsRow is_row, Visit visit) {
    std::size_t prose_line = 0;
    for (; !lines.fields().empty(); lines.next()) {
        if (!is_row(lines)) {
            prose_line = prose_line == 0 ? lines.line_number() : prose_line;
        } else if (prose_line != 0) {
            lines.error_at(
                prose_line,
                fmt::format("this is not a row of numbers, but line {} is; a comment begins with #",
                            lines.line_number()));
        } else {
            visit();
        }
    }
}

std::uint32_t message_size(const TextLines& lines, std::size_t field) {
    const Bytes size = lines.size(field, "the size");
    if (size.count > rnic::max_message_length) {
        lines.error(
            fmt::format("the size must be at most 2GiB, the longest RDMA message, not {}", size.count));
    }
    return static_cast<std::uint32_t>(size.count);
}

struct Layout {
    std::size_t source = 0;
    std::size_t destination = 1;
    std::size_t bytes = 0;
    std::size_t start = 0;
    std::size_t width = 0;
    std::string_view names;
    /// The others have a priority, and count in seconds.
    bool is_csv = false;

    bool holds_for(const TextLines& lines) const {
        const auto has_data = [&](std::size_t field) {
            return field < lines.fields().size() && looks_like_data(lines.fields()[field]);
        };
        return is_mostly_data(lines) ||
               (is_csv && has_data(source) + has_data(destination) + has_data(bytes) + has_data(start) > 1);
    }
};

constexpr Layout conweave{.bytes = 3, .start = 4, .width = 5, .names = "src dst priority bytes start_s"};
constexpr Layout hpcc{.bytes = 4, .start = 5, .width = 6, .names = "src dst priority dport bytes start_s"};

/// Empty unless the line names all four columns.
std::optional<Layout> csv_layout(const TextLines& lines) {
    Layout layout{.width = lines.fields().size(), .names = "as in the header", .is_csv = true};
    for (const auto& column : {std::pair{"src", &layout.source},
                               {"dst", &layout.destination},
                               {"bytes", &layout.bytes},
                               {"start_us", &layout.start}}) {
        const auto is_named = [&](const std::string& field) {
            return config::equal_ignoring_case(field, column.first);
        };
        const auto count = std::ranges::count_if(lines.fields(), is_named);
        if (count == 0) {
            return std::nullopt;
        }
        if (count > 1) {
            lines.error(fmt::format("the header has {} columns called {}", count, column.first));
        }
        *column.second = std::ranges::find_if(lines.fields(), is_named) - lines.fields().begin();
    }
    return layout;
}

struct Preamble {
    Layout layout;
    std::optional<std::uint64_t> count;
    std::size_t count_line = 0;
};

/// Reads titles, the count and the header, and stops at the first row.
Preamble read_preamble(TextLines& lines) {
    Preamble preamble;
    std::size_t header_line = 0;
    while (lines.next()) {
        if (const auto layout = csv_layout(lines)) {
            preamble.layout = *layout;
            lines.next();
            return preamble;
        }
        const std::size_t width = lines.fields().size();
        if (width == 1 && lines.starts_with_number() && !preamble.count) {
            preamble.count = lines.integer(0, "the count of flows", max_messages);
            preamble.count_line = lines.line_number();
        } else if (!is_mostly_data(lines)) {
            // Columns under a header of their own may be in any order, and in any unit.
            header_line = width >= conweave.width - 1 && !preamble.count ? lines.line_number() : 0;
        } else if (header_line != 0 && !preamble.count) {
            lines.error_at(header_line, "expected the header src,dst,bytes,start_us, or a count of flows");
        } else if (width == conweave.width || width == hpcc.width) {
            preamble.layout = width == hpcc.width ? hpcc : conweave;
            return preamble;
        } else {
            lines.error(fmt::format(
                "expected `{}`, `{}`, or CSV under the header src,dst,bytes,start_us; found {} fields",
                conweave.names, hpcc.names, width));
        }
    }
    return preamble;
}

FlowFile::Flow read_flow(const TextLines& lines, const Layout& layout, const HostReader& host_in) {
    // A CSV row may leave its last columns empty.
    if (!layout.is_csv || lines.fields().size() > layout.width) {
        lines.expect_fields(layout.width, layout.names);
    }
    const FlowFile::Flow flow{
        host_in(lines, layout.source, true), host_in(lines, layout.destination, false),
        message_size(lines, layout.bytes),
        lines.duration(layout.start, "the start time", layout.is_csv ? microseconds(1) : seconds(1))};
    if (flow.source == flow.destination) {
        lines.error("the source and the destination are the same host");
    }
    return flow;
}

double read_share(const TextLines& lines, bool& has_percent_sign) {
    std::string text = lines.fields()[1];
    if (text.ends_with('%')) {
        text.pop_back();
        std::ranges::replace(text, ',', '.');
        if (auto bare = TextLines::from_text(text);
            bare.next() && bare.fields().size() == 1 && bare.starts_with_number() && text.front() != '-') {
            has_percent_sign = true;
            return bare.number(0, {});
        }
    }
    return lines.number(1, "the cumulative share");
}

}  // namespace

FlowFile read_flows(TextLines lines, const HostReader& host_in) {
    const Preamble preamble = read_preamble(lines);
    const Layout& layout = preamble.layout;
    FlowFile file;
    for_each_row(
        lines, [&](const TextLines& line) { return layout.holds_for(line); },
        [&] {
            if (file.flows.size() == max_messages) {
                lines.error(fmt::format("a file has at most {} flows", max_messages));
            }
            file.flows.push_back(read_flow(lines, layout, host_in));
            if (!layout.is_csv) {
                file.priorities |= static_cast<std::uint8_t>(1U << lines.integer(2, "the priority", 7));
            }
        });
    if (preamble.count && *preamble.count != file.flows.size()) {
        lines.error_at(preamble.count_line, fmt::format("this line counts {} flows, but the file has {}",
                                                        *preamble.count, file.flows.size()));
    }
    if (file.flows.empty()) {
        lines.error("there is no flow in this file");
    }
    std::ranges::stable_sort(file.flows, {}, &FlowFile::Flow::due);
    const Duration first = file.flows.front().due;
    for (FlowFile::Flow& flow : file.flows) {
        flow.due = flow.due - first;
    }
    return file;
}

SizeDistribution read_cdf(TextLines lines) {
    while (lines.next() && !is_mostly_data(lines)) {
    }
    std::vector<SizeDistribution::Point> points;
    std::size_t last_line = 0;
    bool has_percent_sign = false;
    for_each_row(lines, is_mostly_data, [&] {
        lines.expect_fields(2, "bytes, and the share of flows up to that size");
        const SizeDistribution::Point point{static_cast<double>(message_size(lines, 0)),
                                            read_share(lines, has_percent_sign)};
        if (!points.empty() && (point.bytes < points.back().bytes || point.share < points.back().share)) {
            lines.error(fmt::format("the {} is less than on line {}, and a CDF cannot fall",
                                    point.bytes < points.back().bytes ? "size" : "share", last_line));
        }
        points.push_back(point);
        last_line = lines.line_number();
    });
    if (points.empty()) {
        lines.error("there is no `bytes share` row in this file");
    }
    // Shares that were summed from rounded figures may just miss their end.
    const double whole = points.back().share;
    const auto ends_at = [&](double end) { return std::abs(whole / end - 1) < 1e-5; };
    if (!ends_at(100) && (has_percent_sign || !ends_at(1))) {
        lines.error_at(
            last_line,
            fmt::format("the last share must be 100, in percent, or 1, in fractions, not {}", whole));
    }
    for (SizeDistribution::Point& point : points) {
        point.share /= whole;
    }
    return SizeDistribution{std::move(points)};
}

}  // namespace spindrift::apps
