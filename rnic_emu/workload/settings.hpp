// The `[workload.NAME]` tables of an RNIC.
#pragma once

#include <string>
#include <variant>

#include "rnic_emu/api/work_request.hpp"
#include "rnic_emu/settings.hpp"

namespace spindrift::rnic::workload {

enum class Op : std::uint8_t { send, write, read };

constexpr std::array<std::string_view, 3> enum_names(Op /*unused*/) {
    return {"send", "write", "read"};
}

struct StreamSettings {
    static constexpr std::string_view kind = "stream";

    wire::IpAddress to{};
    Op op = Op::write;
    Bytes size = kibibytes(64);
    /// At least one of these two is set. The first to be reached ends the stream.
    std::optional<std::uint64_t> count;
    std::optional<Duration> duration;
    std::uint32_t qps = 1;
    std::uint32_t depth = 128;
    bool verify = true;
};

struct Settings {
    std::string name;
    std::variant<StreamSettings> kind;
    Duration start;
    /// The name of a `TrafficClass`.
    std::optional<std::string> traffic_class;
};

void describe(config::Section& section, StreamSettings& stream);
void describe(config::Section& section, Settings& workload);

}  // namespace spindrift::rnic::workload
