// A scenario's workloads on hosts that are all one microsecond apart, with no switch to congest.
#pragma once

#include <deque>
#include <fstream>

#include <gmock/gmock.h>
#include <unistd.h>

#include "apps/host/host.hpp"
#include "apps/workload/plan.hpp"
#include "common/core/heap_pool.hpp"
#include "common/wire/cm.hpp"

namespace spindrift::apps::workload_test {

template <typename Action>
std::string refusal(Action action) {
    try {
        action();
    } catch (const config::Error& error) {
        return error.what();
    }
    return "no error";
}

class ScratchFile {
public:
    explicit ScratchFile(std::string_view text) { std::ofstream{path_} << text; }
    ScratchFile(const ScratchFile&) = delete;
    ScratchFile& operator=(const ScratchFile&) = delete;
    ~ScratchFile() { std::remove(path_.c_str()); }

    /// The line of TOML that names it.
    std::string as(const std::string& key) const { return key + " = " + config::quote(path_) + '\n'; }

private:
    std::string path_ = testing::TempDir() + "traffic_" + std::to_string(getpid()) + ".txt";
};

struct Tables {
    std::vector<WorkloadKeys> workloads;
};

inline void describe(config::Section& root, Tables& tables) {
    root.tables("workload", tables.workloads, "Traffic.");
}

struct RigOptions {
    std::uint32_t hosts = 4;
    bool has_carrier = true;
    bool elides_payloads = false;
    std::uint64_t seed = 1;
    std::uint64_t device_seed = 1;
    std::optional<std::uint32_t> attached;
};

class Rig final : rnic::CmCarrier, workload::Courier {
public:
    static constexpr Duration delay = microseconds(1);
    static constexpr Duration ideal = microseconds(2);

    /// `keys` are those of `[workload.w]`.
    explicit Rig(const std::string& keys, const RigOptions& options = {}) {
        auto document = config::Document::from_text("[workload.w]\n" + keys);
        document.read(tables_);
        std::vector<WorkloadHost> places(options.hosts);
        for (std::uint32_t host = 0; host < options.hosts; ++host) {
            places[host] = {address_of(host), gbps(100), host == options.attached};
        }
        plan = plan_workloads(tables_.workloads, places, {}, options.seed, document);
        warnings = document.warnings();
        for (std::uint32_t host = 0; host < options.hosts; ++host) {
            const workload::HostSettings settings{
                .rnic = {.ack_timeout = milliseconds(1), .connect_timeout = seconds(1)},
                .port = {.mac = mac,
                         .addresses = {{address_of(host), 24}},
                         .gateways = {gateway_of(host)},
                         .rate = gbps(100),
                         .neighbours = {{gateway_of(host), mac}}},
                .workloads = plan.hosts[host].settings,
                .courier = this};
            hosts.push_back(workload::make_host(settings, pool_,
                                                {.seed = options.device_seed * 1000 + host,
                                                 .elides_payloads = options.elides_payloads,
                                                 .cm_carrier = options.has_carrier ? this : nullptr}));
        }
    }

    ~Rig() override {
        for (const InFlight& frame : frames_) {
            pool_.release(frame.packet);
        }
    }

    static wire::IpAddress address_of(std::uint32_t host) {
        return wire::IpAddress::from_v4(wire::Be32{0xc612000a | host << 8});
    }

    /// Until the workloads have ended, or `limit` has come.
    WorkloadReport run(Time limit = Time{} + seconds(30)) {
        while (!std::ranges::all_of(hosts, &workload::Host::have_workloads_ended)) {
            Time next = frames_.empty() ? Time::never() : frames_.front().arrival;
            for (const auto& host : hosts) {
                next = std::min({next, host->next_deadline(), host->next_departure(0)});
            }
            if (messages_.empty() && next > limit) {
                break;
            }
            now = messages_.empty() ? std::max(now, next) : now;
            step();
        }
        std::deque<workload::HostSnapshot> snapshots;
        std::vector<const workload::HostResults*> pointers(hosts.size());
        std::ranges::transform(hosts, pointers.begin(),
                               [&](const auto& host) { return &snapshots.emplace_back(host->snapshot()); });
        return merge_results(tables_.workloads, plan, pointers, [](auto...) { return ideal; }).front();
    }

private:
    struct InFlight {
        Time arrival;
        std::uint32_t to;
        Packet packet;
    };

    static constexpr wire::MacAddress mac{{2, 0, 0, 0, 0, 1}};

    static wire::IpAddress gateway_of(std::uint32_t host) {
        return wire::IpAddress::from_v4(wire::Be32{0xc6120001 | host << 8});
    }
    static std::uint32_t host_at(const wire::IpAddress& address) { return address.octets[14]; }

    void carry(const wire::IpAddress& source, const wire::IpAddress& destination,
               const wire::CmMessage& message) override {
        messages_.emplace_back(
            [=, this] { hosts[host_at(destination)]->receive_cm(now, 0, source, destination, message); });
    }

    void deliver(const wire::IpAddress& host, const workload::Letter& letter) override {
        messages_.emplace_back([=, this] { hosts[host_at(host)]->receive_letter(now, letter); });
    }

    void step() {
        for (; !frames_.empty() && frames_.front().arrival <= now; frames_.pop_front()) {
            hosts[frames_.front().to]->receive(now, 0, {&frames_.front().packet, 1});
        }
        for (const auto& host : hosts) {
            host->advance(now);
        }
        for (; !messages_.empty(); messages_.pop_front()) {
            messages_.front()();
        }
        for (std::uint32_t from = 0; from < hosts.size(); ++from) {
            std::array<Packet, 4> room{};
            for (const Packet packet : std::span{room}.first(hosts[from]->transmit(now, 0, room))) {
                forward(from, packet);
            }
        }
    }

    void forward(std::uint32_t from, Packet packet) {
        wire::Frame frame{};
        packet.parse(frame);
        if (frame.is_roce && (!filter || filter(from, host_at(frame.destination()), frame))) {
            frames_.push_back({now + delay, host_at(frame.destination()), packet});
        } else {
            pool_.release(packet);
        }
    }

    Tables tables_;
    HeapPool pool_;
    std::deque<InFlight> frames_;
    std::deque<std::function<void()>> messages_;

public:
    WorkloadPlan plan;
    std::vector<std::string> warnings;
    std::vector<std::unique_ptr<workload::Host>> hosts;
    Time now;
    /// Loses a frame by giving false.
    std::function<bool(std::uint32_t from, std::uint32_t to, const wire::Frame&)> filter;
};

}  // namespace spindrift::apps::workload_test
