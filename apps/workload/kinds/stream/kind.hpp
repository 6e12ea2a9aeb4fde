// `kind = "stream"`: its keys.
#pragma once

#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {

struct StreamSettings {
    wire::IpAddress to{};
    Op op = Op::write;
    Bytes size = kibibytes(64);
    /// At least one of these two is set. The first to be reached ends the stream.
    std::optional<std::uint64_t> count;
    std::optional<Duration> duration;
    std::uint32_t qps = 1;
    std::uint32_t depth = 128;
    bool verify = true;

    std::unique_ptr<Workload> start(const Workload::Context& context) const;
    std::vector<Part> split(std::size_t most) const;
    Profile profile() const {
        return {
            .op = op, .lasting_qps = qps, .message_size = size, .qps = qps, .is_counted = count.has_value()};
    }
    void list_loads(const LoadSink& offer) const { offer({to, size.count, count.value_or(UINT64_MAX)}); }
};

struct StreamKind {
    static constexpr std::string_view name = "stream";

    struct InDaemon {
        StreamSettings settings;

        void describe(config::Section& section);
        void plan(DaemonSite& site) const;
    };

    std::uint32_t from = 0;
    std::uint32_t to = 0;
    StreamSettings settings;

    void describe(config::Section& section);
    void plan(ScenarioSite& site) const;
};

}  // namespace spindrift::apps::workload
