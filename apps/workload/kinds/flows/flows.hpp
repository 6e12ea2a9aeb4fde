// Flows that arrive at their own times, from a list or a random process. Each has a new QP,
// which exists only from shortly before it is due until it ends.
#pragma once

#include <set>

#include "apps/workload/kinds/flows/lists.hpp"

namespace spindrift::apps::workload {

struct DrawnFlows {
    /// Empty after the last. A copy draws the same again.
    std::function<std::optional<PlannedFlow>()> draw;
    Duration warmup;
    Duration duration;
    bool verify = true;
    bool waits_for_peer = true;
};

class Flows final : public Workload, private FlowOwner {
public:
    Flows(const Context& context, const FlowListSettings& settings);
    Flows(const Context& context, const DrawnFlows& settings);

    void advance() override;
    void stop() override;
    Progress progress() const override;

private:
    enum class Phase : std::uint8_t {
        /// Only where the schedule waits for a peer.
        before_first,
        /// The first flow was not connected in time, and the schedule stands still until the QPs opened so
        /// far are.
        held,
        running,
    };

    struct Opened {
        /// Null once closed.
        Flow* flow = nullptr;
        Duration due;
        std::uint64_t bytes = 0;
        bool is_connected = false;
        /// It got its QP after its time, since the port could not have sent it before.
        bool has_queued = false;
    };

    struct Times {
        Duration due;
        Duration lifetime;
    };

    /// The time after the warm-up, over which its rates are taken.
    struct Measurement {
        Duration from;
        Duration until;
        /// The running totals at `from`, once that has come.
        std::optional<Result::Window> before;
    };

    void on_open(Flow& flow) override;
    void on_completions(Flow& flow, std::span<const Completion> completions) override;
    void on_closed(Flow& flow) override;
    void complete(Result& result, Detail detail) const override;

    void take_next_arrival();
    bool can_wait();
    void open_next();
    void end_connecting(Opened& entry);
    void post(Flow& flow);
    void post_writes(Flow& flow);
    void cut_off(Duration elapsed);
    void measure(Duration elapsed);
    void end_measurement(Duration elapsed);
    void plan_ahead();

    /// Flows are numbered in the order of their arrival.
    Opened& opened(std::size_t number) { return opened_[static_cast<std::uint32_t>(number - oldest_)]; }
    std::size_t opened_count() const { return oldest_ + opened_.size(); }
    /// Empty for a flow that has none.
    std::optional<Duration> stop_of(std::size_t number) const;
    /// Null for a flow of the warm-up.
    MessageRecord* record_of(const Flow& flow);

    /// A list's times. The rest of it is in `records_` from the start.
    std::vector<Times> listed_;
    std::function<std::optional<PlannedFlow>()> draw_;
    std::optional<PlannedFlow> next_;
    std::optional<Measurement> measurement_;

    /// What the flows' times count from.
    Time origin_;
    Duration first_due_;
    Phase phase_;
    /// See `can_wait`.
    bool is_line_ = false;
    /// The port has other flows to send until then, at least, so the next one needs no QP yet.
    Time queued_until_;
    /// How many more flows get a QP before `can_wait` looks again.
    std::size_t unchecked_ = 0;
    /// The stop times of the flows that are not closed, with their numbers.
    std::set<std::pair<Duration, std::size_t>> stops_;
    /// From the oldest flow that is not closed.
    RingQueue<Opened> opened_;
    std::size_t oldest_ = 0;
    /// The number of the first flow that is not due yet.
    std::size_t next_due_ = 0;
    std::size_t connecting_ = 0;
    std::size_t warmup_flows_ = 0;
    std::uint64_t planned_ = 0;
    double planned_bytes_ = 0;
    Duration last_stop_;
    /// With those of the warm-up.
    std::uint64_t all_completed_ = 0;
};

}  // namespace spindrift::apps::workload
