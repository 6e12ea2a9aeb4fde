// Flow files and CDFs, in each dialect and as people save them.
#include <fmt/core.h>

#include "apps/workload/kinds/flows/flow_file.hpp"
#include "apps/workload/kinds/poisson/cdf_file.hpp"
#include "tests/apps/workload/workload_rig.hpp"

namespace spindrift::apps::workload_test {
namespace {

using namespace workload;

using config::TextLines;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Format = std::optional<std::string>;
using Pairs = std::initializer_list<std::pair<const char*, const char*>>;

struct ReadFlows {
    /// Each as "SRC>DST:BYTES@NANOSECONDS", from the first.
    std::string list;
    config::Remarks remarks;
};

ReadFlows flows_in(const std::string& text, const Format& format = {}) {
    const auto host_in = [](const TextLines& lines, std::size_t field, bool /*is_source*/) {
        return static_cast<std::uint32_t>(lines.integer(field, "the host", 9));
    };
    ReadFlows read;
    const FlowFile file = read_flows(TextLines::from_text(text), format, host_in, read.remarks);
    for (const FlowFile::Flow& flow : file.flows) {
        read.list += fmt::format("{}>{}:{}@{} ", flow.source, flow.destination, flow.bytes,
                                 (flow.due - file.flows.front().due).nanoseconds());
    }
    return read;
}

/// What the log says of it.
std::string cdf_in(const std::string& text, const Format& format = {}) {
    config::Remarks remarks;
    read_cdf(TextLines::from_text(text), format, remarks);
    return remarks.notes.at(0);
}

auto is_read_as(std::string_view dialect) {
    return HasSubstr(fmt::format("input.txt: read as \"{}\"", dialect));
}

TEST(FlowFiles, EveryDialectGivesTheSameFlows) {
    for (const auto& [dialect, text] : Pairs{
             {"conweave", "2 \n0 1 3 1000 2.000000000\n2 3 3 64000 2.001500000\n"},
             {"conweave", "0 1 3 1000 0 # no count\n2 3 3 64000 1.5e-3\n...\n---\n"},
             {"hpcc",
              "2\r\n2 3 3 100 64000 2.0015\r\n0\t1 3 100 1000 2\r\n\r\nFirst line is flow #\r\n2 flows in "
              "all"},
             {"hpcc", "0 1 3 70000 1000.0 2.0\n2 3 3 70001 6.4e4 2.0015"},
             {"ns3-rdma", "2\n0 1 3 1 2.0 8.0\n2 3 3 64 2.0015 8.0\n"},
             {"ns3-rdma", "2\n0 1 3 1 2 8\n2 3 3 64 2.0015 8\n"},
             {"csv", "src,dst,bytes,start_us\n0,1,1000,7\n2,3,64000,1507\n"},
             {"csv",
              "\xef\xbb\xbfRun 5;;\nStart_US;SRC;Dst;Bytes;note\n0,5;0;1;1KB;a, "
              "b\n;;;\n1.500,5;2;3;64.000\n"},
             {"csv", "src;dst;bytes;start_us\n0;1;1\u00a0000;0\n2;3;64\u202f000;1 500,0\n"},
             {"csv", "src,dst,bytes,Start Us\n-,-,B,us\n0,1,\"1,000\",0.0\n2,3,\"64,000\",\"1,500\"\n"},
             {"csv", "name,src,dst,bytes,start_us\nfirst; small,0,1,1000,0\nflow #2,2,3,64000,1500 # last\n"},
             {"csv", "src\tmy note\tdst\tbytes\tstart_us\n0\t\t1\t1000\t0\n2\ta b\t3\t64000\t1500\n"},
         }) {
        const ReadFlows read = flows_in(text);
        EXPECT_EQ(read.list, "0>1:1000@0 2>3:64000@1500000 ") << text;
        EXPECT_THAT(read.remarks.notes, ElementsAre(is_read_as(dialect))) << text;
        EXPECT_THAT(read.remarks.warnings, ElementsAre()) << text;
    }
}

TEST(FlowFiles, RowsBeyondTheCountAreNotRead) {
    const ReadFlows read =
        flows_in("1\n0 1 3 100 1000 2\n257 1 3 500 2.0 8.0\nand\n0 0 3 100 5 0\nsrc dst\n...");
    EXPECT_EQ(read.list, "0>1:1000@0 ");
    EXPECT_THAT(read.remarks.warnings,
                ElementsAre("input.txt:1: it counts 1 flows, so the 2 more from line 3 on were passed over"));
}

TEST(FlowFiles, OneThatFitsTwoDialectsNeedsAChoice) {
    for (const char* text : {"0 1 3 500 2 8", "0 1 3 500 2.0 2.0", "0 1 3 500 2.0 8.0\n0 1 3 100 1000 2"}) {
        EXPECT_THAT(refusal([&] { flows_in(text); }),
                    AllOf(HasSubstr("fits both \"hpcc\""), HasSubstr("format = \"hpcc\" or \"ns3-rdma\"")));
    }
    EXPECT_EQ(flows_in("0 1 3 500 2 8", "hpcc").list, "0>1:2@0 ");
    EXPECT_EQ(flows_in("0 1 3 500 2 8", "ns3-rdma").list, "0>1:500000@0 ");
    EXPECT_EQ(flows_in("0 1 3 10000000 2 8").list, "0>1:10000000000@0 ");
    EXPECT_THAT(refusal([] { flows_in("0 1 3 500 2 8", "conweave"); }), HasSubstr(":1: expected 5 fields"));
    EXPECT_THAT(refusal([] { flows_in("0 1 3 500 2 8", "csv"); }), HasSubstr(":1: expected the header"));
}

TEST(FlowFiles, WhatIsWrongIsNamedWithItsLine) {
    for (const auto& each :
         Pairs{{"2\n0 1 3 5 0\n", ":1: this line counts 2 flows, but the file has 1"},
               {"2\n", ":1: this line counts 2 flows, but the file has 0"},
               {"10000001\n", ":1: the count of flows must be at most 10000000"},
               {"0 1 3 5 0\n0 1 3 100 5 0\n", ":2: expected 5 fields"},
               {"0 1 3 5 0\nO 1 3 5 0\n", ":2: the host must be"},
               {"0 1 3 5 0\nand then\n0 1 3 5 0\n", ":2: this is not a row"},
               {"0,1,5,0\n", ":1: expected `src dst priority"},
               {"id,src,dst,bytes,start_ms\n0,1,2,5,0\n", ":1: expected the header"},
               {"src,dst,bytes,start_us\n0,1,5\n", ":2: the start time is missing"},
               {"src,dst,bytes,start_us\n0,1,5,000,0\n", ":2: expected 4 fields"},
               {"src,dst,bytes,start_us\n-,-,KB,us\n0,1,5,0\n", ":1: the line below this header has \"kb\""},
               {"src,dst,bytes,start_us\n0,1,5,\"1,500\"\n", ":2: the start time must be"},
               {"src;dst;bytes;start_us\n0;1;64.000;0\n", ":2: the size must be a whole number"},
               {"src,dst,bytes,start_us\n#N/A,1,5,0\n", ":2: the host must be"},
               {"1 1 3 5 0\n", ":1: the source and the destination are the same"},
               {"0 1 3 18446744073709551615 0\n", ":1: the size must be at most"},
               {"0 1 3 5 -1\n", ":1: the start time must be"},
               {"0 1 3 5 2.0 8.0\n0 1 3 5 9.0 8.0\n", ":2: the stop time must be after"},
               {"0\n0 1 3 5 0\n", ":1: there is no flow"},
               {"src,dst,bytes,start_us\n", ": there is no flow"},
               {"", ": there is no flow"}}) {
        EXPECT_THAT(refusal([&] { flows_in(each.first); }),
                    HasSubstr(std::string{"input.txt"} + each.second));
    }
}

TEST(CdfFiles, EveryDialectGivesTheSameSizes) {
    for (const auto& [dialect, text] : Pairs{
             {"hpcc", "2920 0\n5840 50\n14600 100\n...\n"},
             {"hpcc", "Flow size CDF\n2920;0%\n5840;50,0%\n14.6KB;100%\n"},
             {"hpcc", "CDF of sizes\n0 2920\n0.5 5840\n1 14600\n"},
             {"hpcc", "x,y,why\n2920,0,a\n5840,0.5,b\n14600,1,c\n"},
             {"homa", "7300.0\n2920 0\n5840 0.5\n14600 1.0\n"},
             {"pfabric", "2 1 0\n4 1 0.5\n10 1 1\n"},
             {"pfabric", "packets 1 share\n2 1 0\n4 1 0.5\n10 1 1\n"},
             {"csv", "bytes,cdf\r\n2920,0\r\n5.84e3,0.5\r\n14600,1\r\nThe end\r\n"},
             {"csv", "Figure 4\ncdf,bytes\n0,2920\n0.5,5840\n1,14600\n"},
             {"csv", "bytes,count,cdf\n2920,1,0\n5840,1,0.5\n14600,1,1\n"},
             {"csv",
              "id,probability,cumulativeProbability,FlowSize,a,b\n1,0,0,2920,x,y\n2,.5,.5,5840\n3,.5,1,"
              "14600\n"},
             {"csv", "size (KB) cdf\n2.92 0\n5.84 0.5\n14.6 1\n"},
             {"csv", "Flow size\tShare of flows\nKB\t%\n2,92\t0\n5,84\t50\n14,6\t100\n"},
         }) {
        EXPECT_THAT(cdf_in(text),
                    AllOf(is_read_as(dialect), HasSubstr("from 2920 to 14600 bytes, with a mean of 7300")))
            << text;
    }
}

TEST(CdfFiles, AreDrawnFromLinearly) {
    config::Remarks remarks;
    const auto sizes = read_cdf(TextLines::from_text("0 0\n1e9 50\n9e9 100"), {}, remarks);
    EXPECT_DOUBLE_EQ(sizes.mean(), 2.75e9);
    Random random{1};
    double sum = 0;
    for (int i = 0; i < 100'000; ++i) {
        sum += static_cast<double>(sizes.draw(random));
    }
    EXPECT_NEAR(sum / 100'000, 2.75e9, 3e7);
}

TEST(CdfFiles, OneThatFitsTwoDialectsNeedsAChoice) {
    struct Case {
        const char* text;
        std::array<std::pair<const char*, int>, 2> largest_sizes;
    };
    for (const Case& each :
         {Case{"1622.9\n6 0.15\n20000 1", {{{"homa", 20000}, {"homa-packets", 20000 * 1442}}}},
          Case{"100 1 0\n1200000 1 1", {{{"pfabric", 1200000 * 1460}, {"phost-bytes", 1200000}}}},
          Case{"size,n,cdf\n1,1,0\n9,1,1", {{{"pfabric", 9 * 1460}, {"csv", 9}}}},
          Case{"packets,cdf\n1,0\n9,1", {{{"pfabric", 9 * 1460}, {"homa-packets", 9 * 1442}}}}}) {
        EXPECT_THAT(refusal([&] { cdf_in(each.text); }),
                    HasSubstr(fmt::format("cdf_format = \"{}\" or \"{}\"", each.largest_sizes[0].first,
                                          each.largest_sizes[1].first)));
        for (const auto& [format, largest] : each.largest_sizes) {
            EXPECT_THAT(cdf_in(each.text, format), HasSubstr(fmt::format("to {} bytes", largest)));
        }
    }
}

TEST(CdfFiles, WhatIsWrongIsNamedWithItsLine) {
    for (const auto& each : Pairs{{"0 0\n100 97\n", ":2: the last share must be 100"},
                                  {"0 0%\n10 1%\n", ":2: the last share must be 100"},
                                  {"0 0\n10 60\n20 50\n30 100\n", ":3: the share is less than on line 2"},
                                  {"10 0\n5 100\n", ":2: the size is less"},
                                  {"1 100 0\n2 200 1\n", ":1: three columns are `packets 1 share`"},
                                  {"1 2 3 0\n", ":1: expected `bytes share` or"},
                                  {"100,\n200,0.5\n300,1\n", ":1: expected 2 fields"},
                                  {"0 0\n5 1 1\n", ":2: expected 2 fields"},
                                  {"cdf,bytes\n#DIV/0!,100\n1,200\n", ":2: the cumulative share must be"},
                                  {"size,cdf a,cdf b\n1,1,1\n", ":1: columns 2 and 3 could both be"},
                                  {"bytes,cdf\n", ": there is no `bytes share` row"}}) {
        EXPECT_THAT(refusal([&] { cdf_in(each.first); }), HasSubstr(std::string{"input.txt"} + each.second));
    }
}

}  // namespace
}  // namespace spindrift::apps::workload_test
