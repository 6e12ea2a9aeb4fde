// Moves 1 MiB messages from one buffer to another on one thread, and prints each end's CPU time as JSON.
// rnic_alone.py runs it:
//
//     rnic_bench engines SECONDS [MESSAGE_BYTES QPS DEPTH]
//     rnic_bench scheme SECONDS CONGESTION_CONTROL ENTROPY
//     rnic_bench loop|library-loop SECONDS
//
// `engines` are two RNICs that hand each other their bursts. A loop does only what they cannot do without:
// the sender copies and sums each payload, and the receiver sums it and then copies it.
#include <ctime>

#include <fmt/format.h>
#include <rte_cycles.h>

#include "apps/host/host.hpp"
#include "apps/workload/kinds/stream/kind.hpp"
#include "common/core/heap_pool.hpp"
#include "common/core/huge_allocator.hpp"
#include "common/wire/crc32.hpp"

namespace spindrift::test {
namespace {

using namespace apps::workload;

constexpr std::size_t burst_size = max_burst;
constexpr std::uint32_t mtu = 4096;
constexpr std::size_t large_message = 1 << 20;
constexpr std::size_t sender = 0;
constexpr std::size_t receiver = 1;

double cpu_seconds() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

/// Gives `play(end)` the ends in turn. Reading the thread's time costs as much as a packet, so cycles share
/// it out.
void time_ends(double seconds, auto play, auto bytes, auto errors) {
    const std::uint64_t bytes_before = bytes();
    std::array<std::uint64_t, 2> cycles{};
    const double start = cpu_seconds();
    while (cpu_seconds() < start + seconds) {
        std::uint64_t before = rte_rdtsc_precise();
        for (std::size_t turn = 0; turn < 256; ++turn) {
            play(turn % 2);
            const std::uint64_t after = rte_rdtsc_precise();
            cycles[turn % 2] += after - std::exchange(before, after);
        }
    }
    const double each = (cpu_seconds() - start) / static_cast<double>(cycles[sender] + cycles[receiver]);
    fmt::print(R"({{"bytes": {}, "errors": {}, "sender_seconds": {}, "receiver_seconds": {}}}{})",
               bytes() - bytes_before, errors(), static_cast<double>(cycles[sender]) * each,
               static_cast<double>(cycles[receiver]) * each, '\n');
}

wire::IpAddress address_of(std::size_t end) {
    return wire::IpAddress::from_v4(wire::Be32{static_cast<std::uint32_t>(0xc612'000a + end)});
}

void time_engines(double seconds, StreamSettings stream, const rnic::Settings& rnic) {
    HeapPool pool;
    std::array<std::unique_ptr<Host>, 2> hosts;
    stream.to = address_of(receiver);
    for (const std::size_t end : {sender, receiver}) {
        HostSettings settings{.rnic = rnic,
                              .port = {.mac = {{2, 0, 0, 0, 0, static_cast<std::uint8_t>(1 + end)}},
                                       .addresses = {{address_of(end), 24}}}};
        if (end == sender) {
            settings.workloads.push_back({.name = "bulk", .part = stream});
        }
        hosts[end] = make_host(settings, pool, {.seed = 1 + end});
    }
    Time now;
    std::array<Packet, burst_size> room;
    std::span<Packet> on_the_wire;
    const auto play = [&](std::size_t end) {
        Host& host = *hosts[end];
        now = now + microseconds(1);
        if (!on_the_wire.empty()) {
            host.receive(now, 0, on_the_wire);
        }
        if (host.next_deadline() <= now) {
            host.advance(now);
        }
        on_the_wire = std::span{room}.first(host.transmit(now, 0, room));
    };
    const auto counters = [&](std::size_t end) { return hosts[end]->snapshot(Detail::totals).counters; };
    while (counters(receiver).received_bytes < 8 * large_message) {
        for (std::size_t turn = 0; turn < 256; ++turn) {
            play(turn % 2);
        }
        if (hosts[sender]->have_workloads_ended()) {
            throw std::runtime_error{"the stream has ended"};
        }
    }
    time_ends(
        seconds, play, [&] { return counters(receiver).received_bytes; },
        [&] { return counters(receiver).icrc_errors + counters(sender).retransmitted_packets; });
    pool.release(on_the_wire);
}

void time_loop(double seconds, const wire::Crc32& crc) {
    constexpr std::size_t header_bytes = 54;
    // Each in a huge page, as the RNIC's buffers are.
    std::array<HugeVector<std::byte>, 2> buffers;
    buffers.fill(HugeVector<std::byte>(2 * large_message, std::byte{1}));
    HeapPool pool;
    std::array<Packet, burst_size> frames;
    std::ranges::generate(frames, [&] { return pool.allocate(header_bytes + mtu); });
    std::array<wire::CrcState, burst_size> sums{};
    std::array<std::uint64_t, 2> bytes{};
    std::uint64_t errors = 0;
    const auto play = [&](std::size_t end) {
        std::byte* memory = &buffers[end][bytes[end] % large_message];
        for (std::size_t index = 0; index < burst_size; ++index) {
            std::byte* payload = frames[index].data() + header_bytes;
            if (end == sender) {
                sums[index] = crc.copy(wire::crc_start, payload, memory + index * mtu, mtu);
            } else if (crc.update(wire::crc_start, payload, mtu) == sums[index]) {
                std::memcpy(memory + index * mtu, payload, mtu);
            } else {
                ++errors;
            }
        }
        bytes[end] += burst_size * mtu;
    };
    time_ends(seconds, play, [&] { return bytes[receiver]; }, [&] { return errors; });
    pool.release(frames);
}

void measure(std::span<const std::string> words) {
    StreamSettings stream{
        .size = Bytes{large_message}, .duration = spindrift::seconds(3000), .verify = false};
    if (words.size() == 2 && (words[0] == "loop" || words[0] == "library-loop")) {
        time_loop(std::stod(words[1]), words[0] == "loop" ? wire::crc32 : wire::library_crc32);
    } else if (words.size() == 4 && words[0] == "scheme") {
        time_engines(
            std::stod(words[1]), stream,
            {.congestion_control = words[2], .entropy = words[3], .path_mtu = mtu, .recovery = "fasr"});
    } else if ((words.size() == 2 || words.size() == 5) && words[0] == "engines") {
        if (words.size() == 5) {
            stream.size = Bytes{std::stoul(words[2])};
            stream.qps = static_cast<std::uint32_t>(std::stoul(words[3]));
            stream.depth = static_cast<std::uint32_t>(std::stoul(words[4]));
        }
        time_engines(std::stod(words[1]), stream, {.path_mtu = mtu});
    } else {
        throw std::invalid_argument{
            "expected engines SECONDS [MESSAGE_BYTES QPS DEPTH], scheme SECONDS CONGESTION_CONTROL ENTROPY, "
            "or loop|library-loop SECONDS"};
    }
}

}  // namespace
}  // namespace spindrift::test

int main(int argc, char** argv) try {
    spindrift::test::measure(std::vector<std::string>(argv + 1, argv + argc));
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "rnic_bench: %s\n", error.what());
    return 2;
}
