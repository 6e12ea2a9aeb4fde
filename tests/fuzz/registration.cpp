// Four hosts broadcast through a switch, while the messages that keep their groups are lost, changed and
// forged.
// Also checks that the table keeps its limit, that the switch comes to rest, and that every packet is
// returned.
#include "apps/host/host.hpp"
#include "apps/workload/kinds/broadcast/settings.hpp"
#include "common/net/control_frames.hpp"
#include "common/net/group_message.hpp"
#include "tests/fuzz/rnic_rig.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::fuzz {
namespace {

namespace workload = apps::workload;
using test::address_of;
using test::ip;

constexpr PortId host_count = 4;
/// The others lead to spines.
constexpr PortId port_count = host_count + 2;

wire::IpAddress draw_group(Input& input) {
    return ip(input.pick({"198.19.0.1", "198.19.0.1", "198.19.0.2", "198.19.0.3"}));
}

/// Those from `host_count` on are behind the spines.
GroupMember draw_member(Input& input) {
    const auto index = input.below<std::uint8_t>(host_count + 3);
    wire::IpAddress address = address_of(index);
    address.octets[14] = index < host_count ? 0 : index;
    return {address, input.mostly(0x100U + index), 0x1000, 0x500U + index};
}

switching::Settings draw_switch(Input& input) {
    switching::Settings settings = test::bridge_of(port_count);
    settings.gateways = {test::prefix("198.18.0.1/24")};
    settings.mac_table_size = 32;
    settings.mac_ageing = seconds(1);
    settings.cepheus = {.max_groups = input.pick({4U, 1U, 2U}), .idle_timeout = milliseconds(8)};
    settings.routes = {{test::prefix("198.18.0.0/16"), {host_count, host_count + 1}}};
    const std::uint32_t shards = 1 + input.below(3);
    const bool knows_hosts = !input.rarely();
    for (PortId port = 0; port < port_count; ++port) {
        if (port >= host_count) {
            settings.ports[port] = {.role = switching::PortRole::fabric, .peer_mac = test::spine_mac(port)};
        } else if (knows_hosts) {
            settings.neighbours.push_back({address_of(port), test::mac_of(port), port});
        }
        settings.ports[port].shard = static_cast<switching::ShardId>(port % shards);
    }
    return settings;
}

workload::BroadcastSettings draw_broadcast(Input& input, int root) {
    using namespace workload;
    BroadcastSettings broadcast{
        .algorithm = input.rarely() ? input.below<Algorithm>(4) : Algorithm::multicast,
        .op = input.below<Op>(2),
        .size = {input.pick({600U, 1U})},
        .count = 1 + input.below(6),
        .depth = 2,
        .group_address = draw_group(input),
        .fallback = !input.rarely()};
    for (int step = 3 - input.below<int>(3); step > 0; --step) {
        broadcast.to.push_back(address_of((root + step) % host_count));
    }
    return broadcast;
}

class Run {
public:
    Run(Input& input, HeapPool& pool) : input_(input), pool_(pool), rig_(draw_switch(input)) {
        workload::HostSettings settings{.rnic = draw_rnic_settings(input)};
        for (int index = 0; index < host_count; ++index) {
            settings.port = test::port_of(index, {.knows_peer = false});
            settings.port.gateways = {ip("198.18.0.1")};
            settings.workloads.clear();
            if (index == 0 || input.rarely()) {
                settings.workloads.push_back({.name = "w", .part = draw_broadcast(input, index)});
            }
            hosts_.push_back(
                workload::make_host(settings, pool, {.seed = 1U + index, .min_cm_interval = {}}));
        }
    }

    void step() {
        const std::uint32_t choice = input_.below(16);
        const auto port = input_.below<PortId>(port_count);
        if (choice < 7) {
            run_rounds(1 + input_.below(8));
        } else if (choice < 12) {
            forge_message(port);
        } else if (choice < 15) {
            const Aim aim{
                .qpn = wire::group_qpn, .request_psn = latest_psn_ + 1, .response_psn = latest_psn_};
            to_switch(port, at_times_damaged(
                                input_, forge_roce(input_, headers_from(port, draw_group(input_)), aim)));
        } else if (input_.flag()) {
            queue(rig_.run_for(input_.span()));
        } else {
            queue(rig_.set_link(port, input_.flag()));
        }
    }

    void finish() {
        for (const auto& host : hosts_) {
            host->stop(rig_.now());
        }
        run_rounds(8);
        rig_.run_until_idle();
        require(rig_.held_packets() == 0, "a switch at rest holds no packet");
        require(rig_.snapshot().counters.multicast_groups <= 4, "the table of groups keeps its limit");
    }

private:
    Headers headers_from(PortId port, const wire::IpAddress& destination) {
        Headers headers = headers_between(port, 0);
        headers.destination_mac = test::switch_mac;
        headers.destination = destination;
        if (port >= host_count) {
            headers.source_mac = test::spine_mac(port);
            headers.source = draw_member(input_).address;
        }
        return headers;
    }

    /// In each, every frame makes one hop, and time goes on to the next thing that a host has to do.
    void run_rounds(std::uint32_t count) {
        for (; count > 0; --count) {
            for (test::Sent& sent : std::exchange(to_hosts_, {})) {
                if (survives(sent.frame) && sent.port < host_count) {
                    to_host(sent.port, sent.frame);
                }
            }
            Time next = rig_.now() + seconds(1);
            for (PortId port = 0; port < host_count; ++port) {
                transmit(port);
                next = std::min({next, hosts_[port]->next_deadline(), hosts_[port]->next_departure(0)});
            }
            const bool is_busy = !to_hosts_.empty() || next <= rig_.now();
            queue(rig_.run_for(is_busy ? microseconds(1) : next - rig_.now()));
        }
    }

    void transmit(PortId port) {
        hosts_[port]->advance(rig_.now());
        std::array<Packet, 8> room{};
        for (const Packet packet : std::span{room}.first(hosts_[port]->transmit(rig_.now(), 0, room))) {
            if (FrameBytes frame = test::take_bytes(pool_, packet); survives(frame)) {
                to_switch(port, frame);
            }
        }
    }

    bool survives(FrameBytes& bytes) {
        const wire::Frame frame = test::parsed(bytes);
        if (frame.is_roce && frame.bth().destination_qpn() == wire::group_qpn && !wire::decode_cm(frame)) {
            latest_psn_ = frame.bth().psn().value();
        }
        if (udp_port_of(frame) != wire::group_port) {
            return !input_.rarely();
        }
        if (const auto message = GroupMessage::decode(frame.ip_payload().subspan(sizeof(wire::UdpHeader)))) {
            said_.push_back(*message);
        }
        const std::uint8_t fate = input_.byte();
        if (fate >= 240) {
            damage(input_, bytes);
        }
        return fate % 8 != 7;
    }

    /// A new registration, or something more about one that has been seen.
    void forge_message(PortId port) {
        GroupMessage message{
            .kind = wire::GroupKind::enrol, .group = draw_group(input_), .token = input_.below(3)};
        const Headers headers = headers_from(port, message.group);
        if (!said_.empty() && input_.flag()) {
            message = said_[said_.size() - 1 - input_.below(std::min<std::size_t>(said_.size(), 16))];
        } else {
            message.members = {{headers.source, 0x100U + port, 0x1000, 0x500U + port}, draw_member(input_)};
        }
        if (input_.flag()) {
            message.kind = input_.below<wire::GroupKind>(12);
            message.reason = input_.below<wire::GroupReason>(14);
            std::ranges::reverse(message.members);
            message.members.resize(input_.below(3), draw_member(input_));
        } else if (input_.flag() && message.members.size() < wire::max_member_records) {
            message.members.push_back(draw_member(input_));
        }
        said_.push_back(message);
        if (port < host_count && input_.below(4) == 3) {
            Headers direct = headers_between(input_.below<int>(host_count), port);
            direct.source = input_.flag() ? message.group : direct.source;
            to_host(port, at_times_damaged(input_, group_frame(direct, message.encode())));
            return;
        }
        Headers routed = headers;
        routed.destination = message.group.is_v4() ? message.group : headers.destination;
        to_switch(port, at_times_damaged(input_, group_frame(routed, message.encode())));
    }

    void to_host(PortId port, const FrameBytes& frame) {
        Packet packet = to_fenced_packet(pool_, frame);
        hosts_[port]->receive(rig_.now(), 0, {&packet, 1});
    }

    void to_switch(PortId port, const FrameBytes& frame) {
        queue(rig_.inject(port, to_fenced_packet(rig_.pool(), frame)));
    }

    void queue(test::Output output) { std::ranges::move(output, std::back_inserter(to_hosts_)); }

    Input& input_;
    HeapPool& pool_;
    test::Rig rig_;
    std::vector<std::unique_ptr<workload::Host>> hosts_;
    test::Output to_hosts_;
    std::vector<GroupMessage> said_;
    std::uint32_t latest_psn_ = 0;
};

}  // namespace

std::vector<std::string> seeds() {
    return random_seeds();
}

void run(Input& input) {
    GTEST_FLAG_SET(throw_on_failure, true);
    HeapPool pool{4608};
    {
        Run steps{input, pool};
        while (!input.empty()) {
            steps.step();
        }
        steps.finish();
    }
    require(pool.in_use() == 0, "every packet is returned");
}

}  // namespace spindrift::fuzz
