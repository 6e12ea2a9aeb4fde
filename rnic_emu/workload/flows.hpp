// Flows that arrive at their own times, from a list or a Poisson process. Each is one WRITE on a new QP,
// which exists only from shortly before it is due until it ends.
#pragma once

#include "rnic_emu/workload/poisson.hpp"
#include "rnic_emu/workload/workload.hpp"

namespace spindrift::rnic::workload {

class Flows final : public Workload, private FlowOwner {
public:
    Flows(const Context& context, const FlowListSettings& settings);
    Flows(const Context& context, const PoissonSettings& settings);

    void advance() override;
    void stop() override;
    Progress progress() const override;

private:
    enum class Phase : std::uint8_t {
        before_first,
        /// The first flow is due, and the schedule stands still until the QPs opened so far are connected.
        held,
        running,
    };

    struct Opened {
        /// Null once closed.
        Flow* flow = nullptr;
        Duration due;
        bool is_connected = false;
    };

    /// The time after a Poisson workload's warm-up, over which its rates are taken.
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
    void open_next();
    void end_connecting(Opened& entry);
    void post(Flow& flow);
    void measure(Duration elapsed);
    void end_measurement(Duration elapsed);
    void plan_ahead();

    /// Flows are numbered in the order of their arrival.
    Opened& opened(std::size_t number) { return opened_[static_cast<std::uint32_t>(number - oldest_)]; }
    std::size_t opened_count() const { return oldest_ + opened_.size(); }
    /// Null for a flow of the warm-up.
    MessageRecord* record_of(const Flow& flow);

    /// A list's times. The rest of it is in `records_` from the start.
    std::vector<Duration> listed_;
    std::optional<PoissonArrivals> poisson_;
    std::optional<PlannedFlow> next_;
    std::optional<Measurement> measurement_;

    /// What the flows' times count from.
    Time origin_;
    Duration first_due_;
    Phase phase_ = Phase::before_first;
    /// From the oldest flow that is not closed.
    RingQueue<Opened> opened_;
    std::size_t oldest_ = 0;
    /// The number of the first flow that is not due yet.
    std::size_t next_due_ = 0;
    std::size_t connecting_ = 0;
    std::size_t warmup_flows_ = 0;
    std::uint64_t planned_ = 0;
    /// With those of the warm-up.
    std::uint64_t all_completed_ = 0;
};

}  // namespace spindrift::rnic::workload
