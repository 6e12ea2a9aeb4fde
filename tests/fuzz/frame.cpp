// The frame parser, and every decoder behind it. The input is one frame.
// Also checks that views lie inside the frame, that messages survive being encoded again, and that a patched
// ICRC keeps its verdict.
#include "common/net/control_frames.hpp"
#include "common/net/group_message.hpp"
#include "common/wire/icrc.hpp"
#include "common/wire/icrc_patch.hpp"
#include "common/wire/pfc.hpp"
#include "tests/fuzz/forge.hpp"
#include "tests/fuzz/target.hpp"

namespace spindrift::fuzz {
namespace {

using namespace wire;

void require_inside(std::span<const std::byte> part, const FrameBytes& frame) {
    require(part.data() >= frame.data() && part.size() <= frame.size() &&
                part.data() + part.size() <= frame.data() + frame.size(),
            "a view lies inside its frame");
}

void check_roce(const Frame& frame, const FrameBytes& bytes) {
    require_inside({frame.payload(), frame.payload_length()}, bytes);
    if (const auto message = decode_cm(frame); message && message->kind != CmKind::request) {
        std::array<std::byte, mad_length> mad{};
        encode(*message, mad);
        require(decode_cm(mad) == message, "a CM message survives being encoded again");
    }
    const bool was_valid = icrc_is_valid(frame);
    frame.set_traffic_class(static_cast<std::uint8_t>(~frame.traffic_class()));
    patch_word(frame, frame.extension_offset() - sizeof(Be32), 0x12345678);
    require(icrc_is_valid(frame) == was_valid, "a switch's changes keep the verdict of the ICRC");
}

void check_udp(const Frame& frame, FrameBytes& bytes) {
    rte_mbuf mbuf{};
    const Packet whole{&mbuf};
    whole.set_length(static_cast<std::uint32_t>(bytes.size()));
    const auto payload = udp_payload(whole, frame);
    if (!payload) {
        return;
    }
    require_inside(*payload, bytes);
    if (const auto message = GroupMessage::decode(*payload); message && message->is_valid) {
        require(std::ranges::equal(message->encode(), *payload),
                "a group message survives being encoded again");
    }
}

void check(FrameBytes bytes) {
    if (const PfcFrame* pause = PfcFrame::parse(bytes)) {
        require_inside(std::as_bytes(std::span{pause->quanta}), bytes);
    }
    Frame frame{};
    if (parse_past_path_tag(bytes.data(), static_cast<std::uint32_t>(bytes.size()), frame) !=
        ParseError::none) {
        return;
    }
    if (const ArpMessage* arp = ArpMessage::parse(frame, bytes.data() + bytes.size() - frame.data)) {
        require_inside(std::as_bytes(std::span{arp, 1}), bytes);
    }
    if (!frame.is_ip()) {
        return;
    }
    require_inside(frame.ip_payload(), bytes);
    if (const auto icmp = IcmpMessage::parse(frame)) {
        require_inside(icmp->body, bytes);
        require(!Discovery::parse(frame, *icmp) || !frame.is_ipv4(), "neighbour discovery is IPv6");
    }
    if (frame.is_roce) {
        check_roce(frame, bytes);
    } else if (udp_port_of(frame)) {
        check_udp(frame, bytes);
    }
}

}  // namespace

std::vector<std::string> seeds() {
    std::vector<std::string> all;
    const auto add = [&](const FrameBytes& frame) {
        all.emplace_back(reinterpret_cast<const char*>(frame.data()), frame.size());
    };
    for (const std::string& choices : random_seeds()) {
        Input input{choices};
        const bool is_v6 = input.flag();
        const Headers headers{.source_mac = test::mac(1),
                              .destination_mac = test::mac(2),
                              .vlan = input.flag() ? std::optional<std::uint16_t>{10} : std::nullopt,
                              .source = test::ip(is_v6 ? "2001:db8::10" : "198.18.0.10"),
                              .destination = test::ip(is_v6 ? "2001:db8::11" : "198.18.0.11")};
        add(forge_other(input, headers));
        add(at_times_damaged(input, test::roce_frame(headers)));
        add(tagged(forge_roce(input, headers, {}), {}));
        add(cm_frame(headers, {.kind = static_cast<CmKind>(0x10 + input.below(9)), .path_mtu = 1024}));
        GroupMessage message{.kind = static_cast<GroupKind>(1 + input.below(10)),
                             .group = test::ip(is_v6 ? "2001:db8::99" : "198.19.0.1"),
                             .members = {{headers.source, 17}, {headers.destination, 18}}};
        message.members.resize(input.below(3));
        add(group_frame(headers, message.encode()));
    }
    return all;
}

void run(Input& input) {
    const auto bytes = std::as_bytes(std::span{input.rest().substr(0, UINT16_MAX)});
    FrameBytes frame{bytes.begin(), bytes.end()};
    check(frame);
    mend(frame);
    check(frame);
}

}  // namespace spindrift::fuzz
