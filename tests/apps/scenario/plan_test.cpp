// What a scenario's plan makes of `[dpdk]` under each clock.
#include "apps/scenario/plan.hpp"

#include <gmock/gmock.h>

namespace spindrift::apps {
namespace {

TEST(FabricPlan, PutsAnAttachedDeviceOnTheLcoreOfItsLeaf) {
    auto document = config::Document::from_text(R"(
topology = { kind = "leaf-spine", leaves = 2, spines = 1, hosts_per_leaf = 2 }
dpdk.lcores = [4, 6]
attach.a = { host = 1, device = "net_null0" }
attach.b = { host = 2, device = "net_null1" }
)");
    const FabricPlan plan{document, "s.toml", Clock::live};
    const std::vector<dpdk::DeviceSettings> devices = plan.attached_devices();
    ASSERT_EQ(devices.size(), 2);
    // The leaves are nodes 4 and 5.
    EXPECT_EQ(devices[0].lcores.at(0), 0);
    EXPECT_EQ(devices[1].lcores.at(0), 1);
}

TEST(FabricPlan, WarnsThatTheVirtualClockHasNoDescriptors) {
    auto document = config::Document::from_text(R"(
topology.kind = "star"
dpdk.rx_descriptors = 8192
workload.w.kind = "permutation"
)");
    const FabricPlan plan{document, "s.toml", Clock::virtual_time};
    EXPECT_THAT(document.warnings(), testing::Contains(testing::HasSubstr("rx_descriptors: has no effect")));
}

}  // namespace
}  // namespace spindrift::apps
