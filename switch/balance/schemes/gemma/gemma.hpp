// Gemma (Liu, Zhao and Zhang, HPCC 2024): each upward hop moves a flow off a path with long queues, and the
// matching downward hop restores its order. Only a flow that is moving carries a tag.
#pragma once

#include "switch/balance/hold_queues.hpp"
#include "switch/balance/schemes/gemma/scores.hpp"
#include "switch/balance/schemes/gemma/tail_probes.hpp"

namespace spindrift::switching {

class Gemma {
public:
    using Settings = gemma::Settings;

    static constexpr std::string_view name = "gemma";
    static constexpr bool moves_flows = true;
    static constexpr bool lands_only_tagged = true;
    static constexpr wire::PathTag::Kind tag_kind{2};
    static constexpr ControlBody::Kind report_kind{0};
    static constexpr ControlBody::Kind answer_kind{1};
    static constexpr std::array control_kinds{report_kind, answer_kind};

    static void fit(Settings& settings, scheme::Scenario& scenario);

    Gemma(const Settings& settings, const SchemeSetup& setup);

    void choose(Time now, PortId ingress, std::span<Transit> transits);
    void land(Time now, std::span<Transit> transits);
    void on_control(Time now, PortId ingress, const Control& control);
    void advance(Time now);
    Time next_deadline() const { return std::min(holds_.next_deadline(), probes_.next_deadline()); }

private:
    /// A ToR's mark, and that of the tier above.
    using Marks = std::array<MoveMark, 2>;

    struct Flow {
        Time last_seen;
        /// Never, unless a move waits for its answer.
        Time answer_due = Time::never();
        /// Of the quota that the move has drawn on.
        FlowKey destination = 0;
        gemma::Scores::RackId rack = 0;
        PortId port = no_port;
        std::uint8_t phase = 0;
        bool has_responses = false;
    };

    /// When each unanswered move towards one destination stops counting.
    struct Quota {
        Time last_seen;
        std::vector<Time> answers_due;
    };

    /// Deals with the packets at the front whose flows stay where they are, and says how many.
    std::size_t keep_calm_flows(Time now, std::span<Transit> transits, Flow* const* flows);
    /// Without a flow, the packet goes by ECMP.
    void go_up(Time now, std::size_t tier, Transit& transit, Flow* flow);
    void start(Time now, const Transit& transit, Flow& flow);
    /// False if the destination may have no queue for it.
    bool begin_move(Time now, std::size_t tier, const Transit& transit, Flow& flow);
    void end_move(Flow& flow);
    /// Sends the probes that are due, and drops those before the first that is still needed.
    void probe_tails(Time now);
    void report(Time now, PortId ingress, const Transit& transit);

    Context& context_;
    Egress& egress_;
    Router& router_;
    Ecmp ecmp_;
    ControlSender control_;
    gemma::Scores scores_;
    Random random_;
    Duration hold_timeout_;
    std::uint32_t quota_;
    /// 0 if this switch reports nothing.
    std::uint32_t report_every_;
    bool has_uplinks_;
    FlowMembership membership_;
    FlowTable<Flow> flows_;
    FlowTable<Quota> quotas_;
    HoldQueues holds_;
    gemma::TailProbes probes_;
    std::vector<std::uint32_t> since_report_;  ///< By ingress port.
};

}  // namespace spindrift::switching
