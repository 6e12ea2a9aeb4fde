// Feeds one switch engine with requests whose PSNs advance, which a looping capture cannot do, and prints its
// counters and CPU time as JSON. engine.py runs it:
//
//     engine_bench PLACE LOAD_BALANCER SECONDS [QPS]
//
// At `spraying` and `filtering` a source or destination ToR stands alone. At `source`, `spine` and
// `destination` the switch is part of a fabric, whose other switches answer it.
//
// The time covers taking a buffer, copying the frame into it, the engine, and freeing it. Making the frames
// is left out, since it would hide the difference between two load balancers.
#include <algorithm>
#include <bit>
#include <ctime>
#include <deque>
#include <utility>

#include <fmt/format.h>

#include "common/core/heap_pool.hpp"
#include "common/wire/icrc.hpp"
#include "common/wire/path_tag.hpp"
#include "switch/api/shard.hpp"
#include "switch/balance/schemes/gemma/settings.hpp"
#include "switch/balance/schemes/themis/settings.hpp"
#include "tests/support/frames.hpp"

namespace spindrift::test {
namespace {

using namespace switching;
using wire::Psn;

constexpr std::uint32_t default_qps = 1024;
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

wire::IpPrefix subnet(std::uint32_t rack) {
    return prefix(fmt::format("198.18.{}.0/24", rack));
}

/// Of rack 0 or 1.
Settings tor(std::uint32_t rack, std::string_view load_balancer) {
    Settings settings{.gateways = {prefix(fmt::format("198.18.{}.1/24", rack))},
                      .load_balancer = std::string{load_balancer},
                      .ports = std::vector<PortSettings>(1),
                      .routes = {{subnet(1 - rack), {}}}};
    for (PortId port = 1; port <= uplink_count; ++port) {
        settings.ports.push_back({.role = PortRole::fabric, .peer_mac = mac(port)});
        settings.routes.front().ports.push_back(port);
    }
    for (std::uint32_t host = 0; host < hosts_per_rack; ++host) {
        settings.neighbours.push_back({address(rack, host), mac(0), host_port});
    }
    // A quota is for each host, and here they all share the queues of one port.
    auto& gemma = settings.schemes.of<gemma::Settings>();
    gemma.quota = gemma.hold_queues / (settings.fabric.tors - 1);
    gemma.hold_queues *= hosts_per_rack;
    return settings;
}

/// Above this uplink of both ToRs. Its ports have the numbers of their racks.
Settings spine(PortId uplink, std::string_view load_balancer) {
    const PortSettings down{.role = PortRole::fabric, .peer_mac = Settings{}.mac};
    return {.mac = mac(uplink),
            .load_balancer = std::string{load_balancer},
            .ports = {down, down},
            .routes = {{subnet(0), {0}}, {subnet(1), {1}}}};
}

/// By port, the frames that arrive there.
using Round = std::array<std::vector<std::span<const std::byte>>, 1 + uplink_count>;

/// In each round 1,024 QPs send one packet each, so the frames are in the cache, as a NIC leaves them. On the
/// way to a destination ToR one packet in 16 is overtaken by the next, and the receiver NAKs it.
class Traffic {
public:
    Traffic(bool is_inbound, std::uint32_t qp_count) : is_inbound_(is_inbound) {
        for (std::uint32_t qp = 0; qp < qp_count; ++qp) {
            const Headers outbound{.source_mac = mac(0),
                                   .destination_mac = Settings{}.mac,
                                   .source = address(0, qp % hosts_per_rack),
                                   .destination = address(1, qp / hosts_per_rack % hosts_per_rack),
                                   .source_port = static_cast<std::uint16_t>(0xc000 + qp % 0x3fff)};
            Headers inbound = outbound;
            std::swap(inbound.source, inbound.destination);
            inbound.source_mac = mac(1);
            FrameBytes aeth(sizeof(wire::Aeth));
            wire::store(aeth.data(), wire::Aeth::make(wire::Syndrome::sequence_error, 0));
            requests_.push_back(roce_frame(is_inbound ? inbound : outbound,
                                           wire::Bth::make(wire::Opcode::send_only, 0x100 + qp, Psn{0}),
                                           pattern(64)));
            naks_.push_back(roce_frame(
                outbound, wire::Bth::make(wire::Opcode::acknowledge, 0x80'0000 + qp, Psn{0}), aeth));
        }
    }

    /// It holds until the next call.
    const Round& next_round() {
        for (auto& frames : arrivals_) {
            frames.clear();
        }
        const auto end = static_cast<std::uint32_t>(std::min<std::size_t>(next_qp_ + default_qps, qps()));
        for (std::uint32_t qp = next_qp_; qp < end; ++qp) {
            // The QPs start in different rounds, so that their NAKs are spread out.
            if (const std::uint32_t start = qp % packets_per_nak; round_ >= start) {
                add_packet(qp, round_ - start);
            }
        }
        next_qp_ = end < qps() ? end : 0;
        round_ += next_qp_ == 0 ? 1 : 0;
        return arrivals_;
    }

    std::size_t qps() const { return requests_.size(); }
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
    std::uint32_t next_qp_ = 0;
    /// How often all QPs have had their turn.
    std::uint32_t round_ = 0;
    std::uint64_t request_count_ = 0;
    std::uint64_t nak_count_ = 0;
};

double cpu_seconds() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

/// What a driver hands to a switch in one call.
struct Burst {
    Time now;
    PortId ingress = 0;
    std::span<const std::span<const std::byte>> frames;
    /// The ports whose devices take nothing, a bit for each.
    std::uint32_t stalled = 0;
};

class Switch {
public:
    explicit Switch(const Settings& settings) : shard_(make_shard(settings, 0, pool_)) {}

    /// `sent(port, packets)` sees what leaves.
    void play(const Burst& burst, auto sent) {
        std::array<Packet, max_burst> room;
        const std::span packets = std::span{room}.first(burst.frames.size());
        for (std::size_t index = 0; index < packets.size(); ++index) {
            packets[index] = pool_.allocate(static_cast<std::uint32_t>(burst.frames[index].size()));
            std::ranges::copy(burst.frames[index], packets[index].data());
        }
        shard_->receive(burst.now, burst.ingress, packets);
        shard_->advance(burst.now);
        shard_->take_woken_ports([&](PortId port) { awake_ |= 1U << port; });
        while (const std::uint32_t ready = awake_ & ~burst.stalled) {
            const auto port = static_cast<PortId>(std::countr_zero(ready));
            const std::span leaving = std::span{room}.first(shard_->transmit(burst.now, port, room));
            sent(port, leaving);
            pool_.release(leaving);
            awake_ &= leaving.size() < room.size() ? ~(1U << port) : ~0U;
        }
    }
    void play(const Burst& burst) {
        play(burst, [](PortId /*port*/, std::span<Packet> /*packets*/) {});
    }

    Snapshot snapshot() const { return shard_->snapshot(); }

private:
    HeapPool pool_;
    std::unique_ptr<Shard> shard_;
    std::uint32_t awake_ = 0;
};

void in_bursts(std::span<const std::span<const std::byte>> frames, auto take) {
    for (std::size_t first = 0; first < frames.size(); first += burst_size) {
        take(frames.subspan(first, std::min(burst_size, frames.size() - first)));
    }
}

struct Offered {
    std::uint64_t qps;
    std::uint64_t requests;
    std::uint64_t naks = 0;
    /// Of those frames.
    std::uint64_t untimed = 0;
};

void print(const Switch& timed, const Offered& offered, double seconds) {
    const Snapshot snapshot = timed.snapshot();
    Counts counters = counts_of(snapshot.counters);
    merge_counts(counters, snapshot.scheme_counts);
    fmt::print(R"({{"qps": {}, "requests": {}, "naks": {}, "untimed": {}, )", offered.qps, offered.requests,
               offered.naks, offered.untimed);
    for (const Count& count : counters) {
        fmt::print(R"("{}": {}, )", count.name, count.value);
    }
    fmt::print("\"cpu_seconds\": {}}}\n", seconds);
}

void measure_alone(bool is_destination, std::string_view load_balancer, double seconds, std::uint32_t qps) {
    Settings settings = tor(0, load_balancer);
    // These receivers send no ACKs, so the timer has to outlast the time between a QP's NAKs.
    settings.schemes.of<themis::Settings>().tail_timeout =
        themis::Settings::software_tail_timeout * std::max(qps / default_qps, 1U);
    Switch timed{settings};
    Traffic traffic{is_destination, qps};
    Time now;
    const auto play_round = [&] {
        const Round& round = traffic.next_round();
        const double start = cpu_seconds();
        // The host's port is last, so a NAK follows the packet that caused it.
        for (PortId port = uplink_count + 1; port-- > 0;) {
            in_bursts(round[port], [&](auto frames) {
                now = now + burst_time;
                timed.play({now, port, frames});
            });
        }
        return cpu_seconds() - start;
    };
    // By then every QP has its entry, and has been paired.
    while (traffic.requests() < std::uint64_t{2} * packets_per_nak * qps) {
        play_round();
    }
    const std::uint64_t untimed = traffic.requests() + traffic.naks();
    double spent = 0;
    for (const double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
        spent += play_round();
    }
    print(timed, {traffic.qps(), traffic.requests(), traffic.naks(), untimed}, spent);
}

/// Two ToRs and their spines, which stall in turn on the way down. Passing frames on takes time, so the
/// switch that is timed is a twin of one of these: it gets the same bursts, and so does the same.
class Fabric {
public:
    /// A spine has the number of its uplink.
    static constexpr std::size_t source = 0;
    static constexpr std::size_t destination = uplink_count + 1;

    Fabric(std::size_t timed, std::string_view load_balancer)
        : timed_(timed), twin_(settings_of(timed, load_balancer)) {
        for (std::size_t node = source; node <= destination; ++node) {
            nodes_.emplace_back(settings_of(node, load_balancer));
        }
    }

    void play_round(const Round& traffic, bool may_stall) {
        const std::uint32_t turn = round_ / rounds_per_stall;
        const bool stalls = may_stall && round_ % rounds_per_stall < stalled_rounds;
        ++round_;
        for (const auto frame : traffic[host_port]) {
            inboxes_[source][host_port].emplace_back(frame.begin(), frame.end());
        }
        for (std::size_t node = source; node <= destination; ++node) {
            for (PortId port = 0; port <= uplink_count; ++port) {
                deliver(node, port, stalls && node == 1 + turn % uplink_count ? 1U << 1 : 0);
            }
        }
        if (recorded_lengths_.size() >= frames_per_replay) {
            time_twin();
        }
    }

    void finish() {
        time_twin();
        if (twin_.snapshot().counters.tx_bytes != nodes_[timed_].snapshot().counters.tx_bytes) {
            throw std::logic_error{"the timed switch did not do as its twin"};
        }
        print(twin_, {default_qps, requests_}, spent_);
    }

    std::uint64_t delivered() const { return delivered_; }

private:
    static constexpr std::uint32_t rounds_per_stall = 32;
    static constexpr std::uint32_t stalled_rounds = 8;
    /// The other switches empty the cache, which an lcore has to itself. A long replay makes up for that.
    static constexpr std::size_t frames_per_replay = 16384;

    static Settings settings_of(std::size_t node, std::string_view load_balancer) {
        return node == source || node == destination ? tor(node == source ? 0 : 1, load_balancer)
                                                     : spine(static_cast<PortId>(node), load_balancer);
    }

    void deliver(std::size_t node, PortId ingress, std::uint32_t stalled) {
        const std::vector<FrameBytes> inbox = std::exchange(inboxes_[node][ingress], {});
        const std::vector<std::span<const std::byte>> views(inbox.begin(), inbox.end());
        const auto play = [&](std::span<const std::span<const std::byte>> frames) {
            now_ = now_ + nanoseconds(100);
            const Burst burst{now_, ingress, frames, stalled};
            if (node == timed_) {
                record(burst);
            }
            nodes_[node].play(burst, [&](PortId port, std::span<Packet> sent) { pass_on(node, port, sent); });
        };
        in_bursts(views, play);
        // A stall also ends at a spine that all flows have left.
        if (views.empty() && ingress == 0) {
            play({});
        }
    }

    void pass_on(std::size_t node, PortId port, std::span<Packet> packets) {
        const bool is_tor = node == source || node == destination;
        if (is_tor && port == host_port) {
            delivered_ += packets.size();
            return;
        }
        auto& inbox = is_tor ? inboxes_[port][node == source ? 0 : 1]
                             : inboxes_[port == 0 ? source : destination][node];
        for (const Packet packet : packets) {
            inbox.emplace_back(packet.data(), packet.data() + packet.length());
        }
    }

    void record(const Burst& burst) {
        recorded_bursts_.emplace_back(burst, burst.frames.size());
        for (const auto bytes : burst.frames) {
            const auto copy = recorded_bytes_.insert(recorded_bytes_.end(), bytes.begin(), bytes.end());
            recorded_lengths_.push_back(static_cast<std::uint32_t>(bytes.size()));
            wire::Frame frame;
            wire::parse_past_path_tag(&*copy, recorded_lengths_.back(), frame);
            requests_ += frame.is_roce ? 1 : 0;
        }
    }

    void time_twin() {
        std::vector<std::span<const std::byte>> views;
        views.reserve(recorded_lengths_.size());
        const std::byte* next = recorded_bytes_.data();
        for (const std::uint32_t length : recorded_lengths_) {
            views.emplace_back(next, length);
            next += length;
        }
        std::span rest{views};
        const double start = cpu_seconds();
        for (auto [burst, length] : recorded_bursts_) {
            burst.frames = rest.first(length);
            rest = rest.subspan(length);
            twin_.play(burst);
        }
        spent_ += cpu_seconds() - start;
        recorded_bursts_.clear();
        recorded_lengths_.clear();
        recorded_bytes_.clear();
    }

    std::size_t timed_;
    Switch twin_;
    std::deque<Switch> nodes_;
    /// By node, and then by port.
    std::array<std::array<std::vector<FrameBytes>, 1 + uplink_count>, destination + 1> inboxes_;
    std::vector<std::pair<Burst, std::size_t>> recorded_bursts_;
    std::vector<std::uint32_t> recorded_lengths_;
    std::vector<std::byte> recorded_bytes_;
    Time now_;
    std::uint32_t round_ = 0;
    std::uint64_t requests_ = 0;
    std::uint64_t delivered_ = 0;
    double spent_ = 0;
};

void measure_in_fabric(std::size_t timed, std::string_view load_balancer, double seconds) {
    Fabric fabric{timed, load_balancer};
    Traffic traffic{false, default_qps};
    for (const double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
        fabric.play_round(traffic.next_round(), true);
    }
    fabric.play_round({}, false);
    if (fabric.delivered() != traffic.requests()) {
        throw std::runtime_error{
            fmt::format("{} of {} requests arrived", fabric.delivered(), traffic.requests())};
    }
    fabric.finish();
}

void measure(std::string_view place, std::string_view load_balancer, double seconds, std::uint32_t qps) {
    if (place == "spraying" || place == "filtering") {
        measure_alone(place == "filtering", load_balancer, seconds, qps);
    } else if (qps != default_qps) {
        throw std::invalid_argument{"only spraying and filtering take a number of QPs"};
    } else if (place == "source" || place == "destination") {
        measure_in_fabric(place == "source" ? Fabric::source : Fabric::destination, load_balancer, seconds);
    } else if (place == "spine") {
        measure_in_fabric(1, load_balancer, seconds);
    } else {
        throw std::invalid_argument{"the place is spraying, filtering, source, spine or destination"};
    }
}

}  // namespace
}  // namespace spindrift::test

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() != 3 && words.size() != 4) {
        throw std::invalid_argument{"expected PLACE LOAD_BALANCER SECONDS [QPS]"};
    }
    spindrift::test::measure(
        words[0], words[1], std::stod(words[2]),
        words.size() > 3 ? static_cast<std::uint32_t>(std::stoul(words[3])) : spindrift::test::default_qps);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "engine_bench: %s\n", error.what());
    return 2;
}
