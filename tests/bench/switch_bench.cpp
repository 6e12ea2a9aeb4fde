// The switch engine's cost for each 122-byte RoCEv2 frame, without a device. For profiling:
//
//     ninja -C build tests/switch/switch_bench && build/tests/switch/switch_bench
//
// Each figure includes rewriting the frame's first 64 bytes, as a port would. `refill` is that alone.
#include <benchmark/benchmark.h>

#include "common/core/heap_pool.hpp"
#include "switch/api/shard.hpp"
#include "tests/support/frames.hpp"

namespace spindrift::test {
namespace {

using namespace switching;

constexpr std::uint32_t qp_count = 1024;
constexpr std::uint32_t far_network = 0xc613'0000;  // 198.19.0.0/16

using Head = std::array<std::byte, 64>;

wire::IpAddress far_address(std::uint32_t host) {
    return wire::IpAddress::from_v4(wire::Be32{far_network + host});
}

Headers flow(std::uint32_t qp) {
    return {.source_mac = mac(1),
            .destination_mac = Settings{}.mac,
            .source = ip("198.18.0.10"),
            .destination = far_address(static_cast<std::uint16_t>(qp * 40503)),
            .source_port = static_cast<std::uint16_t>(0xc000 + qp)};
}

/// Port 0 takes the traffic. `routes` equal parts of the far network each go over all the other ports.
Settings router(std::size_t paths, std::uint32_t routes) {
    Settings settings{.ports = {{.role = PortRole::fabric}}};
    std::vector<PortId> ports;
    while (ports.size() < paths) {
        ports.push_back(static_cast<PortId>(settings.ports.size()));
        settings.ports.push_back({.role = PortRole::fabric, .peer_mac = mac(ports.back())});
    }
    const auto length = static_cast<std::uint8_t>(16 + std::countr_zero(routes));
    for (std::uint32_t route = 0; route < routes; ++route) {
        settings.routes.push_back({{far_address(route * (65536 / routes)), length}, ports});
    }
    return settings;
}

/// Two host ports, with every flow's destination a static neighbour on the second.
Settings tor(const wire::MacAddress& host_mac) {
    Settings settings{.gateways = {prefix("198.18.0.1/15")}, .ports = std::vector<PortSettings>(2)};
    for (std::uint32_t qp = 0; qp < qp_count; ++qp) {
        settings.neighbours.push_back({flow(qp).destination, host_mac, 1});
    }
    return settings;
}

/// Without settings, only refills.
void run(benchmark::State& state, const std::optional<Settings>& settings, std::size_t burst_size,
         const wire::MacAddress& to = Settings{}.mac) {
    HeapPool pool;
    const auto shard = settings ? make_shard(*settings, 0, pool) : nullptr;
    std::vector<Head> heads;
    std::vector<Packet> packets;
    for (std::uint32_t qp = 0; qp < qp_count; ++qp) {
        Headers headers = flow(qp);
        headers.destination_mac = to;
        heads.push_back(wire::load<Head>(roce_frame(headers).data()));
    }
    while (packets.size() < burst_size) {
        packets.push_back(to_packet(pool, roce_frame(flow(0))));
    }
    std::size_t next = 0;
    while (state.KeepRunningBatch(static_cast<benchmark::IterationCount>(burst_size))) {
        for (const Packet packet : packets) {
            wire::store(packet.data(), heads[next++ % qp_count]);
        }
        benchmark::ClobberMemory();
        if (shard) {
            shard->receive(Time{next}, 0, packets);
            std::span<Packet> room{packets};
            shard->take_woken_ports(
                [&](PortId port) { room = room.subspan(shard->transmit(Time{next}, port, room)); });
            if (!room.empty()) {
                state.SkipWithError("the switch did not forward every frame");
                return;
            }
        }
    }
    pool.release(packets);
}

BENCHMARK_CAPTURE(run, refill, std::nullopt, 32);
BENCHMARK_CAPTURE(run, one_path, router(1, 1), 32);
BENCHMARK_CAPTURE(run, ecmp_over_4, router(4, 1), 32);
BENCHMARK_CAPTURE(run, ecmp_with_4096_routes, router(4, 4096), 32);
BENCHMARK_CAPTURE(run, ecmp_in_bursts_of_one, router(16, 16), 1);
BENCHMARK_CAPTURE(run, to_hosts, tor(mac(2)), 32);
BENCHMARK_CAPTURE(run, bridged, tor(mac(2)), 32, mac(2));

}  // namespace
}  // namespace spindrift::test

BENCHMARK_MAIN();
