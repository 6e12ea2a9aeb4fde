// FaSR, reconstructed from its abstract: a QP has recovery state only while it has a hole, from shared pools.
#pragma once

#include "common/core/traffic_class.hpp"
#include "rnic_emu/recovery/reorder_wait.hpp"
#include "rnic_emu/recovery/shared_pools.hpp"

namespace spindrift::rnic::recovery {

class Fasr : public SchemeDefaults {
public:
    struct Settings {
        static constexpr std::string_view name = "fasr";
        static constexpr std::string_view help = "FaSR's pools, which all QPs of an RNIC share.";

        std::optional<std::uint32_t> records;
        std::optional<std::uint32_t> blocks;
        std::optional<Duration> probe_timeout;
        std::optional<Duration> max_reorder_wait;
        Duration lease = milliseconds(10);
    };

    static constexpr std::uint32_t code = 3;
    static constexpr bool goes_back_when_full = true;
    static constexpr bool window_skips_holes = true;
    static constexpr bool marks_attempts = true;

    Fasr(const Settings& settings, const Sizing& sizing);

    SharedPools& store() { return pools_; }
    Footprint footprint() const;
    std::optional<Squatter> find_squatter(Time now) { return pools_.find_squatter(now); }

    void on_early_request(QueuePair& qp, Psn old_end, Psn psn, std::uint32_t count);
    void on_filled(Time now, QueuePair& qp, const wire::Bth& bth);
    std::optional<Duration> begin_wait(QueuePair& qp);
    void on_waited(QueuePair& qp);
    bool has_losses(QueuePair& qp);
    bool has_news(QueuePair& qp);
    std::optional<wire::SackEth> report(QueuePair& qp);

    Room on_report(QueuePair& qp, Psn expected, const wire::SackEth& sack);
    std::optional<Psn> next_resend(QueuePair& qp, Psn expected);
    void on_refetched(QueuePair& qp, Psn psn);
    Duration early_timeout() const { return probe_timeout_; }
    Reaction on_silence(QueuePair& qp, const Silence& silence);

private:
    Duration wait_of(const QueuePair& qp) const;

    SharedPools pools_;
    Duration probe_timeout_;
    ReorderWait::Limits wait_limits_;
    /// By priority, since one class may be sprayed and another not.
    std::array<ReorderWait, priority_count> waits_;
};

void describe(config::Section& section, Fasr::Settings& settings);

}  // namespace spindrift::rnic::recovery
