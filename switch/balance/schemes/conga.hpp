// CONGA (Alizadeh et al., SIGCOMM 2014): each flowlet takes the path whose busiest link is least busy.
// Packets gather that along their path, and packets in the other direction bring it back.
#pragma once

#include "switch/balance/source_routes.hpp"

namespace spindrift::config {
class Section;
}

namespace spindrift::switching {

class Conga {
public:
    struct Settings {
        static constexpr std::string_view help = "The least congested path for each flowlet.";

        std::optional<Duration> flowlet_gap;
        std::optional<Duration> decay_period;
        std::optional<Duration> ageing;
    };

    static constexpr std::string_view name = "conga";
    static constexpr bool moves_flows = true;
    static constexpr wire::PathTag::Kind tag_kind{4};

    Conga(const Settings& settings, const SchemeSetup& setup);

    void choose(Time now, PortId ingress, std::span<Transit> transits);
    void land(Time now, std::span<Transit> transits);

private:
    static constexpr PathId no_path = UINT16_MAX;

    struct Tag {
        wire::Be16 path{no_path};
        std::uint8_t congestion = 0;
        wire::Be16 feedback_path{no_path};
        std::uint8_t feedback = 0;
    };

    struct Flow {
        Time last_seen;
        PathId path = no_path;
        bool has_responses = false;
    };

    struct Metric {
        Time heard;
        std::uint8_t value = 0;
        bool is_known = false;
    };

    /// Both tables for one far ToR, by path.
    struct Rack {
        Time last_seen;
        std::vector<Metric> to;
        std::vector<Metric> from;
        /// The paths of `from` that are known, and whose turn it is to be fed back.
        std::vector<PathId> heard_paths;
        std::size_t turn = 0;
    };

    /// The discounting rate estimator of one port.
    struct Load {
        double bytes = 0;
        std::int64_t period = 0;
    };

    void at_source(Time now, Transit& transit);
    void in_fabric(Time now, Transit& transit);
    PathId best_path(Time now, const Paths& paths, const Rack* rack, PathId current);
    void add_feedback(Time now, Rack& rack, Tag& tag) const;
    bool is_fresh(Time now, const Metric& metric) const {
        return metric.is_known && now - metric.heard < ageing_;
    }
    /// Adds to the port's load, and gives that in eighths of its rate.
    std::uint8_t load_of(Time now, PortId port, std::uint32_t more_bytes);

    Context& context_;
    Egress& egress_;
    Router& router_;
    Ecmp ecmp_;
    SourceRoutes routes_;
    Random random_;
    Duration gap_;
    Duration decay_period_;
    Duration ageing_;
    FlowMembership membership_;
    FlowTable<Flow> flows_;
    FlowTable<Rack> racks_;
    std::vector<Load> loads_;
    /// Of the burst's port. A lane sees its part of the port's bytes, and takes the others to be as busy.
    double ingress_lanes_ = 1;
};

void describe(config::Section& section, Conga::Settings& settings);

}  // namespace spindrift::switching
