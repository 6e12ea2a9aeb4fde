#include <set>

#include <nlohmann/json.hpp>

#include "apps/results/workload_json.hpp"
#include "common/wire/icrc.hpp"
#include "tests/apps/workload/workload_rig.hpp"

namespace spindrift::apps::workload_test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using workload::Outcome;

constexpr const char* allreduce = "kind = 'allreduce'\nsize = 40001\n";

std::ptrdiff_t count(const WorkloadReport& report, Outcome outcome) {
    return std::ranges::count(report.rows, outcome,
                              [](const MessageRow& row) { return row.message.outcome; });
}

TEST(Workloads, AreCheckedAgainstTheHosts) {
    const auto refused = [](const std::string& keys) { return refusal([&] { Rig{keys, {.attached = 3}}; }); };
    EXPECT_THAT(refused("kind = 'stream'\nfrom = 0\nto = 4\ncount = 1"),
                HasSubstr(":4: workload.w.to: there is no host 4"));
    EXPECT_THAT(refused("kind = 'incast'\nfrom = [3]\nto = 0"), HasSubstr("can only be a destination"));
    EXPECT_THAT(refused("kind = 'incast'\nfrom = [0, 1]\nto = 1"), HasSubstr("cannot send to itself"));
    EXPECT_THAT(refused("kind = 'alltoall'\ngroups = 3"), HasSubstr("at most 2 groups"));
    EXPECT_THAT(refused("kind = 'alltoall'\ngroups = 2"), HasSubstr("two members that are not attached"));
    EXPECT_THAT(refused("kind = 'allgather'\nsize = 2"), HasSubstr("each of 3 members"));
    EXPECT_THAT(refused("kind = 'permutation'\nclass = 'gold'"), HasSubstr("there is no [class.NAME]"));
    const ScratchFile cdf{"0 0\n100 100"};
    EXPECT_THAT(refused("kind = 'poisson'\nhost_load = 1\nduration = '1s'\n" + cdf.as("cdf")),
                HasSubstr("the most is 10000000"));
}

TEST(Flows, ArePostedAtTheirTimesOverACarrier) {
    const ScratchFile file{"3\n0 1 3 5000 2.0\n0 2 3 1 2.000010\n3 0 4 0 2.5\n"};
    Rig rig{"kind = 'flows'\nstart = '5us'\n" + file.as("file")};
    EXPECT_THAT(rig.warnings, ElementsAre(HasSubstr("priority column has no effect")));
    EXPECT_TRUE(rig.hosts[1]->have_workloads_ended());
    EXPECT_EQ(rig.hosts[1]->next_deadline(), Time::never());

    EXPECT_TRUE(rig.run(Time{} + milliseconds(499)).totals.is_partial);
    EXPECT_EQ(rig.hosts[0]->snapshot().served.flows, 0);
    const WorkloadReport report = rig.run();
    EXPECT_THAT(flows_csv({&report, 1}),
                testing::MatchesRegex("workload,src,dst,bytes,start_us,fct_us,ideal_us,status\n"
                                      "w,0,1,5000,5.00000,2.3[0-9]*,2.00000,ok\n"
                                      "w,0,2,1,15.00000,2.00000,2.00000,ok\n"
                                      "w,3,0,0,500005.00000,2.00000,2.00000,ok\n"));
    const auto json = workload_json(report);
    EXPECT_EQ(json["corrupt_bytes"], 0);
    EXPECT_EQ(json["completion_us"], 500002.0);
    EXPECT_EQ(json["slowdown"]["p50"], 1.0);
    EXPECT_EQ(json["slowdown_by_size"][0].dump(),
              R"({"up_to_bytes":1024,"messages":2,"mean":1.0,"p99":1.0})");
    EXPECT_EQ(json["slowdown_by_size"][1]["up_to_bytes"], 16384);
}

TEST(Flows, ConnectAheadOverTheWireAndKeepTheirSpacingIfThatTakesLong) {
    const ScratchFile file{"src,dst,bytes,start_us\n0,1,100,0\n0,2,100,7\n0,1,100,90000\n"};
    for (const Duration outage : {Duration{}, milliseconds(50)}) {
        Rig rig{"kind = 'flows'\n" + file.as("file"), {.has_carrier = false}};
        rig.filter = [&](auto...) { return rig.now >= Time{} + outage; };
        const WorkloadReport report = rig.run();
        ASSERT_EQ(count(report, Outcome::ok), 3);
        const Time first = report.rows[0].message.posted;
        EXPECT_EQ((first - Time{}) / milliseconds(1), outage == Duration{} ? 20 : 100);
        EXPECT_EQ(report.rows[1].message.posted - first, microseconds(7));
        EXPECT_EQ(report.rows[2].message.posted - first, milliseconds(90));
        EXPECT_EQ(report.totals.late, 0);
    }
}

TEST(Flows, DoNotWaitForALaterFlowThatIsStillConnecting) {
    // The second begins to connect half a microsecond before the first is due.
    const ScratchFile file{"src,dst,bytes,start_us\n0,1,100,0\n0,1,100,19999.5\n"};
    const WorkloadReport report = Rig{"kind = 'flows'\n" + file.as("file"), {.has_carrier = false}}.run();
    ASSERT_EQ(count(report, Outcome::ok), 2);
    EXPECT_EQ(report.rows[0].message.posted, Time{} + milliseconds(20));
    EXPECT_EQ(report.rows[1].message.posted, Time{} + nanoseconds(39'999'500));
}

TEST(Flows, ADeadHostFailsItsOwnFlowsOnlyAndWithinTwoTimeouts) {
    std::string text = "0 2 3 100 0\n0 2 3 100 0.1\n";
    for (int i = 0; i < 500; ++i) {
        text += "0 1 3 100 0.05\n";
    }
    const ScratchFile file{text};
    for (const bool has_carrier : {true, false}) {
        Rig rig{"kind = 'flows'\n" + file.as("file"), {.has_carrier = has_carrier}};
        rig.filter = [](std::uint32_t, std::uint32_t to, const wire::Frame&) { return to != 1; };
        const WorkloadReport report = rig.run();
        EXPECT_EQ(count(report, Outcome::ok), 2);
        EXPECT_EQ(count(report, Outcome::failed), 500);
        EXPECT_EQ(report.totals.failed, 500);
        EXPECT_THAT(report.totals.errors, Contains(HasSubstr(has_carrier ? "RETRY_EXC_ERR" : "no answer")));
        EXPECT_LT(rig.now, Time{} + seconds(2));
    }
}

TEST(Poisson, OffersItsLoadAndDependsOnTheScenariosSeedAlone) {
    const ScratchFile cdf{"0 0\n8000 100"};
    const auto run = [&](const RigOptions& options) {
        return Rig{"kind = 'poisson'\nhost_load = 0.2\nwarmup = '100us'\nduration = '1ms'\n" + cdf.as("cdf"),
                   options}
            .run();
    };
    const auto arrivals = [](const WorkloadReport& report) {
        std::vector<std::array<std::uint64_t, 4>> list(report.rows.size());
        std::ranges::transform(report.rows, list.begin(), [](const MessageRow& row) {
            return std::array<std::uint64_t, 4>{row.message.posted.ticks, row.source_host,
                                                row.destination_host, row.message.bytes};
        });
        return list;
    };
    const WorkloadReport report = run({});
    EXPECT_TRUE(report.totals.ok());
    EXPECT_EQ(report.totals.completed, report.totals.messages);
    EXPECT_NEAR(static_cast<double>(report.totals.messages), 2500, 150);
    EXPECT_NEAR(*report.totals.goodput_gbps(), 80, 5);
    EXPECT_GE(*report.totals.first_post, Time{} + microseconds(100));
    EXPECT_TRUE(std::ranges::none_of(
        report.rows, [](const auto& row) { return row.source_host == row.destination_host; }));
    EXPECT_EQ(arrivals(run({.elides_payloads = true, .device_seed = 2})), arrivals(report));
    EXPECT_NE(arrivals(run({.elides_payloads = true, .seed = 2})), arrivals(report));
}

TEST(Patterns, HaveTheirPairsAndSizes) {
    const auto pairs = [](const std::string& keys, std::uint64_t bytes) {
        Rig rig{keys, {.hosts = 6}};
        const WorkloadReport report = rig.run();
        EXPECT_EQ(report.totals.bytes, bytes) << keys;
        EXPECT_EQ(report.totals.corrupt_bytes, 0);
        workload::Progress progress;
        for (std::size_t host = 0; host < rig.hosts.size(); ++host) {
            if (!rig.plan.hosts[host].workloads.empty()) {
                progress.add(rig.hosts[host]->progress(0));
            }
        }
        EXPECT_EQ(progress.acknowledged_bytes, bytes);
        EXPECT_NEAR(progress.planned_bytes, static_cast<double>(bytes), 1);
        EXPECT_EQ(progress.done, report.rows.size());
        EXPECT_EQ(progress.planned, report.rows.size());
        std::set<std::uint32_t> digits;
        for (const MessageRow& row : report.rows) {
            digits.insert(row.source_host * 10 + row.destination_host);
        }
        return digits;
    };
    EXPECT_THAT(pairs("kind = 'incast'\nto = 2\nsize = 100", 500), ElementsAre(2, 12, 32, 42, 52));
    EXPECT_THAT(pairs("kind = 'alltoall'\ngroups = 2\nsize = 100", 400),
                ElementsAre(2, 4, 13, 15, 20, 24, 31, 35, 40, 42, 51, 53));
    EXPECT_THAT(pairs("kind = 'allgather'\ngroups = 2\nsize = 100", 400), ElementsAre(2, 13, 24, 35, 40, 51));
    EXPECT_EQ(pairs("kind = 'reduce-scatter'\nsize = 100", 500).size(), 6);
    EXPECT_EQ(pairs("kind = 'allreduce'\nsize = 100", 1000).size(), 6);
    std::set<std::uint32_t> destinations;
    for (const std::uint32_t pair : pairs("kind = 'permutation'\nsize = 100", 600)) {
        EXPECT_NE(pair / 10, pair % 10);
        destinations.insert(pair % 10);
    }
    EXPECT_EQ(destinations.size(), 6);
}

TEST(Rings, EachStepWaitsForTheOneBefore) {
    // Six steps of one packet, each a microsecond on its way, and then the last ACK. Five of them leave
    // behind the ACK of the step before.
    EXPECT_EQ(Rig{"kind = 'allreduce'\nsize = 400"}.run().totals.completion_time(),
              microseconds(7) + gbps(100).time_for(86) * 5);
    for (const bool has_carrier : {true, false}) {
        Rig rig{allreduce, {.has_carrier = has_carrier}};
        Random random{3};
        rig.filter = [&](auto...) { return !random.chance(0.05); };
        const WorkloadReport report = rig.run();
        EXPECT_THAT(report.totals.errors, ElementsAre());
        EXPECT_EQ(report.totals.bytes, 6 * 40001);
        EXPECT_EQ(report.totals.corrupt_bytes, 0);
    }
}

TEST(Rings, FindAChangedByte) {
    Rig rig{allreduce};
    int packets = 0;
    rig.filter = [&](std::uint32_t, std::uint32_t, const wire::Frame& frame) {
        if (frame.payload_length() == 1024 && ++packets == 99) {
            frame.payload()[5] ^= std::byte{1};
            wire::write_icrc(frame);
        }
        return true;
    };
    const WorkloadReport report = rig.run();
    EXPECT_EQ(report.totals.corrupt_bytes, 1);
    EXPECT_EQ(count(report, Outcome::corrupt), 6);
}

TEST(Rings, EndOnEveryMemberWhenOneIsCutOff) {
    for (const bool has_carrier : {true, false}) {
        for (const Duration cut : {Duration{}, microseconds(3) + milliseconds(has_carrier ? 0 : 20)}) {
            Rig rig{allreduce, {.hosts = 12, .has_carrier = has_carrier}};
            rig.filter = [&](std::uint32_t from, std::uint32_t to, const wire::Frame&) {
                return rig.now < Time{} + cut || (from != 10 && to != 10);
            };
            const WorkloadReport report = rig.run();
            EXPECT_FALSE(report.totals.is_partial);
            EXPECT_EQ(report.totals.completed + report.totals.failed, 12 * 22);
            // What was never sent has failed too, although it has no row.
            EXPECT_GT(report.totals.failed, count(report, Outcome::failed));
            EXPECT_EQ(count(report, Outcome::unfinished), 0);
            EXPECT_THAT(report.totals.errors, Contains(testing::ContainsRegex("RETRY_EXC_ERR|no answer")));
        }
    }
}

TEST(Workloads, CanBeStoppedOrGivenUp) {
    const ScratchFile cdf{"100000 0\n200000 100"};
    for (const std::string& keys : {std::string{allreduce}, std::string{"kind = 'alltoall'\nsize = '1MB'"},
                                    std::string{"kind = 'stream'\nfrom = 0\nto = 1\ncount = 200"},
                                    "kind = 'poisson'\nhost_load = 1\nduration = '1s'\n" + cdf.as("cdf")}) {
        for (const bool gives_up : {false, true}) {
            Rig rig{keys};
            rig.run(Time{} + microseconds(6));
            for (const auto& host : rig.hosts) {
                gives_up ? host->give_up(rig.now) : host->stop_workloads(rig.now);
            }
            const WorkloadReport report = rig.run(rig.now);
            EXPECT_TRUE(std::ranges::all_of(rig.hosts, &workload::Host::have_workloads_ended)) << keys;
            EXPECT_EQ(report.totals.is_partial, !gives_up) << keys;
            EXPECT_EQ(report.totals.ok(), !gives_up) << keys;
            EXPECT_GT(count(report, gives_up ? Outcome::stuck : Outcome::unfinished), 0) << keys;
            // A graph has no rows for the messages that it never came to.
            EXPECT_EQ(
                count(report, Outcome::stuck) + (gives_up ? report.totals.messages - report.rows.size() : 0),
                report.totals.failed)
                << keys;
        }
    }
}

TEST(Streams, HaveBoundedRowsButFiguresOverEveryMessage) {
    const WorkloadReport report =
        Rig{"kind = 'stream'\nfrom = 1\nto = 0\nsize = 1\ncount = 100100", {.hosts = 2}}.run();
    EXPECT_EQ(report.rows.size(), workload::max_stream_records);
    EXPECT_EQ(report.slowdown_by_size.at(0).messages, 100'100);
    EXPECT_DOUBLE_EQ(report.slowdown->mean, report.fct_us->mean / Rig::ideal.microseconds());
}

TEST(FlowsCsv, KeepsNamesAsText) {
    WorkloadReport report{.totals = {.name = "=1+\"a\",b"},
                          .rows = {{{.to = Rig::address_of(1), .bytes = 9, .outcome = Outcome::failed}}},
                          .own_addresses = {Rig::address_of(0)}};
    EXPECT_THAT(flows_csv({&report, 1}),
                testing::EndsWith("\n\"'=1+\"\"a\"\",b\",198.18.0.10,198.18.1.10,9,,,,failed\n"));
    EXPECT_TRUE(workload_json(report)["slowdown"].is_null());
}

}  // namespace
}  // namespace spindrift::apps::workload_test
