#include "apps/workload/kinds/flows/flow_file.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "apps/input/dialects.hpp"
#include "apps/input/size_units.hpp"

namespace spindrift::apps::workload {
namespace {

using config::TextLines;

constexpr Dialect::File flows = Dialect::File::flows;
constexpr std::array<std::string_view, 4> csv_names{"src", "dst", "bytes", "start_us"};

struct Layout {
    explicit Layout(const Dialect& form)
        : dialect(&form),
          width(form.width()),
          size(form.column("bytes").value_or(form.column("packets").value_or(0))),
          start(form.column("start_s").value_or(0)),
          stop(form.column("stop_s")),
          priority(form.column("priority")) {}

    const Dialect* dialect;
    std::size_t width;
    std::size_t source = 0;
    std::size_t destination = 1;
    std::size_t size;
    std::size_t start;
    std::optional<std::size_t> stop;
    std::optional<std::size_t> priority;
    bool has_header = false;

    bool is_row(const TextLines& lines) const {
        const auto has = [&](std::size_t field) { return has_data(lines, field) ? 1 : 0; };
        return is_mostly_data(lines) ||
               (has_header && has(source) + has(destination) + has(size) + has(start) > 1);
    }
};

std::string joined(const Header::Words& words) {
    return fmt::format("{}", fmt::join(words, "_"));
}

/// Empty unless the header names all four columns.
std::optional<Layout> csv_layout(const Header& header) {
    Layout layout{dialect(flows, "csv")};
    layout.width = header.names.size();
    layout.has_header = true;
    const std::array columns{&layout.source, &layout.destination, &layout.size, &layout.start};
    for (std::size_t i = 0; i < columns.size(); ++i) {
        const std::string_view name = csv_names[i];
        const auto count = std::ranges::count(header.names, name, joined);
        if (count == 0) {
            return std::nullopt;
        }
        if (count > 1) {
            header.line.error(fmt::format("the header has {} columns called {}", count, name));
        }
        *columns[i] = std::ranges::find(header.names, name, joined) - header.names.begin();
    }
    return layout;
}

void check_unit(const Header& header, std::size_t column, std::initializer_list<std::string_view> spellings) {
    if (const std::string unit = joined(header.units[column]);
        !unit.empty() && std::ranges::count(spellings, unit) == 0) {
        header.line.error(fmt::format("the line below this header has {} where the unit of {} would be",
                                      config::quote(unit), joined(header.names[column])));
    }
}

struct Count {
    std::uint64_t flows = max_messages + 1;
    /// 0 if the file has no count.
    std::size_t line = 0;
};

/// Names the columns that a header lacks.
[[noreturn]] void refuse_header(const TextLines& line) {
    std::vector<std::string_view> lacking;
    for (const std::string_view name : csv_names) {
        if (std::ranges::count(words_of(line), name, joined) == 0) {
            lacking.push_back(name);
        }
    }
    line.error(fmt::format("expected the header {}, or a count of flows; this line lacks {}",
                           fmt::join(csv_names, ","), fmt::join(lacking, ", ")));
}

/// No dialect without a header has these: their sizes are bytes or packets, and their times seconds.
bool names_other_units(const TextLines& line) {
    const auto is_other = [](const Header::Words& words) {
        const auto unit = size_unit_in(words);
        constexpr std::array<std::string_view, 11> times{
            "ms",   "us",   "ns",           "\u00b5s",      "\u03bcs",    "msec",
            "usec", "nsec", "milliseconds", "microseconds", "nanoseconds"};
        return (unit && unit->bytes != 1) || std::ranges::find_first_of(words, times) != words.end();
    };
    return std::ranges::any_of(words_of(line), is_other) &&
           std::ranges::none_of(std::views::iota(std::size_t{0}, line.fields().size()),
                                [&](std::size_t field) { return has_data(line, field); });
}

/// Passes over the titles, up to the header or else the first row.
Count read_count(TextLines& lines, const std::optional<Header>& header) {
    Count count;
    std::optional<TextLines> title;
    while (lines.next() && (!header || lines.line_number() < header->line.line_number())) {
        if (lines.fields().size() == 1 && lines.is_number(0) && count.line == 0) {
            count = {lines.integer(0, "the count of flows", max_messages), lines.line_number()};
        } else if (header || !is_mostly_data(lines)) {
            title = lines;
        } else if (title && (count.line == 0 || names_other_units(*title)) &&
                   title->fields().size() >= std::min(lines.fields().size(), csv_names.size())) {
            // Columns under a header of their own may be in any order, and in any unit.
            refuse_header(*title);
        } else {
            break;
        }
    }
    return count;
}

/// Six columns end in `dport bytes start_s` or in `packets start_s stop_s`. A row such as `100 1 2` is
/// either, so the rows that can be only one decide.
const Dialect& tell_six_columns_apart(const TextLines& first_row, std::uint64_t count) {
    constexpr double last_port = 65535;
    constexpr double latest_usual_start = 100;
    bool has_bare_numbers = false;
    bool has_bytes = false;
    bool has_packets = false;
    TextLines lines = first_row;
    for_each_row(lines, is_mostly_data, [&] {
        if (lines.is_number(3) && lines.is_number(4) && lines.is_number(5)) {
            const double fifth = lines.number(4, "the fifth field");
            const double sixth = lines.number(5, "the sixth field");
            const bool is_like_time = lines.fields()[4].find_first_of(".,-") != std::string::npos;
            has_bare_numbers = true;
            has_packets |= sixth > fifth && (is_like_time || lines.number(3, "the fourth field") > last_port);
            has_bytes |= sixth < fifth && (!is_like_time || fifth > latest_usual_start);
        }
        return --count > 0;
    });
    if (has_bare_numbers && has_bytes == has_packets) {
        refuse_as_ambiguous(first_row, dialect(flows, "hpcc"), dialect(flows, "ns3-rdma"), "format");
    }
    return dialect(flows, has_packets ? "ns3-rdma" : "hpcc");
}

/// `lines` is at the first row.
Layout layout_of(const TextLines& lines, const std::optional<Header>& header,
                 const std::optional<std::string>& format, std::uint64_t count) {
    if (header) {
        const Layout layout = *csv_layout(*header);
        check_unit(*header, layout.size, {"bytes", "byte", "b"});
        check_unit(*header, layout.start, {"us", "\u00b5s", "\u03bcs", "microseconds"});
        return layout;
    }
    if (format == "csv") {
        lines.error(fmt::format("expected the header {}", fmt::join(csv_names, ",")));
    }
    if (format) {
        return Layout{dialect(flows, *format)};
    }
    const Dialect& by_width = dialect_by_width(flows, lines);
    return Layout{by_width.name == "hpcc" ? tell_six_columns_apart(lines, count) : by_width};
}

FlowFile::Flow read_flow(const TextLines& lines, const Layout& layout, const HostReader& host_in) {
    // A CSV row may leave its last columns empty.
    if (!layout.has_header || lines.fields().size() > layout.width) {
        lines.expect_fields(layout.width, layout.has_header ? "as in the header" : layout.dialect->columns);
    }
    FlowFile::Flow flow{
        host_in(lines, layout.source, true), host_in(lines, layout.destination, false),
        read_flow_size(lines, layout.size, layout.dialect->packet_bytes),
        lines.duration(layout.start, "the start time", layout.has_header ? microseconds(1) : seconds(1))};
    if (flow.source == flow.destination) {
        lines.error("the source and the destination are the same host");
    }
    if (layout.stop) {
        flow.lifetime = lines.duration(*layout.stop, "the stop time", seconds(1)) - flow.due;
        if (flow.lifetime <= Duration{}) {
            lines.error("the stop time must be after the start time");
        }
    }
    return flow;
}

/// From the first row, up to the count. It leaves `lines` at the last that it read.
FlowFile read_rows(TextLines& lines, const Layout& layout, std::uint64_t count, const HostReader& host_in) {
    FlowFile file;
    const auto is_row = [&](const TextLines& line) { return layout.is_row(line); };
    for_each_row(lines, is_row, [&] {
        if (file.flows.size() == max_messages) {
            lines.error(fmt::format("a file has at most {} flows", max_messages));
        }
        file.flows.push_back(read_flow(lines, layout, host_in));
        if (layout.priority) {
            file.priorities |=
                static_cast<std::uint8_t>(1U << lines.integer(*layout.priority, "the priority", 7));
        }
        return file.flows.size() < count;
    });
    std::ranges::stable_sort(file.flows, {}, &FlowFile::Flow::due);
    return file;
}

void check_count(const TextLines& lines, const Count& count, std::size_t found) {
    if (count.line != 0 && found < count.flows) {
        lines.error_at(count.line,
                       fmt::format("this line counts {} flows, but the file has {}", count.flows, found));
    }
    if (found == 0) {
        lines.error_at(count.line, "there is no flow in this file");
    }
}

}  // namespace

std::uint64_t read_flow_size(const TextLines& lines, std::size_t field, std::uint32_t packet_bytes) {
    const std::uint64_t size =
        packet_bytes > 1 ? lines.integer(field, "the count of packets") : lines.size(field, "the size").count;
    if (size > max_flow_length / packet_bytes) {
        lines.error(fmt::format("the size must be at most {}", config::spell(Bytes{max_flow_length})));
    }
    return size * packet_bytes;
}

FlowFile read_flows(TextLines lines, const std::optional<std::string>& format, const HostReader& host_in,
                    config::Remarks& remarks) {
    const auto header =
        format.value_or("csv") == "csv"
            ? find_header(lines, [](const Header& line) { return csv_layout(line).has_value(); })
            : std::nullopt;
    const Count count = read_count(lines, header);
    if (header) {
        lines = header->rows;
    }
    if (count.flows == 0 || lines.fields().empty()) {
        check_count(lines, count, 0);
    }
    const Layout layout = layout_of(lines, header, format, count.flows);
    FlowFile file = read_rows(lines, layout, count.flows, host_in);
    check_count(lines, count, file.flows.size());

    SpareRows spare;
    while (lines.next()) {
        if (lines.fields().size() > 2 && layout.is_row(lines)) {
            spare.add(lines);
        }
    }
    if (const std::string warning = spare.describe(count.flows, "flows"); !warning.empty()) {
        remarks.warnings.push_back(lines.remark(count.line, warning));
    }
    note_dialect(lines, *layout.dialect,
                 fmt::format("{} flow{}, from {:g} s on", file.flows.size(),
                             file.flows.size() == 1 ? "" : "s", file.flows.front().due.seconds()),
                 remarks);
    return file;
}

}  // namespace spindrift::apps::workload
