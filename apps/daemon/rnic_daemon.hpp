// spindrift-rnic: one RNIC with its workloads, on one lcore.
#pragma once

#include "apps/daemon/daemon.hpp"
#include "apps/daemon/rnic_config.hpp"
#include "apps/daemon/rnic_report.hpp"
#include "apps/daemon/share_series.hpp"
#include "apps/daemon/verbs_access.hpp"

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
    void build(NodeDriver& driver) override;
    bool watch(NodeDriver& driver) override;
    std::unique_ptr<Daemon> blank() const override { return std::make_unique<RnicDaemon>(); }
    void show_engines(LiveNode& node) const override { node.host = host_.get(); }
    Policy policy() const override { return policy_; }
    void adopt(const Daemon& next, dpdk::Runtime& runtime) override;
    bool is_idle() const override;
    void wind_down(NodeDriver& driver, Ending ending) override;
    void collect(NodeResult& result) override;
    void destroy_engines() override {
        verbs_.reset();
        host_.reset();
    }
    std::vector<WorkloadReport> workloads(const NodeResult& result) const override {
        return workload_reports(settings_, *result.rnic_snapshot);
    }
    Tenancy tenancy() const override { return Tenancy::of(settings_.rnic, config_.engine.workload_keys()); }
    std::string shares_csv() const override { return shares_.csv(); }
    std::string report(const NodeResult& result) const override {
        return rnic_report(settings_, tenancy(), result);
    }

private:
    bool is_finished(NodeDriver& driver) const;
    void sample_shares(NodeDriver& driver);
    void give_back_memory(const rnic::workload::ServedResult& served);
    void log_new_errors(const rnic::HostSnapshot& snapshot);

    Config config_;
    rnic::HostSettings settings_;
    std::unique_ptr<rnic::Host> host_;
    Policy policy_;
    bool is_live_ = false;
    std::optional<VerbsAccess> verbs_;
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
