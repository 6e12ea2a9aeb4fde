// spindrift-rnic: one RNIC with its workloads.
#pragma once

#include <deque>

#include "apps/daemon/daemon.hpp"
#include "apps/daemon/locked_siblings.hpp"
#include "apps/daemon/rnic_report.hpp"
#include "apps/daemon/rnic_shards.hpp"
#include "apps/results/share_series.hpp"

namespace spindrift::apps {

class RnicDaemon final : public Daemon {
public:
    struct Config {
        NodeConfig node;
        RnicConfig engine;
    };

    About about() const override;
    Plan configure(config::Document& document, const std::filesystem::path& file, Clock clock) override;
    const NodeConfig& node() const override { return config_.node; }
    std::string effective_config() const override;
    std::vector<std::string> address_plan() const override;
    void build(Driver& driver) override;
    bool watch(Driver& driver) override;
    std::unique_ptr<Daemon> blank() const override { return std::make_unique<RnicDaemon>(); }
    void show_engines(LiveNode& node) const override;
    Policy policy() const override { return policy_; }
    void adopt(const Daemon& next, Driver& driver) override;
    bool is_idle() const override;
    void wind_down(Driver& driver, Ending ending) override;
    void collect(NodeResult& result) override;
    void destroy_engines() override { shards_.clear(); }
    std::vector<WorkloadReport> workloads(const NodeResult& result) const override {
        return workload_reports(settings_, *result.rnic_snapshot);
    }
    Tenancy tenancy() const override { return Tenancy::of(settings_.rnic, config_.engine.workload_keys()); }
    std::string shares_csv() const override { return shares_.csv(); }
    std::string report(const NodeResult& result) const override {
        return rnic_report(settings_, tenancy(), result);
    }

private:
    void build(RnicShard& shard, Driver& driver);
    /// On each shard's lcore in turn.
    void each_shard(Driver& driver, const std::function<void(const RnicShard&, Time)>& job) const;
    void put_in_order(workload::HostSnapshot& merged) const;
    bool is_finished(Driver& driver) const;
    void sample_shares(Driver& driver);
    void give_back_memory(const workload::ServedResult& served);
    void log_new_errors(const workload::HostSnapshot& snapshot);

    Config config_;
    workload::HostSettings settings_;
    /// By port.
    std::deque<LockedSiblings> siblings_;
    std::vector<RnicShard> shards_;
    Policy policy_;
    bool is_live_ = false;
    RnicProgress progress_;
    ShareSeries shares_;
    FallbackLog fallbacks_;
    Time next_progress_ = Time{} + seconds(1);
    /// Since the heap was last trimmed.
    std::uint64_t most_served_bytes_ = 0;
    std::uint64_t flows_at_trim_ = 0;
    /// When `--duration` ended the run, if it did.
    std::optional<Time> timed_out_at_;
};

void describe(config::Section& root, RnicDaemon::Config& config);

}  // namespace spindrift::apps
