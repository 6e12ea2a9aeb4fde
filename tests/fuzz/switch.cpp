// A ToR or a spine, with any load balancers, on one shard or several. The input is its settings, then steps.
// Also checks that no malformed frame or spoilt ICRC leaves, no host sees a tag, no port sleeps, and that the
// switch comes to rest and returns every packet.
#include "common/wire/selective_ack.hpp"
#include "switch/balance/schemes/conga.hpp"
#include "switch/balance/schemes/conweave.hpp"
#include "switch/balance/schemes/gemma/gemma.hpp"
#include "switch/balance/schemes/themis/settings.hpp"
#include "switch/queueing/control.hpp"
#include "tests/fuzz/forge.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/switch/multicast_rack.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::fuzz {
namespace {

using namespace switching;
using namespace wire;
using test::ip;
using test::mac;

constexpr PortId first_uplink = 2;
constexpr PortId uplinks = 4;
constexpr PortId port_count = first_uplink + uplinks;

void draw_balancers(Input& input, Settings& settings) {
    settings.load_balancer = input.one_of(balancers().names());
    if (input.flag()) {
        settings.class_balancers = {{10, std::string{input.one_of(balancers().names())}}};
    }
    settings.fabric = {.round_trip = microseconds(4), .max_flows = input.pick({64U, 2U})};
    settings.schemes.of<themis::Settings>() = {
        .paths = input.pick<std::optional<std::uint32_t>>({std::nullopt, 4, 8}),
        .mode = input.below<themis::Mode>(2),
        .max_qps = input.pick({64U, 2U}),
        .window = input.pick({256U, 128U}),
        .ageing = milliseconds(100),
        .tail_timeout = microseconds(100)};
    settings.schemes.of<gemma::Settings>() = {
        .rule = input.below<gemma::Rule>(2), .report_every = 2, .hold_queues = input.pick({24U, 1U})};
}

Settings draw_settings(Input& input) {
    Settings settings = test::tor_with(uplinks);
    settings.mac_table_size = 32;
    settings.mac_ageing = seconds(1);
    settings.cepheus.max_groups = 4;
    settings.classes = {{.name = "lossy", .dscp = 10, .priority = 1, .lossless = false}};
    settings.ecn = {.kmin = Bytes{500}, .kmax = kibibytes(4), .pmax = 0.5};
    settings.trust = input.below<Trust>(2);
    draw_balancers(input, settings);

    if (input.below(4) == 3) {  // A spine, with a ToR behind each of the first ports.
        settings.gateways.clear();
        for (PortId port = 0; port < first_uplink; ++port) {
            settings.ports[port] = {.role = PortRole::fabric, .peer_mac = mac(port + 1)};
        }
        settings.routes.push_back({test::prefix("198.18.0.0/24"), {0, 1}});
        settings.routes.push_back({test::prefix("2001:db8::/64"), {0}});
    } else {
        settings.neighbours = {{ip("198.18.0.10"), mac(1), 0}, {ip("2001:db8::10"), mac(1), 0}};
        settings.ports[1].vlan = input.rarely() ? std::optional<std::uint16_t>{10} : std::nullopt;
        if (input.flag()) {
            settings.groups = {test::group_of(2)};
            settings.groups[0].members.push_back({ip("198.18.1.10"), 0x300});
        }
    }
    if (input.rarely()) {
        settings.ports.back() = {
            .role = PortRole::fabric, .addresses = {test::prefix("192.0.2.1/30")}, .peer = ip("192.0.2.2")};
    }
    const std::uint32_t shards = 1 + input.below(3);
    const std::optional<Rate> rate = input.pick<std::optional<Rate>>({std::nullopt, gbps(1), mbps(10)});
    const bool takes_segments = input.flag();
    for (PortId port = 0; port < port_count; ++port) {
        settings.ports[port].shard = static_cast<ShardId>(port % shards);
        settings.ports[port].rate = rate;
        settings.ports[port].mtu = port == 1 ? 1500 : 4300;
        settings.ports[port].takes_segments = takes_segments;
    }
    settings.buffer = input.pick({kibibytes(1024), kibibytes(160), kibibytes(16)});
    settings.pfc.enabled = !input.rarely();
    settings.trim = {.enabled = input.flag(), .depth = input.pick({Bytes{1024}, Bytes{9000}})};
    settings.class_ecn = {{10, {.kmin = Bytes{100}, .kmax = Bytes{100}}}};
    if (input.flag()) {
        settings.priority_weights = {1, 2, 0, 4, 0, 0, 0, 0};
    }
    return settings;
}

/// Between a host below the switch and one that is far, near, or a group.
struct Flow {
    PortId host = 0;
    Headers up;
    bool is_to_group = false;
    /// Of the next request, upward and downward.
    std::array<std::uint32_t, 2> psn{};
};

Flow draw_flow(Input& input) {
    const auto host = input.below<PortId>(2);
    Flow flow{host, test::to_group(host)};
    flow.up.destination_mac = test::switch_mac;
    flow.up.traffic_class = traffic_class(input.pick<std::uint8_t>({26, 26, 10}), Ecn::ect0);
    flow.up.source_port += input.byte();
    const std::uint32_t kind = input.below(6);
    flow.is_to_group = kind == 5;
    if (kind == 4) {
        flow.up.source = ip(host == 0 ? "2001:db8::10" : "2001:db8::11");
        flow.up.destination = ip("2001:db8:1::10");
    } else if (!flow.is_to_group) {
        flow.up.destination = ip(input.pick({"198.18.1.10", "198.18.1.10", "198.18.2.10", "198.18.0.11"}));
        flow.psn.fill(input.pick({0U, Psn::mask - 8}));
    }
    return flow;
}

class Run {
public:
    Run(Input& input, const Settings& settings)
        : input_(input),
          has_hosts_(!settings.gateways.empty()),
          rig_(settings, {.max_packets = input.pick({UINT32_MAX, 600U}), .spare_packets = 64}) {
        std::ranges::generate(flows_, [&] { return draw_flow(input); });
    }

    void step() {
        const std::uint32_t choice = input_.below(16);
        const std::uint32_t index = input_.below(flows_.size());
        Flow& flow = flows_[index];
        const bool is_down = input_.flag();
        const PortId port = is_down ? first_uplink + input_.below<PortId>(uplinks) : flow.host;
        const Aim aim{.qpn = flow.is_to_group ? group_qpn : 0x11 + index + (is_down ? 0 : 0x10),
                      .request_psn = flow.psn[is_down ? 1 : 0],
                      .response_psn = flow.psn[is_down ? 0 : 1] - 1};
        if (choice < 4) {
            send_requests(port, headers_of(flow, is_down), aim.qpn, flow.psn[is_down ? 1 : 0]);
        } else if (choice < 8) {
            inject(port, at_times_tagged(port, forge_roce(input_, headers_of(flow, is_down), aim)));
        } else if (choice < 10) {
            check(rig_.run_for(input_.span()));
        } else if (choice == 10) {
            inject(first_uplink + input_.below<PortId>(uplinks), control_about(flow, 0x21 + index));
        } else if (choice == 11) {
            inject(port, cm_frame(headers_of(flow, is_down), draw_cm(aim)));
        } else if (choice == 12) {
            inject(port, sent_.recall(input_));
        } else if (choice < 15) {
            inject(port, forge_other(input_, stray_headers()));
        } else if (input_.rarely()) {
            rig_.set_routes({{test::prefix("0.0.0.0/0"), {first_uplink, port_count - 1}}});
        } else {
            check(rig_.set_link(port, input_.flag()));
        }
    }

    void finish() {
        // A switch that has lost a route goes on saying so.
        for (PortId port = 0; port < port_count; ++port) {
            check(rig_.set_link(port, true));
        }
        check(rig_.run_until_idle());
        require(rig_.held_packets() == 0, "a switch at rest holds no packet");
    }

private:
    Headers headers_of(const Flow& flow, bool is_down) {
        Headers headers = flow.up;
        if (is_down) {
            headers.source_mac = test::spine_mac(first_uplink);
            headers.source = flow.is_to_group ? ip("198.18.1.10") : flow.up.destination;
            headers.destination = flow.is_to_group ? flow.up.destination : flow.up.source;
        }
        headers.traffic_class = input_.mostly(headers.traffic_class);
        return headers;
    }

    Headers stray_headers() {
        const auto addresses = input_.flag() ? std::array{"198.18.0.1", "198.18.0.11", "198.18.0.12",
                                                          "198.18.1.1", "192.0.2.1",   "192.0.2.2"}
                                             : std::array{"2001:db8::1",   "2001:db8::11", "2001:db8::12",
                                                          "2001:db8:1::1", "ff02::1",      "::"};
        const std::array macs{test::switch_mac, mac(1), mac(2), mac(0x400 + input_.byte()),
                              MacAddress::broadcast()};
        return {.source_mac = input_.one_of(macs),
                .destination_mac = input_.one_of(macs),
                .vlan = input_.pick<std::optional<std::uint16_t>>({std::nullopt, std::nullopt, 0, 10}),
                .source = ip(input_.one_of(addresses)),
                .destination = ip(input_.one_of(addresses)),
                .traffic_class = input_.byte(),
                .hop_limit = input_.pick<std::uint8_t>({64, 255, 1, 2})};
    }

    /// A run of PSNs with gaps, as one burst.
    void send_requests(PortId port, const Headers& headers, Qpn qpn, std::uint32_t& psn) {
        const FrameBytes payload(input_.pick({64, 1024, 4096}));
        const std::uint32_t stride = input_.pick({1U, 1U, 2U, 4U});
        const Opcode opcode = input_.pick({Opcode::write_middle, Opcode::send_only, Opcode::write_only});
        const auto attempt = input_.below<Attempt>(4);
        psn = input_.near(psn);
        std::vector<FrameBytes> burst(1 + input_.below(input_.rarely() ? 64 : 6));
        for (FrameBytes& frame : burst) {
            frame = at_times_tagged(
                port,
                test::roce_frame(headers, with_attempt(Bth::make(opcode, qpn, Psn{psn}), attempt), payload));
            psn += stride;
        }
        check(rig_.inject(port, burst));
    }

    FrameBytes at_times_tagged(PortId port, FrameBytes frame) {
        if ((has_hosts_ && port < first_uplink) || !input_.flag()) {
            return frame;
        }
        PathTag tag{.kind = input_.pick({Gemma::tag_kind, ConWeave::tag_kind, Conga::tag_kind})};
        // Roles, phases, epochs and paths are all small numbers.
        std::uint32_t fields = input_.any<std::uint16_t>();
        for (std::byte& field : tag.body) {
            field = static_cast<std::byte>(fields & 3);
            fields >>= 2;
        }
        return tagged(std::move(frame), tag);
    }

    FrameBytes control_about(const Flow& flow, Qpn qpn) {
        FrameBytes own = test::roce_frame(flow.up, Bth::make(Opcode::write_middle, qpn, Psn{}), {});
        ControlBody body{.kind = input_.below<ControlBody::Kind>(6),
                         .scope = input_.below<ControlBody::Scope>(4),
                         .serial = input_.mostly(input_.below<std::uint8_t>(4)),
                         .value = Be32{input_.mostly(input_.pick({0U, 1U, 3U, 500U}))},
                         .flow = Be64{flow_key(test::parsed(own))}};
        constexpr std::uint8_t control_protocol = 253;
        return tagged(test::ip_frame(headers_of(flow, true), control_protocol,
                                     {bytes_of(body).begin(), bytes_of(body).end()}),
                      {.kind = PathTag::Kind::control});
    }

    /// Themis learns of connections from these.
    CmMessage draw_cm(const Aim& aim) {
        return {
            .kind = input_.pick({CmKind::request, CmKind::reply, CmKind::disconnect_request, CmKind::reject}),
            .local_id = input_.below(2),
            .remote_id = input_.below(2),
            .qpn = aim.qpn ^ 0x30,
            .starting_psn = Psn{input_.near(aim.response_psn + 1)},
            .path_mtu = 1024};
    }

    void inject(PortId port, FrameBytes frame) {
        frame = at_times_damaged(input_, std::move(frame));
        Frame view{};
        const bool parses = parse_past_path_tag(frame.data(), static_cast<std::uint32_t>(frame.size()),
                                                view) == ParseError::none;
        has_seen_bad_icrc_ |= parses && !is_sound(frame);
        check(rig_.inject(port, to_fenced_packet(rig_.pool(), frame)));
    }

    void check(test::Output output) {
        for (test::Sent& sent : output) {
            Frame view{};
            require(parse_past_path_tag(sent.frame.data(), sent.length, view) == ParseError::none,
                    "no malformed frame leaves");
            require(has_seen_bad_icrc_ || is_sound(sent.frame), "the switch spoils no ICRC");
            require(!has_hosts_ || sent.port >= first_uplink || !has_path_tag(sent.frame.data(), sent.length),
                    "no host sees a path tag");
            // As another switch would send it to this one.
            view_as<EthernetHeader>(sent.frame.data()).destination = test::switch_mac;
            if (view.is_ipv4()) {
                std::swap(view.ipv4().source, view.ipv4().destination);
                mend(sent.frame);
            }
            sent_.add(sent.frame);
        }
    }

    Input& input_;
    bool has_hosts_;
    test::Rig rig_;
    std::array<Flow, 4> flows_;
    History sent_;
    bool has_seen_bad_icrc_ = false;
};

}  // namespace

std::vector<std::string> seeds() {
    return random_seeds();
}

void run(Input& input) {
    GTEST_FLAG_SET(throw_on_failure, true);
    Run steps{input, draw_settings(input)};
    while (!input.empty()) {
        steps.step();
    }
    steps.finish();
}

}  // namespace spindrift::fuzz
