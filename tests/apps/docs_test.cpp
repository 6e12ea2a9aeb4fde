// Keeps the reference pages true. With SPINDRIFT_UPDATE_DOCS=1 it rewrites their generated parts.
#include <fstream>
#include <sstream>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "apps/cli/options.hpp"
#include "apps/daemon/rnic_config.hpp"
#include "apps/reproduce/paper.hpp"
#include "apps/results/summary.hpp"
#include "apps/scenario/scenario.hpp"
#include "switch/config/config.hpp"

namespace spindrift::apps {
namespace {

std::string read_page(const std::string& page) {
    std::ostringstream text;
    text << std::ifstream{SPINDRIFT_DOCS "/reference/" + page}.rdbuf();
    return text.str();
}

void expect_generated(const std::string& page, const std::string& part, const std::string& text) {
    std::string whole = read_page(page);
    const std::string opening = "<!-- generated: " + part + " -->\n";
    ASSERT_THAT(whole, testing::HasSubstr(opening));
    const std::size_t begin = whole.find(opening) + opening.size();
    const std::size_t length = whole.find("<!-- end -->", begin) - begin;
    if (std::getenv("SPINDRIFT_UPDATE_DOCS") != nullptr) {
        std::ofstream{SPINDRIFT_DOCS "/reference/" + page} << whole.replace(begin, length, text);
        return;
    }
    EXPECT_EQ(whole.substr(begin, length), text)
        << "docs/reference/" << page << " is stale: run `SPINDRIFT_UPDATE_DOCS=1 build/tests/apps_tests`";
}

template <typename Counters>
std::string counter_table(const Counts& of_schemes = {}) {
    Counts counts = counts_of(Counters{});
    merge_counts(counts, of_schemes);
    std::string text = "| Counter | Meaning |\n|---|---|\n";
    for (const Count& field : counts) {
        text += "| `" + std::string{field.name} + "` | " + std::string{field.help} + " |\n";
    }
    return text + '\n';
}

void expect_every_field_in(const std::string& page, const nlohmann::json& json) {
    for (const auto& field : json.items()) {
        if (json.is_object() && field.key() != "NAME") {
            EXPECT_TRUE(page.find('`' + field.key() + '`') != std::string::npos)
                << "docs/reference/results.md lacks " << field.key();
        }
        if (field.value().is_structured()) {
            expect_every_field_in(page, field.value());
        }
    }
}

TEST(Docs, TheConfigReferenceIsCurrent) {
    expect_generated("configuration.md", "flags", "```\n" + describe_options() + "```\n");
    expect_generated("configuration.md", "shared keys", config::reference<NodeConfig>());
    expect_generated("configuration.md", "switch keys", config::reference<switching::Config>());
    expect_generated("configuration.md", "rnic keys", config::reference<RnicConfig>());
    expect_generated("configuration.md", "scenario keys", config::write_reference([](config::Section& root) {
                         Scenario blank;
                         describe_own_keys(root, blank);
                     }));
    expect_generated("papers.md", "paper keys", reproduce::paper_reference());
}

TEST(Docs, TheCounterTablesAreCurrent) {
    expect_generated("results.md", "rnic counters", counter_table<rnic::Counters>(rnic::all_scheme_counts()));
    expect_generated("results.md", "rnic drops", counter_table<rnic::Drops>());
    expect_generated("results.md", "switch counters",
                     counter_table<switching::Counters>(switching::balancers().counts()));
    expect_generated("results.md", "switch drops", counter_table<switching::Drops>());
    expect_generated("results.md", "port counters", counter_table<switching::PortCounters>());
    expect_generated("results.md", "queue counters", counter_table<switching::QueueCounters>());
    expect_generated("results.md", "device counters", counter_table<DeviceCounters>());
}

TEST(Docs, EveryFieldOfTheSummaryIsDescribed) {
    NodeResult both{.name = "NAME", .ports = {{.name = "NAME"}}};
    both.switch_snapshot.emplace().ports.resize(1);
    both.rnic_snapshot.emplace();
    const WorkloadReport workload{.totals = {.name = "NAME"}, .slowdown_by_size = {{}}};
    expect_every_field_in(
        read_page("results.md"),
        nlohmann::json::parse(
            to_json({.nodes = {both}, .workloads = {workload}, .tenants = {{.settings = {"NAME"}}}})));
}

}  // namespace
}  // namespace spindrift::apps
