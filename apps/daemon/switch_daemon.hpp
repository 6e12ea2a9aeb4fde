// spindrift-switch: one shard of the switch engine on each lcore, joined by rings.
#pragma once

#include "apps/daemon/daemon.hpp"
#include "switch/api/shard.hpp"
#include "switch/config/config.hpp"

namespace spindrift::apps {

class SwitchDaemon final : public Daemon {
public:
    struct Config {
        NodeConfig node;
        switching::Config engine;
    };

    About about() const override;
    Plan configure(config::Document& document, const std::filesystem::path& file, Clock clock) override;
    const NodeConfig& node() const override { return config_.node; }
    std::string effective_config() const override;
    std::vector<std::string> address_plan() const override;
    void build(Driver& driver) override;
    bool watch(Driver& /*driver*/) override { return false; }
    std::unique_ptr<Daemon> blank() const override { return std::make_unique<SwitchDaemon>(); }
    void show_engines(LiveNode& node) const override;
    switching::Settings switch_settings() const override { return settings_; }
    void adopt(const Daemon& next, Driver& driver) override;
    bool is_idle() const override {
        return shards_.front()->held_packets() == 0 || shards_.front()->next_deadline() == Time::never();
    }
    void wind_down(Driver& /*driver*/, Ending /*ending*/) override {}
    void collect(NodeResult& result) override;
    void destroy_engines() override { shards_.clear(); }
    std::string report(const NodeResult& result) const override;

private:
    bool wants_segments(std::size_t port, config::Document& document) const;

    Config config_;
    switching::Settings settings_;
    std::vector<std::unique_ptr<switching::Shard>> shards_;
};

void describe(config::Section& root, SwitchDaemon::Config& config);

}  // namespace spindrift::apps
