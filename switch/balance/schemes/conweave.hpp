// ConWeave (Song et al., SIGCOMM 2023): the source ToR probes a flow's path once a round trip, and moves the
// flow if the reply is late. The destination ToR restores the order.
#pragma once

#include "switch/balance/hold_queues.hpp"
#include "switch/balance/source_routes.hpp"

namespace spindrift::config {
class Section;
}

namespace spindrift::switching {

class ConWeave {
public:
    struct Settings {
        static constexpr std::string_view help =
            "Rerouting on a late probe, with order restored at the far ToR.";

        std::optional<Duration> reply_margin;
        std::optional<Duration> path_busy;
        std::optional<Duration> tail_margin;
        std::optional<Duration> hold_timeout;
        std::optional<Duration> idle_timeout;
        std::uint32_t hold_queues = 24;
    };

    static constexpr std::string_view name = "conweave";
    static constexpr bool moves_flows = true;
    static constexpr wire::PathTag::Kind tag_kind{3};
    static constexpr ControlBody::Kind reply_kind{2};
    static constexpr ControlBody::Kind clear_kind{3};
    static constexpr ControlBody::Kind notify_kind{4};
    static constexpr std::array control_kinds{reply_kind, clear_kind, notify_kind};

    ConWeave(const Settings& settings, const SchemeSetup& setup);

    void choose(Time now, PortId ingress, std::span<Transit> transits);
    void land(Time now, std::span<Transit> transits);
    void on_control(Time now, PortId ingress, const Control& control);
    void advance(Time now) { holds_.advance(now); }
    Time next_deadline() const { return holds_.next_deadline(); }

private:
    static constexpr std::uint8_t probe_flag = 0x80;
    static constexpr Duration stamp_unit = microseconds(1);

    /// Times are the source's, in `stamp_unit`s, and wrap.
    struct Tag {
        MoveMark mark;
        /// With `probe_flag` on its first packet.
        std::uint8_t epoch = 0;
        wire::Be16 path{0};
        wire::Be16 sent{0};
        wire::Be16 tail_sent{0};
    };

    enum class Stage : std::uint8_t { between_epochs, probing, moving };

    struct Flow {
        Time last_seen;
        /// When the probe, or the tail, was sent.
        Time since;
        PathId path = 0;
        Stage stage = Stage::between_epochs;
        std::uint8_t epoch = 0;
        std::uint8_t phase = 0;
        bool has_responses = false;
    };

    struct Rack {
        Time last_seen;
        std::vector<Time> busy_until;  ///< By path.
    };

    /// What a destination knows of a flow's current epoch.
    struct Arrival {
        Time last_seen;
        std::uint8_t epoch = 0;
        /// Of the latest packet that was on no new path.
        Time arrived;
        std::optional<std::uint16_t> sent;
        /// As the followers that wait have told.
        std::optional<std::uint16_t> tail_sent;
    };

    void at_source(Time now, Transit& transit);
    std::optional<PathId> draw_good_path(Time now, const Transit& transit);
    void change_path(Flow& flow, std::optional<PathId> path);
    void at_destination(Time now, const Transit& transit, const Tag& tag);
    Time tail_deadline(Time now, const Arrival& arrival) const;
    std::uint16_t stamp(Time time) const { return static_cast<std::uint16_t>((time - Time{}) / stamp_unit); }

    Context& context_;
    Egress& egress_;
    Router& router_;
    Ecmp ecmp_;
    SourceRoutes routes_;
    ControlSender control_;
    Random random_;
    Duration reply_timeout_;
    Duration path_busy_;
    Duration tail_margin_;
    Duration hold_timeout_;
    Duration idle_timeout_;
    FlowMembership membership_;
    FlowTable<Flow> flows_;
    FlowTable<Rack> racks_;
    FlowTable<Arrival> arrivals_;
    HoldQueues holds_;
};

void describe(config::Section& section, ConWeave::Settings& settings);

}  // namespace spindrift::switching
