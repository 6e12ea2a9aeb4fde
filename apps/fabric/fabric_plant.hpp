// A live fabric as the control plane sees it.
#pragma once

#include "apps/control/plant.hpp"
#include "apps/fabric/fabric.hpp"
#include "apps/output/output_folder.hpp"

namespace spindrift::apps {

/// Its captures, its input files and those of its devices.
OutputFolder::Claims claims_of(const FabricPlan& plan);
/// Those that its report links to, apart from the captures.
std::vector<std::string> result_files(const FabricPlan& plan);

class FabricPlant final : public Plant {
public:
    FabricPlant(Fabric& fabric, std::filesystem::path file, OutputFolder& folder);

    Driver& driver() override { return fabric_.driver(); }
    std::vector<LiveNode> nodes() override;
    std::vector<switching::Route> routes(std::size_t node) override;
    Draft draft(config::Document& document) override;

private:
    void adopt(const FabricPlan& next);

    Fabric& fabric_;
    std::filesystem::path file_;
    OutputFolder& folder_;
    /// Those in whose place no device is attached.
    std::vector<NodeId> ids_;
    Policy policy_;
};

}  // namespace spindrift::apps
