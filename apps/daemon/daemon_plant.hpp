// A live daemon as the control plane sees it.
#pragma once

#include "apps/daemon/daemon.hpp"

namespace spindrift::apps {

class DaemonPlant final : public Plant {
public:
    DaemonPlant(Daemon& daemon, const Daemon::Plan& plan, Driver& driver, std::filesystem::path file,
                OutputFolder& folder)
        : daemon_(daemon), plan_(plan), driver_(driver), file_(std::move(file)), folder_(folder) {}

    Driver& driver() override { return driver_; }
    std::vector<LiveNode> nodes() override;
    std::vector<switching::Route> routes(std::size_t /*node*/) override {
        return daemon_.switch_settings().routes;
    }
    Draft draft(config::Document& document) override;

private:
    Daemon& daemon_;
    const Daemon::Plan& plan_;
    Driver& driver_;
    std::filesystem::path file_;
    OutputFolder& folder_;
};

}  // namespace spindrift::apps
