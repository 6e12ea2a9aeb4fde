// The control socket of a live fabric, which runs in this process. Each line of the input is one client: a
// byte for its manner, and then its words with tabs between them.
// Also checks that each response has a status, that a refused command changes nothing, and that `reload`
// undoes all. It skips changes to the topology, and paths that could leave its temporary folder.
#include <array>

#include "apps/control/control_plane.hpp"
#include "apps/control/protocol.hpp"
#include "apps/fabric/fabric_plant.hpp"
#include "tests/fuzz/target.hpp"

namespace spindrift::fuzz {
namespace {

using namespace apps;
namespace fs = std::filesystem;

// The stream's QPs connect at once, and stay idle.
constexpr std::string_view scenario = R"(
topology = { kind = "leaf-spine", leaves = 2, spines = 2, hosts_per_leaf = 1, rate = "100Mbps" }
dpdk.idle = "sleep"
log.level = "error"
metrics.telemetry = false
rnic.scheduler = "palos"
tenant.gold.weight = 2
workload.w = { kind = "stream", from = 0, to = 1, count = 1, start = "3600s", tenant = "gold" }
multicast.g = { address = "198.19.0.1", members = [{ host = 0, qpn = 300 }, { host = 1, qpn = 301 }] }
)";

/// Bits of a client's first byte.
enum Manner : std::uint8_t { sends_no_ending = 1, sends_in_two = 2, leaves_early = 4 };

class Lab {
public:
    Lab()
        : file_(write_scratch("lab.toml", scenario)),
          document_(config::Document::from_file(file_)),
          plan_(document_, file_, Clock::live),
          fabric_(plan_, out_.drafts(), {}),
          plant_(fabric_, file_, out_),
          control_(plant_, "lab", {.config = file_}, config::effective_config(plan_.scenario()),
                   plan_.scenario().operating) {
        log::set_level(log::Level::error);
        first_config_ = config();
    }

    /// The response, which begins with the exit status. Empty if the client leaves before it.
    std::string ask(std::string_view words, std::uint8_t manner = 0) {
        std::string request{words};
        std::ranges::replace(request, '\t', '\0');
        if ((manner & sends_no_ending) == 0) {
            request += '\0' + std::string{end_of_request};
        }
        const os::Descriptor socket = os::connect_to(node_file("lab", control_doorway.suffix),
                                                     control_doorway.socket_type | SOCK_NONBLOCK);
        require(static_cast<bool>(socket), "the socket listens");
        const auto bytes = std::as_bytes(std::span{request});
        const std::size_t half = (manner & sends_in_two) != 0 ? bytes.size() / 2 : 0;
        os::send_message(socket.get(), bytes.first(half));
        control_.serve();
        os::send_message(socket.get(), bytes.subspan(half));
        shutdown(socket.get(), (manner & leaves_early) != 0 ? SHUT_RDWR : SHUT_WR);

        std::string response;
        std::array<char, 4096> room{};
        for (ssize_t length = -1; length != 0;) {
            control_.serve();
            length = read(socket.get(), room.data(), room.size());
            require(length >= 0, "a whole request is answered without more time passing");
            response.append(room.data(), length);
        }
        return response;
    }

    /// So that each input starts from the same config.
    void restore() {
        if (config() != first_config_) {
            require(ask("\t\treload").starts_with('0'), "the file can always be loaded again");
            require(config() == first_config_, "a reload undoes every change");
            for (const fs::path& file : fs::directory_iterator{out_.path()}) {
                if (file.extension() == ".pcap") {
                    fs::remove(file);
                }
            }
        }
        // Links follow their faults, and captures are written.
        fabric_.run_until(fabric_.now());
    }

    std::string config() { return ask("\t\tconfig"); }

private:
    fs::path file_;
    OutputFolder out_{scratch_path("out"), {}};
    config::Document document_;
    FabricPlan plan_;
    Fabric fabric_;
    FabricPlant plant_;
    ControlPlane control_;
    std::string first_config_;
};

}  // namespace

std::vector<std::string> seeds() {
    std::vector<std::string> all{
        "0\t\tset\tfault.f.kind=loss\tfault.f.from=leaf0\tfault.f.to=spine*\tfault.f.probability=0.01",
        "0\t\tunset\ttenant.gold.weight",
        "0\t\tset\tfault.f={kind=\"delay\",from=\"host0\",to=\"leaf0\",delay=\"1ms\",at=\"1s\"}",
        "0\tjson\tset\tswitch.ecn.kmin=50KB\tswitch.ecn.kmax=200KB\tswitch.pfc.alpha=0.5",
        "0\t\tset\ttenant.new.rate_limit=10Mbps\tworkload.w.weight=3\tworkload.w.latency_sensitive=true",
        "0\t\tset\tseed=2",
        "0leaf0\t\tlink\tspine0\tdown\n0leaf0\tjson\troutes\n0leaf0\t\tlink\tspine0\tup",
        "0leaf1\t\tcapture\tstart\tlook\thost1\n0leaf1\t\tcapture\tstop\tlook",
        "0leaf0\t\ttrace\tstart\t5\t100000\thost0\t17\tudp\n0leaf0\tjson\ttrace\tread\t1",
        "2\t\treload",
        "1\t\tports",
        "4\t\tshow\tconfig"};
    for (const char* view : {"nodes", "ports", "queues", "routes", "neighbours", "groups", "qps", "tenants",
                             "counters", "drops", "lcores"}) {
        all.push_back(std::string{"0\t\t"} + view + "\n0leaf0\tjson\tshow\t" + view);
    }
    return all;
}

void run(Input& input) {
    scratch_path();  // The folder outlives the lab.
    static Lab lab;
    std::string_view rest = input.rest();
    // Another topology is refused, but only after it has been worked out, and that can take minutes here.
    if (!stays_in_folder(rest) || rest.find("topology") != std::string_view::npos) {
        return;
    }
    constexpr int most_clients = 4;
    for (int count = 0; count < most_clients && !rest.empty(); ++count) {
        Input line{rest.substr(0, rest.find('\n'))};
        rest.remove_prefix(std::min(rest.size(), line.rest().size() + 1));
        const std::uint8_t manner = line.byte();
        const std::string before = lab.config();
        const std::string response = lab.ask(line.rest(), manner);
        if ((manner & leaves_early) == 0) {
            require(response.starts_with('0') || response.starts_with('2'),
                    "a response begins with its status");
            require(response.starts_with('0') || lab.config() == before, "a refused command changes nothing");
        }
    }
    lab.restore();
}

}  // namespace spindrift::fuzz
