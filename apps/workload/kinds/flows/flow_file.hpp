// Reads a flow file in any of its dialects.
#pragma once

#include "apps/workload/kinds/flows/lists.hpp"
#include "common/config/text_lines.hpp"

namespace spindrift::apps::workload {

inline constexpr Bytes max_flow_file_size = mebibytes(512);

struct FlowFile {
    struct Flow {
        std::uint32_t source = 0;
        std::uint32_t destination = 0;
        std::uint64_t bytes = 0;
        /// As the file has it.
        Duration due;
        /// Until its stop time. Zero if it has none.
        Duration lifetime;
    };

    /// In the order of their times, and of their lines where those are equal.
    std::vector<Flow> flows;
    /// A bit for each value in the priority column.
    std::uint8_t priorities = 0;
};

/// Gives the number of the host in a field of the current line, or refuses it.
using HostReader = std::function<std::uint32_t(const config::TextLines&, std::size_t field, bool is_source)>;

/// `format` names the dialect. Without it, the file must fit only one. Throws `config::Error` with the line.
FlowFile read_flows(config::TextLines lines, const std::optional<std::string>& format,
                    const HostReader& host_in, config::Remarks& remarks);

/// In bytes, from a field that counts packets of `packet_bytes`.
std::uint64_t read_flow_size(const config::TextLines& lines, std::size_t field,
                             std::uint32_t packet_bytes = 1);

}  // namespace spindrift::apps::workload
