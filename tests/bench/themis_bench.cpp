// Feeds one switch engine with requests whose PSNs advance, which a looping capture cannot do, and prints its
// counters and CPU time as JSON. themis.py runs it:
//
//     themis_bench source|destination LOAD_BALANCER SECONDS
//
// The time covers taking a buffer, copying the frame into it, the engine, and freeing it. Making the frames
// is left out, since it would hide the difference between two load balancers.
#include <algorithm>
#include <ctime>

#include <fmt/format.h>

#include "common/core/heap_pool.hpp"
#include "common/wire/icrc.hpp"
#include "switch/shard.hpp"
#include "tests/support/frames.hpp"

namespace spindrift::test {
namespace {

using namespace switching;
using wire::Psn;

constexpr std::uint32_t qp_count = 1024;
constexpr std::uint32_t hosts_per_rack = 32;
constexpr std::uint32_t packets_per_nak = 16;
constexpr PortId host_port = 0;
constexpr PortId uplink_count = 4;
constexpr std::size_t burst_size = 32;
/// By the engine's clock.
constexpr Duration burst_time = microseconds(1);

wire::IpAddress address(std::uint32_t rack, std::uint32_t host) {
    return wire::IpAddress::from_v4(wire::Be32{0xc612'0000 + (rack << 8) + 10 + host});
}

/// The ToR of rack 0.
Settings tor(std::string_view load_balancer) {
    Settings settings{.gateways = {prefix("198.18.0.1/24")},
                      .load_balancer = std::string{load_balancer},
                      .ports = std::vector<PortSettings>(1),
                      .routes = {{prefix("198.18.1.0/24"), {}}}};
    for (PortId port = 1; port <= uplink_count; ++port) {
        settings.ports.push_back({.role = PortRole::fabric, .peer_mac = mac(port)});
        settings.routes.front().ports.push_back(port);
    }
    for (std::uint32_t host = 0; host < hosts_per_rack; ++host) {
        settings.neighbours.push_back({address(0, host), mac(0), host_port});
    }
    return settings;
}

/// By port, the frames that arrive there.
using Round = std::array<std::vector<std::span<const std::byte>>, 1 + uplink_count>;

/// In each round every QP sends one packet. On the way to a destination ToR one packet in 16 is overtaken by
/// the next, and the receiver NAKs it.
class Traffic {
public:
    explicit Traffic(bool is_inbound) : is_inbound_(is_inbound) {
        for (std::uint32_t qp = 0; qp < qp_count; ++qp) {
            const Headers outbound{.source_mac = mac(0),
                                   .destination_mac = Settings{}.mac,
                                   .source = address(0, qp % hosts_per_rack),
                                   .destination = address(1, qp / hosts_per_rack),
                                   .source_port = static_cast<std::uint16_t>(0xc000 + qp)};
            Headers inbound = outbound;
            std::swap(inbound.source, inbound.destination);
            inbound.source_mac = mac(1);
            FrameBytes aeth(sizeof(wire::Aeth));
            wire::store(aeth.data(), wire::Aeth::make(wire::Syndrome::sequence_error, 0));
            requests_.push_back(roce_frame(is_inbound ? inbound : outbound,
                                           wire::Bth::make(wire::Opcode::send_only, 0x100 + qp, Psn{0}),
                                           pattern(64)));
            naks_.push_back(
                roce_frame(outbound, wire::Bth::make(wire::Opcode::acknowledge, 0x1000 + qp, Psn{0}), aeth));
        }
    }

    /// It holds until the next call.
    const Round& next_round() {
        for (auto& frames : arrivals_) {
            frames.clear();
        }
        for (std::uint32_t qp = 0; qp < qp_count; ++qp) {
            // The QPs start in different rounds, so that their NAKs are spread out.
            if (const std::uint32_t start = qp % packets_per_nak; round_ >= start) {
                add_packet(qp, round_ - start);
            }
        }
        ++round_;
        return arrivals_;
    }

    std::uint64_t requests() const { return request_count_; }
    std::uint64_t naks() const { return nak_count_; }

private:
    void add_packet(std::uint32_t qp, std::uint32_t sent) {
        constexpr std::uint32_t late = packets_per_nak - 2;
        const Psn in_order = Psn{0} + (qp * 0x9e37 + sent);
        const std::uint32_t place = sent % packets_per_nak;
        ++request_count_;
        if (!is_inbound_) {
            arrivals_[host_port].push_back(stamped(requests_[qp], in_order));
            return;
        }
        const Psn psn = place < late ? in_order : (place == late ? in_order + 1 : in_order - 1);
        arrivals_[1 + (psn.value() + qp / 3) % uplink_count].push_back(stamped(requests_[qp], psn));
        if (place == late) {
            arrivals_[host_port].push_back(stamped(naks_[qp], in_order));
            ++nak_count_;
        }
    }

    static std::span<const std::byte> stamped(FrameBytes& bytes, Psn psn) {
        const wire::Frame frame = parsed(bytes);
        frame.bth().ack_request_and_psn.set(psn.value());
        wire::write_icrc(frame);
        return bytes;
    }

    bool is_inbound_;
    std::vector<FrameBytes> requests_;
    std::vector<FrameBytes> naks_;
    Round arrivals_;
    std::uint32_t round_ = 0;
    std::uint64_t request_count_ = 0;
    std::uint64_t nak_count_ = 0;
};

double cpu_seconds() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

void play(Shard& shard, PacketPool& pool, Time now, PortId ingress,
          std::span<const std::span<const std::byte>> burst) {
    std::array<Packet, max_burst> room;
    const std::span packets = std::span{room}.first(burst.size());
    for (std::size_t index = 0; index < packets.size(); ++index) {
        packets[index] = pool.allocate(static_cast<std::uint32_t>(burst[index].size()));
        std::ranges::copy(burst[index], packets[index].data());
    }
    shard.receive(now, ingress, packets);
    shard.advance(now);
    shard.take_woken_ports(
        [&](PortId port) { pool.release(std::span{room}.first(shard.transmit(now, port, room))); });
}

void measure(bool is_destination, std::string_view load_balancer, double seconds) {
    HeapPool pool;
    const auto shard = make_shard(tor(load_balancer), 0, pool);
    Traffic traffic{is_destination};
    Time now;
    double spent = 0;
    for (const double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
        const Round& round = traffic.next_round();
        const double start = cpu_seconds();
        // The host's port is last, so a NAK follows the packet that caused it.
        for (PortId port = uplink_count + 1; port-- > 0;) {
            for (std::span rest{round[port]}; !rest.empty();) {
                const std::span burst = rest.first(std::min(burst_size, rest.size()));
                now = now + burst_time;
                play(*shard, pool, now, port, burst);
                rest = rest.subspan(burst.size());
            }
        }
        spent += cpu_seconds() - start;
    }

    const Snapshot snapshot = shard->snapshot();
    fmt::print(R"({{"qps": {}, "requests": {}, "naks": {}, )", qp_count, traffic.requests(), traffic.naks());
    for (const auto& field : Counters::fields()) {
        fmt::print(R"("{}": {}, )", field.name, snapshot.counters.*field.member);
    }
    fmt::print("\"cpu_seconds\": {}}}\n", spent);
}

}  // namespace
}  // namespace spindrift::test

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() != 3 || (words[0] != "source" && words[0] != "destination")) {
        throw std::invalid_argument{"expected source|destination LOAD_BALANCER SECONDS"};
    }
    spindrift::test::measure(words[0] == "destination", words[1], std::stod(words[2]));
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "themis_bench: %s\n", error.what());
    return 2;
}
