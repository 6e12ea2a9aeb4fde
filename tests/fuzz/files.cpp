// Every reader of a file. The input's first byte chooses one, and the rest is the file.
// Also checks that only the readers' own errors are thrown, and that an effective config reads back the same.
// It plans only small fabrics, and skips paths that could leave its temporary folder.
#include <cmath>
#include <fstream>

#include "apps/daemon/rnic_daemon.hpp"
#include "apps/daemon/switch_daemon.hpp"
#include "apps/scenario/plan.hpp"
#include "apps/topology/topology_file.hpp"
#include "apps/workload/kinds/flows/flow_file.hpp"
#include "apps/workload/kinds/poisson/cdf_file.hpp"
#include "common/capture/reader.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/frames.hpp"

namespace spindrift::fuzz {
namespace {

using namespace apps;
using config::Document;
using config::TextLines;
using workload::FlowFile;
using workload::read_cdf;
using workload::read_flows;
namespace fs = std::filesystem;

enum class Reader : std::uint8_t {
    switch_config,
    rnic_config,
    scenario,
    topology,
    flows,
    cdf,
    capture,
    goal,
    matrix,
    chakra,
    aicb,
    count
};
/// Another bit of the first byte.
constexpr std::uint8_t other_clock = 0x80;

constexpr std::string_view topology_text =
    "5 3 4\n2 3 4\n0 2 100Gbps 1us 0\n1 3 100Gbps 1us 0\n2 4 400Gbps 0.001ms 0\n3 4 400Gbps 0.001ms 1e-6\n";
constexpr std::string_view flows_text = "2\n0 1 3 1000 2.0\n1 0 3 1e6 2.000001\n";
constexpr std::string_view cdf_text = "# bytes percent\n256 0\n2048 12.5\n1e6 100\n";

/// Beside the files that the seeds name.
fs::path config_file() {
    static const fs::path file = [] {
        write_scratch("topology.txt", topology_text);
        write_scratch("flows.txt", flows_text);
        write_scratch("storage.txt", cdf_text);
        return scratch_path("node.toml");
    }();
    return file;
}

/// `effective` reads a config, and gives all of its values.
void check_config(std::string_view text, const std::function<std::string(Document&)>& effective) {
    if (!stays_in_folder(text)) {
        return;
    }
    Document document = Document::from_text(text, config_file());
    const std::string first = effective(document);
    try {
        Document again = Document::from_text(first, config_file());
        require(effective(again) == first, "an effective config gives the same settings");
    } catch (const config::Error& error) {
        require(false, std::string{"an effective config is accepted: "} + error.what());
    }
}

template <typename SomeDaemon>
void check_daemon(std::string_view text, Clock clock) {
    check_config(text, [&](Document& document) {
        SomeDaemon daemon;
        daemon.configure(document, config_file(), clock);
        daemon.address_plan();
        return daemon.effective_config();
    });
}

/// Planning a large fabric takes long, and passes the same code.
bool is_small(const TopologySettings& topology) {
    const auto* star = std::get_if<StarShape>(&topology.shape);
    const auto* clos = std::get_if<LeafSpineShape>(&topology.shape);
    const auto* tree = std::get_if<FatTreeShape>(&topology.shape);
    const auto* rail = std::get_if<RailShape>(&topology.shape);
    return topology.parallel_links <= 4 &&
           (rail == nullptr || std::max({rail->servers, rail->gpus_per_server, rail->spines}) <= 4) &&
           (star == nullptr || star->hosts <= 16) &&
           (clos == nullptr || std::max({clos->leaves, clos->spines, clos->hosts_per_leaf}) <= 4) &&
           (tree == nullptr || (tree->k <= 4 && tree->hosts_per_leaf.value_or(0) <= 4));
}

void check_scenario(std::string_view text, Clock clock) {
    if (!stays_in_folder(text)) {
        return;
    }
    Scenario scenario;
    Document::from_text(text, config_file()).read(scenario);
    if (is_small(scenario.topology)) {
        check_config(text, [&](Document& document) {
            const FabricPlan plan{document, config_file(), clock};
            plan.address_lines();
            return config::effective_config(plan.scenario());
        });
    }
}

void check_topology(std::string_view text) {
    config::Remarks remarks;
    const Topology topology = read_topology(TextLines::from_text(std::string{text}), remarks);
    for (NodeId host = 0; host < topology.host_count(); ++host) {
        require(topology.nodes[host].links.size() == 1 && topology.is_leaf(topology.leaf_of(host)),
                "each host has one link, to a leaf");
    }
    if (constexpr std::size_t many = 1024; topology.links.size() < many) {
        write_scratch("fuzzed.txt", text);
        check_scenario(R"(topology = { kind = "file", file = "fuzzed.txt" }
                          workload.w = { kind = "allreduce" })",
                       Clock::virtual_time);
    }
}

/// Planning rehearses it, so its graph runs too.
void check_trace(std::string_view format, std::string_view content) {
    for (const char* name : {"trace.0.et", "trace.1.et"}) {
        write_scratch(name, content);
    }
    Document document = Document::from_text(
        R"(topology = { kind = "rail", servers = 2, gpus_per_server = 2, spines = 1 }
           workload.w = { kind = "trace", file = "trace.0.et", format = )" +
            config::quote(format) + " }",
        config_file());
    const FabricPlan plan{document, config_file(), Clock::virtual_time};
    require(plan.workloads().profiles.front().has_timeline, "a trace has a rank");
}

/// Metadata, compute, an Allreduce of 64 bytes that waits for it, a send to rank 0, and a group.
std::string chakra_seed() {
    using namespace std::string_literals;
    const auto field = [](char tag, const std::string& body) {
        return std::string{tag, static_cast<char>(body.size())} + body;
    };
    const auto number = [&](const std::string& name, char value) {
        return field('\x52', field('\x0a', name) + '\x48' + value);
    };
    std::string file;
    for (const std::string& message :
         {field('\x0a', "1.0"), "\x08\x01\x18\x04\x38\x05"s + field('\x12', "gemm"),
          "\x08\x02\x18\x07"s + field('\x2a', "\x01") + number("comm_type", 0) + number("comm_size", 64) +
              number("pg_name", 7),
          "\x08\x03\x18\x05"s + field('\x22', "\x02") + number("comm_dst", 0) + number("comm_tag", 3),
          "\x08\x04\x18\x01"s + field('\x42', field('\x0a', R"(['[{"pg_name": "7", "ranks": [0, 1]}]'])"))}) {
        file += static_cast<char>(message.size()) + message;
    }
    return file;
}

void check_flows(std::string_view text) {
    const auto host_in = [](const TextLines& lines, std::size_t field, bool /*is_source*/) {
        return static_cast<std::uint32_t>(lines.integer(field, "the host", 15));
    };
    config::Remarks remarks;
    const FlowFile file = read_flows(TextLines::from_text(std::string{text}), {}, host_in, remarks);
    require(!file.flows.empty() && std::ranges::is_sorted(file.flows, {}, &FlowFile::Flow::due),
            "there are flows, in the order of their times");
}

void check_cdf(std::string_view text) {
    config::Remarks remarks;
    const auto sizes = read_cdf(TextLines::from_text(std::string{text}), {}, remarks);
    require(std::isfinite(sizes.mean()) && sizes.mean() > 0, "a distribution has a mean");
    Random random{1};
    for (int count = 0; count < 16; ++count) {
        const std::uint64_t size = sizes.draw(random);
        require(size >= 1 && size <= workload::max_flow_length, "a flow is within its limits");
    }
}

void check_capture(std::string_view bytes) {
    capture::Timestamp latest = capture::Timestamp::min();
    for (capture::Reader reader{write_scratch("fuzzed.pcap", bytes)}; reader.front(); reader.advance()) {
        const test::FrameBytes frame{reader.front()->bytes.begin(), reader.front()->bytes.end()};
        require(frame.size() < bytes.size() &&
                    std::exchange(latest, reader.front()->time) <= reader.front()->time,
                "a capture's frames come from the file, in the order of their times");
    }
}

std::string content_of(const fs::path& file) {
    std::ifstream stream{file, std::ios::binary};
    return {std::istreambuf_iterator<char>{stream}, {}};
}

/// Without its comments, and with its files in one folder.
std::string plain_config(const fs::path& file) {
    std::ifstream stream{file};
    std::string text;
    for (std::string line; std::getline(stream, line);) {
        for (const std::string_view folder : {"/tmp/", "../cdf/"}) {
            if (const std::size_t at = line.find(folder); at != std::string::npos) {
                line.erase(at, folder.size());
            }
        }
        line = line.substr(0, line.find('#'));
        text += line.empty() ? "" : line + '\n';
    }
    return text;
}

}  // namespace

std::vector<std::string> seeds() {
    std::vector<std::string> all;
    const auto add = [&](Reader reader, std::string_view content) {
        all.push_back(static_cast<char>(reader) + std::string{content});
    };
    for (const fs::path file : fs::recursive_directory_iterator{SPINDRIFT_CONFIGS}) {
        if (file.extension() == ".toml") {
            for (const Reader reader : {Reader::switch_config, Reader::rnic_config, Reader::scenario}) {
                add(reader, plain_config(file));
            }
        }
    }
    add(Reader::scenario,
        "topology = { kind = \"file\", file = \"topology.txt\" }\n"
        "workload.f = { kind = \"flows\", file = \"flows.txt\" }\n"
        "workload.p = { kind = \"poisson\", cdf = \"storage.txt\", host_load = 0.1, duration = \"1ms\" }\n");
    for (const char* balancer : {"themis", "gemma", "conweave", "conga"}) {
        add(Reader::scenario,
            "topology = { kind = \"fat-tree\", k = 4 }\nrnic.recovery = \"nic-sr\"\n"
            "workload.c = { kind = \"allreduce\", size = \"1MB\" }\nswitch.load_balancer = " +
                config::quote(balancer));
    }
    add(Reader::topology, topology_text);
    add(Reader::topology, "3 1 1 2\n2\n0 2 25000000000.0 1e-06s 0\n1 2 12.5GB/s 1000ps 0\n3 2 1Gbps 0 0\n");
    add(Reader::topology,
        "6 2 1 3 7 H100\n2 3 4 5\n0 2 900Gbps 25ns 0\n1 2 900Gbps 25ns 0\n0 3 1Gbps 1us 0\n"
        "0 4 1Gbps 1us 0\n1 4 1Gbps 1us 0\n3 5 1Gbps 1us 0\n4 5 1Gbps 1us 0\n");
    add(Reader::topology,
        "Nodes 4\nTiers 3\nPodsize 2\nTier 0\nDownlink_speed_Gbps 10\nRadix_Down 2\nRadix_Up 2\n"
        "Downlink_Latency_ns 9\nTier 1\nDownlink_speed_Gbps 10\nRadix_Down 2\nRadix_Up 1\nBundle 2\n"
        "Downlink_Latency_ns 9\nTier 2\nDownlink_speed_Gbps 10\nRadix_Down 2\nDownlink_Latency_ns 9\n");
    add(Reader::scenario,
        "topology = { kind = \"rail\", servers = 2, gpus_per_server = 2, spines = 1 }\n"
        "workload.a = { kind = \"allreduce\", groups = [[0, 1, 2]], algorithm = \"tree\" }\n"
        "workload.t = { kind = \"training\", tp = 2, pp = 2, after = [\"a\"] }\n"
        "workload.i = { kind = \"incast\", count = 3, fan_in = [1, 2] }\n");
    add(Reader::goal,
        "num_ranks 2\nrank 0 {\na: calc 10 cpu 1 /* x */\nb: send 8b to 1 tag 3 nic 1\nb requires a\n}\n"
        "rank 1 {\nc: recv 8b from -1 tag -1\nd: recv 1b from 0\nd irequires c\n}\n");
    add(Reader::matrix,
        "Nodes 3\nConnections 3\nTriggers 2\n0->1 id 1 msg start 0.5 size 9 send_done_trigger 1\n"
        "1->2 id 2 trigger 1 size 9 recv_done_trigger 2 prio 1\n2->0 id 3 trigger 2 size 9\n"
        "trigger id 1 multishot\ntrigger id 2 barrier count 1\n");
    add(Reader::chakra, chakra_seed());
    add(Reader::aicb,
        "HYBRID model_parallel_NPU_group: 2 ep: 2 pp: 2 all_gpus: 4\n2\n"
        "a -1 5 ALLREDUCE 8 5 ALLTOALL_EP 8 5 ALLGATHER 8 1\nb -1 5 NONE 0 5 BROADCAST 1 5 "
        "REDUCESCATTER_DP_EP 8 1\n");
    add(Reader::flows, flows_text);
    add(Reader::flows, "1\n0 1 3 500 2.0 8.0\n1 0 3 700 2.0 8.0\n...\n");
    add(Reader::flows, "1\n0 1 3 100 1000 2.0\n");
    add(Reader::flows, "\xef\xbb\xbfsrc;dst;\"bytes\";start_us\r\n0;1;1KiB;1,5\r\n1;0;10;0\r\n");
    add(Reader::cdf, cdf_text);
    add(Reader::cdf, "3000.0\n1000 0\n5000 1.0\n");
    add(Reader::cdf, "2 1 0\n10 1 1\n");
    add(Reader::cdf, "note;CDF;Size (KB)\n-;%;-\na;0,5;1.000\nb;100;2.000,5\n");
    add(Reader::cdf, "size,share\n1KB,0.5\n1MB,1\n");
    test::write_capture(scratch_path("seed.pcap"), {test::pattern(60), test::pattern(100)});
    add(Reader::capture, content_of(scratch_path("seed.pcap")));
    // pcapng: a section, an Ethernet interface, and a frame of four bytes.
    auto blocks = std::to_array<std::uint32_t>(
        {0x0a0d0d0a, 28, 0x1a2b3c4d, 1, ~0U, ~0U, 28, 1, 20, 1, 0, 20, 6, 36, 0, 0, 1, 4, 4, 0, 36});
    add(Reader::capture, {reinterpret_cast<const char*>(blocks.data()), sizeof blocks});
    return all;
}

void run(Input& input) {
    const std::uint8_t choice = input.byte();
    const bool has_own_clock = (choice & other_clock) == 0;
    const std::string_view content = input.rest();
    try {
        switch (static_cast<Reader>((choice & ~other_clock) % static_cast<int>(Reader::count))) {
            case Reader::switch_config:
                return check_daemon<SwitchDaemon>(content, has_own_clock ? Clock::live : Clock::virtual_time);
            case Reader::rnic_config:
                return check_daemon<RnicDaemon>(content, has_own_clock ? Clock::live : Clock::virtual_time);
            case Reader::scenario:
                return check_scenario(content, has_own_clock ? Clock::virtual_time : Clock::live);
            case Reader::topology:
                return check_topology(content);
            case Reader::flows:
                return check_flows(content);
            case Reader::cdf:
                return check_cdf(content);
            case Reader::goal:
                return check_trace("goal", content);
            case Reader::matrix:
                return check_trace("htsim", content);
            case Reader::chakra:
                return check_trace("chakra", content);
            case Reader::aicb:
                return check_trace("aicb", content);
            default:
                return check_capture(content);
        }
    } catch (const config::Error& error) {
        require(*error.what() != '\0', "a refusal gives its reason");
    } catch (const capture::BadCapture& error) {
        require(*error.what() != '\0', "a refusal gives its reason");
    }
}

}  // namespace spindrift::fuzz
