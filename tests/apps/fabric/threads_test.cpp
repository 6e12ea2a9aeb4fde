// A fabric gives the same bytes on any number of threads. A failure prints its scenario.
#include <fstream>

#include <gtest/gtest.h>
#include <unistd.h>

#include "apps/fabric/fabric.hpp"
#include "tests/apps/fabric/drawn_scenario.hpp"

namespace spindrift::test {
namespace {

using namespace apps;

struct Outputs {
    std::string summary;
    std::string flows;
    std::string capture;
    WindowWork work;
};

Outputs run_on(std::size_t threads, const std::string& scenario) {
    const std::filesystem::path folder = testing::TempDir() + "spindrift-threads-" + std::to_string(getpid());
    std::filesystem::create_directory(folder);
    config::Document document = config::Document::from_text(scenario);
    const FabricPlan plan{document, "config.toml", Clock::virtual_time};
    Fabric fabric{plan, folder, {}, threads};
    while (!fabric.have_workloads_ended() && !fabric.has_drained() && fabric.now() < Time{} + seconds(2)) {
        fabric.run_until(std::max(fabric.now() + nanoseconds(20'300), fabric.driver().next_event()));
    }
    fabric.driver().stop();
    EXPECT_EQ(fabric.driver().capture_problems(), std::vector<std::string>{});
    const Summary summary = fabric.finish();
    EXPECT_EQ(summary.nodes.back().mbufs_leaked, 0);
    std::ostringstream capture;
    capture << std::ifstream{folder / "all.pcap"}.rdbuf();
    std::filesystem::remove_all(folder);
    return {to_json(summary), flows_csv(summary.workloads), capture.str(), fabric.driver().window_work()};
}

void expect_agreement(const std::string& scenario, bool has_capture) {
    const std::string text = (has_capture ? "capture.all = { from = '*', to = '*' }\n" : "") + scenario;
    SCOPED_TRACE("the scenario\n" + text);
    const Outputs one = run_on(1, text);
    const Outputs three = run_on(3, text);
    EXPECT_EQ(three.work.threads, 3);
    EXPECT_LT(three.work.busiest_events, one.work.events);
    EXPECT_TRUE(one.summary == three.summary);
    EXPECT_TRUE(one.flows == three.flows);
    EXPECT_TRUE(one.capture == three.capture && one.capture.empty() != has_capture);
}

TEST(Threads, AnyScenarioGivesTheSameBytesOnOneAndOnThree) {
    const auto [first, count] = seeds_to_run(60);
    for (std::uint64_t seed = first; seed < first + count; ++seed) {
        expect_agreement(draw_scenario(seed), seed % 4 == 0);
        if (seed % 3 == 0) {
            expect_agreement(draw_scenario(first_seed_with_receipts + seed), false);
        }
        if (seed % 10 == 0) {
            expect_agreement(draw_loaded_scenario(seed / 10).text, false);
        }
    }
}

}  // namespace
}  // namespace spindrift::test
