// FaSR, reconstructed from its abstract: a QP has recovery state only while it has a hole, from shared pools.
#pragma once

#include "common/net/traffic_class.hpp"
#include "rnic_emu/recovery/schemes/fasr/reorder_wait.hpp"
#include "rnic_emu/recovery/schemes/fasr/shared_pools.hpp"

namespace spindrift::rnic::recovery {

class Fasr : public SchemeOf<Fasr> {
public:
    static constexpr std::string_view name = "fasr";

    struct Settings {
        static constexpr std::string_view help = "FaSR's pools, which all QPs of an RNIC share.";

        std::optional<std::uint32_t> records;
        std::optional<std::uint32_t> blocks;
        std::optional<Duration> probe_timeout;
        std::optional<Duration> first_reorder_wait;
        std::optional<Duration> max_reorder_wait;
        Duration lease = milliseconds(10);
    };

    static constexpr Traits own_traits{
        .code = 3, .goes_back_when_full = true, .window_skips_holes = true, .marks_attempts = true};

    static void fit(Settings& settings, scheme::Scenario& scenario);

    Fasr(const Settings& settings, const Sizing& sizing);

    SharedPools& store() { return pools_; }
    Footprint footprint() const override;
    std::optional<Squatter> find_squatter(Time now) override { return pools_.find_squatter(now); }

    void on_filled(Time now, GapOf of, const wire::Bth& bth) override;
    std::optional<Duration> begin_wait(GapOf of) override;
    void on_waited(GapOf of) override;
    Psn lost_below(GapOf of) override { return pools_.holes(of.qp, of.gap).notes().overdue_below; }

    void on_early_request(QueuePair& qp, Psn old_end, Psn psn, std::uint32_t count) override;
    bool has_news(QueuePair& qp) override;
    std::optional<wire::SackEth> report(QueuePair& qp) override;

    Room on_report(QueuePair& qp, Psn expected, const wire::SackEth& sack) override;
    std::optional<Psn> next_resend(QueuePair& qp, Psn expected) override;
    void on_refetched(QueuePair& qp, Psn psn) override;
    Duration early_timeout() const override { return probe_timeout_; }
    Reaction on_silence(QueuePair& qp, const Silence& silence) override;

private:
    Duration wait_of(const QueuePair& qp) const;

    SharedPools pools_;
    /// What they grow to once packets come late.
    SharedPools::Size sprayed_size_;
    Duration probe_timeout_;
    ReorderWait::Limits wait_limits_;
    /// By priority, since one class may be sprayed and another not.
    std::array<ReorderWait, priority_count> waits_;
};

void describe(config::Section& section, Fasr::Settings& settings);

}  // namespace spindrift::rnic::recovery
