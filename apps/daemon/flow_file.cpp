// Reads a flow file in any of its dialects.
#include <algorithm>

#include <fmt/format.h>

#include "apps/daemon/dialects.hpp"
#include "apps/daemon/file_rows.hpp"
#include "apps/daemon/traffic_files.hpp"

namespace spindrift::apps {
namespace {

using config::TextLines;

constexpr Dialect::File flows = Dialect::File::flows;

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
    for (const auto& [name, column] : {std::pair<std::string_view, std::size_t*>{"src", &layout.source},
                                       {"dst", &layout.destination},
                                       {"bytes", &layout.size},
                                       {"start_us", &layout.start}}) {
        const auto count = std::ranges::count(header.names, name, joined);
        if (count == 0) {
            return std::nullopt;
        }
        if (count > 1) {
            header.line.error(fmt::format("the header has {} columns called {}", count, name));
        }
        *column = std::ranges::find(header.names, name, joined) - header.names.begin();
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

/// Passes over the titles, up to the header or else the first row.
Count read_count(TextLines& lines, const std::optional<Header>& header) {
    Count count;
    std::size_t strange_header = 0;
    while (lines.next() && (!header || lines.line_number() < header->line.line_number())) {
        const std::size_t width = lines.fields().size();
        if (width == 1 && lines.is_number(0) && count.line == 0) {
            count = {lines.integer(0, "the count of flows", max_messages), lines.line_number()};
        } else if (header || !is_mostly_data(lines)) {
            // Columns under a header of their own may be in any order, and in any unit.
            strange_header = width >= dialect(flows, "csv").width() ? lines.line_number() : 0;
        } else if (strange_header != 0 && count.line == 0) {
            lines.error_at(strange_header, "expected the header src,dst,bytes,start_us, or a count of flows");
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
    bool has_bytes = false;
    bool has_packets = false;
    TextLines lines = first_row;
    for_each_row(lines, is_mostly_data, [&] {
        // What is not a bare number has a unit, or is refused later.
        if (!lines.is_number(3) || !lines.is_number(4) || !lines.is_number(5)) {
            has_bytes |= has_data(lines, 4) && !lines.is_number(4);
            return --count > 0;
        }
        const double fifth = lines.number(4, "the fifth field");
        const double sixth = lines.number(5, "the sixth field");
        const bool is_like_time = lines.fields()[4].find_first_of(".,-") != std::string::npos;
        has_packets |= sixth > fifth && (is_like_time || lines.number(3, "the fourth field") > last_port);
        has_bytes |= sixth < fifth && (!is_like_time || fifth > latest_usual_start);
        return --count > 0;
    });
    if (has_bytes == has_packets) {
        // A row that fits neither is better told what is wrong with it.
        for (std::size_t field = 3; field < 6 && !has_bytes; ++field) {
            first_row.duration(field, fmt::format("field {}", field + 1), Duration{1});
        }
        refuse_as_ambiguous(first_row, dialect(flows, "hpcc"), dialect(flows, "ns3-rdma"), "format");
    }
    return dialect(flows, has_packets ? "ns3-rdma" : "hpcc");
}

const Dialect& detect(const TextLines& first_row, std::uint64_t count) {
    const Dialect& by_width = dialect_by_width(flows, first_row);
    return by_width.name == "hpcc" ? tell_six_columns_apart(first_row, count) : by_width;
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

}  // namespace

std::uint64_t read_flow_size(const TextLines& lines, std::size_t field, std::uint32_t packet_bytes) {
    using rnic::workload::max_flow_length;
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
    if (count.flows == 0 || (lines.fields().empty() && count.line == 0)) {
        lines.error_at(count.line, "there is no flow in this file");
    }
    if (format == "csv" && !header) {
        lines.error("expected the header src,dst,bytes,start_us");
    }
    FlowFile file;
    const auto check_count = [&] {
        if (count.line != 0 && file.flows.size() < count.flows) {
            lines.error_at(count.line, fmt::format("this line counts {} flows, but the file has {}",
                                                   count.flows, file.flows.size()));
        }
    };
    if (lines.fields().empty()) {
        check_count();
    }
    const Layout layout =
        header ? *csv_layout(*header) : Layout{format ? dialect(flows, *format) : detect(lines, count.flows)};
    if (header) {
        check_unit(*header, layout.size, {"bytes", "byte", "b"});
        check_unit(*header, layout.start, {"us", "\u00b5s", "\u03bcs", "microseconds"});
    }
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
        return file.flows.size() < count.flows;
    });
    check_count();
    if (file.flows.empty()) {
        lines.error_at(0, "there is no flow in this file");
    }
    SpareRows spare;
    while (lines.next()) {
        if (lines.fields().size() > 2 && is_row(lines)) {
            spare.add(lines);
        }
    }
    if (const std::string warning = spare.describe(count.flows, "flows"); !warning.empty()) {
        remarks.warnings.push_back(lines.remark(count.line, warning));
    }
    std::ranges::stable_sort(file.flows, {}, &FlowFile::Flow::due);
    note_dialect(lines, *layout.dialect,
                 fmt::format("{} flow{}, from {:g} s on", file.flows.size(),
                             file.flows.size() == 1 ? "" : "s", file.flows.front().due.seconds()),
                 remarks);
    return file;
}

}  // namespace spindrift::apps
