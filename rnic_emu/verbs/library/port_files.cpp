#include "rnic_emu/verbs/library/port_files.hpp"

#include <filesystem>
#include <fstream>

#include <unistd.h>

#include "rnic_emu/verbs/call.hpp"

namespace spindrift::rnic::verbs {
namespace {

namespace fs = std::filesystem;

struct CounterFile {
    const char* name;
    std::uint64_t Counters::* counter;
    std::uint64_t unit = 1;
};

/// Those in hw_counters have the names that a ConnectX gives them.
constexpr auto counter_files = std::to_array<CounterFile>({
    {"counters/port_xmit_data", &Counters::tx_bytes, 4},
    {"counters/port_rcv_data", &Counters::rx_bytes, 4},
    {"counters/port_xmit_packets", &Counters::tx_packets},
    {"counters/port_rcv_packets", &Counters::rx_packets},
    {"counters/port_rcv_errors", &Counters::icrc_errors},
    {"hw_counters/duplicate_request", &Counters::duplicate_packets},
    {"hw_counters/local_ack_timeout_err", &Counters::timeouts},
    {"hw_counters/np_cnp_sent", &Counters::cnps_sent},
    {"hw_counters/np_ecn_marked_roce_packets", &Counters::ecn_marked_packets},
    {"hw_counters/out_of_buffer", &Counters::rnr_naks_sent},
    {"hw_counters/out_of_sequence", &Counters::out_of_sequence_packets},
    {"hw_counters/packet_seq_err", &Counters::naks_received},
    {"hw_counters/rnr_nak_retry_err", &Counters::rnr_naks_received},
    {"hw_counters/rp_cnp_handled", &Counters::cnps_received},
    {"hw_counters/rx_icrc_encapsulated", &Counters::icrc_errors},
});

/// Another program may be reading it.
void replace(const fs::path& sysfs, const fs::path& file, const std::string& line) {
    const fs::path draft = sysfs.string() + ".draft" + std::to_string(gettid());
    std::error_code ignored;
    fs::create_directory(file.parent_path(), ignored);
    std::ofstream{draft} << line << '\n';
    fs::rename(draft, file, ignored);
}

}  // namespace

void refresh_port_files(const char* sysfs) {
    const char* first_socket = std::getenv(variable::socket);
    Description port{.device_count = first_socket != nullptr ? 1U : 0U};
    for (std::size_t device = 0; device < port.device_count; ++device) {
        Counters total;
        for (std::size_t lane = 0; lane == 0 || lane < port.lane_count; ++lane) {
            const os::Descriptor socket = os::connect_to(socket_of(first_socket, device, lane), socket_type);
            const auto [error, description] = call(socket.get(), Describe{});
            if (error != 0) {
                return;
            }
            port = description;
            merge_counters(total, call(socket.get(), ReadCounters{}).reply);
        }
        const fs::path folder = fs::path{sysfs} / (device_stem + std::to_string(device)) / "ports" / "1";
        replace(sysfs, folder / "state", port.is_up != 0 ? "4: ACTIVE" : "1: DOWN");
        replace(sysfs, folder / "phys_state", port.is_up != 0 ? "5: LinkUp" : "3: Disabled");
        for (const CounterFile& file : counter_files) {
            replace(sysfs, folder / file.name, std::to_string(total.*file.counter / file.unit));
        }
    }
}

}  // namespace spindrift::rnic::verbs
