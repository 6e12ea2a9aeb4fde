// A live daemon as the control plane sees it.
#pragma once

#include "apps/daemon/daemon.hpp"

namespace spindrift::apps {

class DaemonPlant final : public Plant {
public:
    DaemonPlant(Daemon& daemon, NodeDriver& driver, std::filesystem::path file, OutputFolder& folder)
        : daemon_(daemon), driver_(driver), file_(std::move(file)), folder_(folder) {}

    dpdk::Runtime& runtime() override { return *driver_.runtime(); }
    std::vector<LiveNode> nodes() override;
    std::vector<switching::Route> routes(std::size_t /*node*/) override { return daemon_.routes(); }
    Draft draft(config::Document& document) override;

private:
    Daemon& daemon_;
    NodeDriver& driver_;
    std::filesystem::path file_;
    OutputFolder& folder_;
};

}  // namespace spindrift::apps
