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
    return topology.parallel_links <= 4 && (star == nullptr || star->hosts <= 16) &&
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
    write_scratch("fuzzed.txt", text);
    check_scenario(R"(topology = { kind = "file", file = "fuzzed.txt" })", Clock::virtual_time);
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
