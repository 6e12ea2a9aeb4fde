// Times one switch engine's multicast copies on DPDK's mbufs, or weighs its group table, and prints JSON.
// multicast.py runs it:
//
//     multicast_bench shared|whole PAYLOAD_BYTES SECONDS
//     multicast_bench table
//
// The time covers taking an mbuf, the engine, and freeing the copies. Only a request's headers are written,
// since a device would bring the payload.
#include <ctime>

#include <fmt/format.h>

#include "common/driver/dpdk/eal.hpp"
#include "common/driver/dpdk/mempool.hpp"
#include "tests/switch/multicast_rack.hpp"

namespace spindrift::test {
namespace {

using namespace switching;

constexpr PortId receivers = 8;
constexpr std::size_t burst_size = 16;
/// Then the switch starts anew: nobody acknowledges, and half the PSNs may be outstanding at most.
constexpr std::uint32_t packets_per_round = 1U << 16;

double cpu_seconds() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

void send_round(Shard& shard, PacketPool& pool, FrameBytes& request) {
    const wire::Frame frame = parsed(request);
    const auto headers = std::span{request}.first(frame.payload_offset());
    std::array<Packet, burst_size> burst;
    std::array<Packet, max_burst> room;
    for (std::uint32_t psn = 0; psn < packets_per_round;) {
        for (Packet& packet : burst) {
            packet = pool.allocate(static_cast<std::uint32_t>(request.size()));
            if (!packet) {
                throw std::runtime_error{"the pool is empty"};
            }
            frame.bth().ack_request_and_psn.set(psn++);
            std::ranges::copy(headers, packet.data());
        }
        shard.receive(Time{psn}, 0, burst);
        shard.take_woken_ports(
            [&](PortId port) { pool.release(std::span{room}.first(shard.transmit(Time{psn}, port, room))); });
    }
}

void time_copies(bool takes_segments, std::size_t payload_length, double seconds) {
    const dpdk::Mempool::Shape shape{.count = 8191, .capacity = 4352};
    dpdk::start_eal({}, {}, Bytes{shape.memory().count + mebibytes(64).count});
    const dpdk::Mempool mempool{shape, -1};
    Settings settings = rack_of(1 + receivers);
    settings.groups = {group_of(1 + receivers)};
    settings.buffer = mebibytes(64);
    for (PortSettings& port : settings.ports) {
        port.takes_segments = takes_segments;
    }
    FrameBytes request = roce_frame(
        to_group(0), wire::Bth::make(wire::Opcode::send_only, wire::group_qpn, {}), pattern(payload_length));
    std::uint64_t offered = 0;
    std::uint64_t sent = 0;
    std::uint64_t shared = 0;
    double spent = 0;
    for (; spent < seconds; offered += std::uint64_t{packets_per_round} * receivers) {
        dpdk::MbufPool pool{mempool};
        const auto shard = make_shard(settings, 0, pool, {.spare_packets = 4096});
        const double start = cpu_seconds();
        send_round(*shard, pool, request);
        spent += cpu_seconds() - start;
        const Counters counters = shard->snapshot().counters;
        sent += counters.tx_packets;
        shared += counters.multicast_shared_copies;
    }
    fmt::print(R"({{"offered": {}, "sent": {}, "shared": {}, "leaked": {}, "cpu_seconds": {}}})", offered,
               sent, shared, mempool.in_use(), spent);
}

}  // namespace
}  // namespace spindrift::test

int main(int count, char** words) try {
    using namespace spindrift::test;
    const std::vector<std::string> arguments(words + 1, words + count);
    if (arguments.size() == 1 && arguments[0] == "table") {
        const TableWeight weight = weigh_table(1000, 64);
        fmt::print(R"({{"groups": {}, "heap_bytes": {}, "counted_bytes": {}}})", weight.groups,
                   weight.heap_bytes, weight.counted_bytes);
    } else if (arguments.size() == 3 && (arguments[0] == "shared" || arguments[0] == "whole")) {
        time_copies(arguments[0] == "shared", std::stoul(arguments[1]), std::stod(arguments[2]));
    } else {
        throw std::invalid_argument{"expected shared|whole PAYLOAD_BYTES SECONDS, or table"};
    }
    return 0;
} catch (const std::exception& error) {
    fmt::print(stderr, "multicast_bench: {}\n", error.what());
    return 1;
}
