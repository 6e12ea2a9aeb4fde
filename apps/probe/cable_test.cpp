#include "apps/probe/cable_test.hpp"

#include <bit>

#include <fmt/core.h>

#include "apps/cli/command.hpp"

namespace spindrift::apps {
namespace {

using Kind = Prober::Task::Kind;

constexpr std::uint64_t few_frames = 4;
constexpr Duration step = milliseconds(20);
/// A frame that has not come after this long is lost.
constexpr Duration patience = milliseconds(300);

constexpr std::string_view lossy_remedy =
    "Give the port pauses = \"none\", and rely on ECN and rnic.recovery = \"fasr\".";

}  // namespace

CableTest::Outcome CableTest::exchange(NodeId from, const Prober::Task& task,
                                       std::optional<Rate> drain_rate) {
    const NodeId to = 1 - from;
    driver_.call(to, [&](Time) { ends_[to]->expect(task, drain_rate); });
    driver_.call(from, [&](Time now) {
        ends_[from]->expect(task);
        ends_[from]->send(now);
    });
    Outcome outcome;
    for (Time busy_at = driver_.now(); driver_.now() < busy_at + patience;) {
        driver_.run_until(driver_.now() + step);
        if (stop_signal() != 0) {
            throw std::runtime_error{"stopped before the tests were over"};
        }
        bool is_sending = false;
        driver_.call(from, [&](Time now) {
            outcome.sender = ends_[from]->tally();
            is_sending = ends_[from]->is_sending(now);
        });
        driver_.call(to, [&](Time) { outcome.receiver = ends_[to]->tally(); });
        busy_at = is_sending ? driver_.now() : std::max(busy_at, outcome.receiver.last_arrival);
        if (!is_sending && outcome.receiver.received >= outcome.sender.sent) {
            break;
        }
    }
    return outcome;
}

bool CableTest::passes(NodeId from, Kind kind, std::uint32_t length) {
    return exchange(from, {kind, length, few_frames}).receiver.received > 0;
}

Finding CableTest::link(NodeId end, Time deadline) {
    while (!read(end).is_up && stop_signal() == 0 && driver_.step(deadline)) {
    }
    const PortReading reading = read(end);
    if (!reading.is_up) {
        return {"link", "down",
                "Check the cable and its modules. Then give both ends the same --speed and --fec, or set "
                "those with the NIC's own tools."};
    }
    return {"link", reading.rate ? fmt::format("up at {:g} Gb/s", reading.rate->gbps()) : "up"};
}

std::uint32_t CableTest::find_mtu(NodeId from, std::uint32_t most) {
    constexpr std::uint32_t least = 64;
    if (passes(from, Kind::plain, most)) {
        return most;
    }
    if (!passes(from, Kind::plain, least)) {
        return 0;
    }
    std::uint32_t good = least;
    for (std::uint32_t bad = most; bad - good > 1;) {
        const std::uint32_t middle = (good + bad) / 2;
        (passes(from, Kind::plain, middle) ? good : bad) = middle;
    }
    return good;
}

Finding CableTest::pauses(NodeId from) {
    const Pauses mode = driver_.device(from).link.pauses;
    if (mode == Pauses::nic || driver_.device(1 - from).link.pauses == Pauses::nic) {
        return {"pause frames", "left to the NIC"};
    }
    if (!passes(from, Kind::pause, 0)) {
        return {
            "pause frames", "are lost",
            "A NIC keeps pause frames to itself. Turn its own PFC on for priority 3 with its maker's tools, "
            "and try --pauses nic."};
    }
    return {"pause frames", "pass",
            mode == Pauses::none
                ? "They pass, though the driver does not promise it: give the port pauses = \"software\"."
                : ""};
}

Finding CableTest::rate(NodeId from, const Outcome& outcome, Rate measured) {
    const std::uint64_t lost = outcome.sender.sent - std::min(outcome.sender.sent, outcome.receiver.received);
    const std::optional<Rate> speed = read(from).rate;
    Finding finding{"rate", fmt::format("{:.2f} Gb/s", measured.gbps())};
    finding.result += lost > 0 ? fmt::format(", {} frames lost", lost) : "";
    if (lost > 0 || (speed && measured.gbps() < speed->gbps() * 0.9)) {
        finding.remedy =
            "Name two isolated CPUs of the NICs' NUMA node with --lcores, and check the PCIe link's width. "
            "If one lcore is the limit, give the port more `queues`.";
    }
    return finding;
}

Finding CableTest::overload(NodeId from, const Prober::Task& flood, Rate measured) {
    LinkProperties link;
    driver_.call(1 - from, [&](Time) { link = ends_[1 - from]->link(); });
    const Bytes headroom =
        link.headroom(link.speed.value_or(measured), flood.length + wire::RocePath::max_header_length);
    // Long enough that no ring can hide a peer that does not stop.
    Prober::Task task = flood;
    task.duration =
        std::max(flood.duration, measured.time_for(2 * (headroom.count + Prober::pause_threshold.count)));
    // A sender that has lost its CPU since the rate was measured overloads only a slower receiver.
    Outcome outcome;
    Rate drain_rate = measured;
    for (int tries = 0; tries < 3 && outcome.receiver.pauses_sent == 0; ++tries) {
        drain_rate.bits_per_second /= 4;
        outcome = exchange(from, task, drain_rate);
    }
    const auto& [sender, receiver] = outcome;
    const auto find_excess = [&] {
        const Bytes peak = outcome.receiver.peak_backlog;
        return peak.count - std::min(peak, Prober::pause_threshold).count;
    };
    // Such a sender may also have run out of time and not have stopped. Then its excess grows with the time.
    if (find_excess() > headroom.count / 16 && find_excess() <= headroom.count) {
        task.duration = task.duration * 4;
        outcome = exchange(from, task, drain_rate);
    }
    const std::uint64_t excess = find_excess();
    if (receiver.pauses_sent == 0) {
        return {"overload", "did not build up", "Give it a longer --duration."};
    }
    if (receiver.received < sender.sent) {
        return {"overload", fmt::format("lost {} frames", sender.sent - receiver.received),
                std::string{lossy_remedy}};
    }
    if (excess > headroom.count) {
        return {"overload", "is not paused in time", std::string{lossy_remedy}};
    }
    return {"overload", fmt::format("lossless, {} KiB after a pause", excess >> 10)};
}

std::vector<Finding> CableTest::direction(NodeId from) {
    const std::uint32_t most = std::min(driver_.device(0).mtu, driver_.device(1).mtu);
    const std::uint32_t mtu = find_mtu(from, most);
    if (mtu == 0) {
        return {{"MTU", "nothing passes", "Check that these two ports are cabled to each other."}};
    }
    std::vector<Finding> findings{
        {"MTU", std::to_string(mtu),
         mtu < most ? fmt::format("Raise the MTU of what lies between, or give the ports mtu = {}.", mtu)
                    : ""}};

    // With IPv4, UDP, the BTH and the ICRC.
    constexpr std::uint32_t roce_overhead = 44;
    const Prober::Task flood{.kind = Kind::roce,
                             .length = std::min(std::bit_floor(mtu - roce_overhead), 4096U),
                             .duration = duration_};
    const bool has_roce = passes(from, Kind::roce, flood.length);
    findings.push_back({"RoCEv2", has_roce ? "passes" : "is lost",
                        has_roce
                            ? ""
                            : "The receiving NIC keeps RoCEv2 for its own RDMA. On a ConnectX, set devlink's "
                              "enable_roce to false and reload it."});
    findings.push_back(pauses(from));
    if (!has_roce) {
        return findings;
    }
    const Outcome outcome = exchange(from, flood);
    const Prober::Tally& got = outcome.receiver;
    if (got.last_arrival <= got.first_arrival) {
        findings.push_back({"rate", "too few frames", "Give it a longer --duration."});
        return findings;
    }
    const Rate measured{static_cast<std::uint64_t>(static_cast<double>(got.link_bytes) * 8 /
                                                   (got.last_arrival - got.first_arrival).seconds())};
    findings.push_back(overload(from, flood, measured));
    findings.push_back(rate(from, outcome, measured));
    return findings;
}

}  // namespace spindrift::apps
