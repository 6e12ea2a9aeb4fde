#include "tests/fuzz/forge.hpp"

#include <sanitizer/asan_interface.h>

#include "common/net/telemetry.hpp"
#include "common/wire/group_message.hpp"
#include "common/wire/icmp.hpp"
#include "common/wire/icrc.hpp"
#include "common/wire/pfc.hpp"
#include "common/wire/selective_ack.hpp"

namespace spindrift::fuzz {
namespace {

using namespace wire;

template <typename T>
void append(FrameBytes& bytes, const T& header) {
    bytes.resize(bytes.size() + sizeof header);
    store(&bytes[bytes.size() - sizeof header], header);
}

Opcode draw_opcode(Input& input) {
    const std::uint32_t choice = input.below(32);
    if (choice <= static_cast<std::uint32_t>(Opcode::fetch_add)) {
        return static_cast<Opcode>(choice);
    }
    if (choice < 29) {
        return Opcode::acknowledge;
    }
    return input.pick({Opcode::receipt, Opcode::trimmed, Opcode::receipt, Opcode::cnp, Opcode::ud_send_only,
                       Opcode::ud_send_only_immediate, input.any<Opcode>()});
}

Syndrome draw_syndrome(Input& input) {
    const auto usual = input.pick(
        {Syndrome::ack, Syndrome::sequence_error, Syndrome::ack, Syndrome::sequence_error, rnr_nak(1)});
    return input.mostly(usual);
}

std::uint32_t draw_length(Input& input, OpcodeTraits traits, std::uint32_t path_mtu) {
    if (input.rarely()) {
        return input.below(4200);
    }
    const bool has_payload = traits.kind == PacketKind::send || traits.kind == PacketKind::write ||
                             traits.kind == PacketKind::read_response || traits.kind == PacketKind::datagram;
    if (!has_payload) {
        return 0;
    }
    return traits.last && input.flag() ? input.below(path_mtu) : path_mtu;
}

/// The IP header behind any tags, without regard for its lengths. Its `data` is null if there is none.
Frame find_ip(std::span<std::byte> bytes) {
    const auto length = static_cast<std::uint32_t>(bytes.size());
    const std::uint32_t skipped = has_path_tag(bytes.data(), length) ? sizeof(PathTag) : 0;
    if (length < skipped + sizeof(EthernetHeader) + sizeof(VlanTag) + sizeof(Ipv4Header)) {
        return {};
    }
    Frame frame{.data = bytes.data() + skipped, .network_offset = sizeof(EthernetHeader)};
    if (frame.type() == ethertype::vlan) {
        frame.network_offset += sizeof(VlanTag);
    }
    if (frame.type() != ethertype::ipv4 && frame.type() != ethertype::ipv6) {
        return {};
    }
    frame.network = frame.type() == ethertype::ipv4 ? Network::ipv4 : Network::ipv6;
    return frame;
}

/// Makes the IP and UDP lengths reach to the frame's end.
void mend_lengths(std::span<std::byte> bytes) {
    const Frame frame = find_ip(bytes);
    if (frame.data == nullptr) {
        return;
    }
    const std::span datagram = bytes.subspan(frame.data + frame.network_offset - bytes.data());
    const std::size_t header_length = frame.is_ipv4() ? frame.ipv4().header_length() : sizeof(Ipv6Header);
    if (datagram.size() < std::max(header_length, sizeof(Ipv4Header)) + sizeof(UdpHeader)) {
        return;
    }
    const Be16 payload_length{static_cast<std::uint16_t>(datagram.size() - header_length)};
    if (frame.is_ipv4()) {
        frame.ipv4().total_length.set(static_cast<std::uint16_t>(datagram.size()));
    } else {
        frame.ipv6().payload_length = payload_length;
    }
    if (frame.protocol() == ip_protocol::udp) {
        view_as<UdpHeader>(&datagram[header_length]).length = payload_length;
    }
}

void mend_transport(const Frame& frame) {
    const std::span payload = frame.ip_payload();
    const bool is_icmp = frame.protocol() == (frame.is_ipv4() ? ip_protocol::icmp : ip_protocol::icmpv6);
    if (payload.size() < sizeof(UdpHeader) || (!is_icmp && frame.protocol() != ip_protocol::udp)) {
        return;
    }
    Be16& checksum = is_icmp ? view_as<IcmpHeader>(payload.data()).checksum : frame.udp().checksum;
    checksum.set(0);
    const std::uint64_t pseudo_header = sum_pseudo_header(
        frame.source(), frame.destination(), frame.protocol(), static_cast<std::uint16_t>(payload.size()));
    checksum = checksum_of(sum_words(payload) + (is_icmp && frame.is_ipv4() ? 0 : pseudo_header));
}

void add_ip_option(FrameBytes& bytes) {
    if (const Frame frame = find_ip(bytes); frame.is_ipv4()) {
        constexpr std::byte no_operation{1};
        ++frame.ipv4().version_and_length;
        const std::size_t end = frame.data - bytes.data() + frame.network_offset + sizeof(Ipv4Header);
        bytes.insert(bytes.begin() + static_cast<std::ptrdiff_t>(end), 4, no_operation);
        mend_lengths(bytes);
        mend(bytes);
    }
}

}  // namespace

FrameBytes forge_roce(Input& input, const Headers& headers, const Aim& aim) {
    const Opcode opcode = draw_opcode(input);
    const OpcodeTraits kind = traits(opcode);
    const bool is_answer = kind.kind >= PacketKind::receipt ? input.flag() : kind.is_response();
    const Psn psn{input.near(is_answer ? aim.response_psn : aim.request_psn)};
    const std::uint32_t length = draw_length(input, kind, aim.path_mtu);
    const auto address = [&] {
        return Be64{input.mostly<std::uint64_t>(input.below(aim.memory_size) & ~7U)};
    };

    FrameBytes body;
    if (kind.aeth) {
        append(body, Aeth::make(draw_syndrome(input), 0));
    } else if (kind.kind == PacketKind::atomic) {
        append(body, AtomicEth{address(), Be32{input.mostly(aim.key)}, Be64{input.byte()}, Be64{0}});
    } else if (kind.kind >= PacketKind::receipt) {
        append(body, ReceiptEth{input.byte(), input.byte(), Be16{0}, Be32{input.near(psn.value())}});
    } else if (kind.kind == PacketKind::datagram) {
        append(body, Deth{Be32{input.mostly(aim.key)}, Be32{aim.qpn}});
    } else if (kind.first && (kind.kind == PacketKind::write || kind.kind == PacketKind::read_request)) {
        const bool is_whole = kind.last && kind.kind == PacketKind::write;
        const std::uint32_t total = is_whole ? length : aim.path_mtu * (2 + input.below(6));
        append(body, Reth{address(), Be32{input.mostly(aim.key)}, Be32{input.near(total)}});
    }
    body.resize(kind.extension_length);
    if (opcode == Opcode::acknowledge && input.flag()) {
        append(body,
               SackEth::make(Psn{input.near(psn.value() + 4)}, input.mostly<std::uint64_t>(input.byte()),
                             input.mostly<std::uint64_t>(input.byte())));
    }
    const std::uint32_t asks = input.flag() ? input.below(16) * bth_bit::wants_receipt : 0;
    if ((asks & bth_bit::has_telemetry) != 0 && !input.rarely()) {
        Telemetry telemetry{.path = Be16{input.byte()}};
        std::ranges::generate(telemetry.hops, [&] { return std::bit_cast<Hop>(input.any<std::uint64_t>()); });
        append(body, telemetry);
    }
    body.resize(body.size() + length + padding_for(length), std::byte{0x5a});
    const Qpn qpn = input.mostly(aim.qpn) & Psn::mask;
    const std::uint8_t marks = input.byte();
    Bth bth = Bth::make(opcode, qpn, psn, padding_for(length), (marks & 1) != 0);
    set_bits(bth, asks);
    return test::roce_frame(headers, with_attempt(bth, static_cast<Attempt>(marks >> 1 & 3)), body);
}

FrameBytes forge_other(Input& input, const Headers& headers) {
    switch (input.below(6)) {
        case 0:
            return test::neighbour_request(headers);
        case 1:
            return test::neighbour_reply(headers, input.flag());
        case 2:
            return test::echo_request(headers, input.below(2000));
        case 3:
            return test::udp_frame(headers, input.byte());
        case 4:
            return test::icmp_frame(headers, input.byte(), 0, 0, test::pattern(input.byte()));
        default: {
            PfcFrame pause = PfcFrame::from(headers.source_mac);
            const std::size_t priority = input.flag() ? input.below(priority_count) : 3;
            pause.pause(priority, input.pick<std::uint16_t>({0, 100, 0xffff}));
            return {bytes_of(pause).begin(), bytes_of(pause).end()};
        }
    }
}

FrameBytes cm_frame(const Headers& headers, const CmMessage& message) {
    FrameBytes body;
    append(body, Deth{Be32{management_queue_key}, Be32{management_qpn}});
    body.resize(sizeof(Deth) + mad_length);
    encode(message, std::span{body}.last<mad_length>());
    return test::roce_frame(headers, Bth::make(Opcode::ud_send_only, management_qpn, Psn{}), body);
}

FrameBytes group_frame(const Headers& headers, const FrameBytes& message) {
    FrameBytes datagram;
    const Be16 length{static_cast<std::uint16_t>(sizeof(UdpHeader) + message.size())};
    append(datagram, UdpHeader{Be16{group_port}, Be16{group_port}, length, Be16{0}});
    datagram.insert(datagram.end(), message.begin(), message.end());
    FrameBytes frame = test::ip_frame(headers, ip_protocol::udp, datagram);
    mend(frame);
    return frame;
}

FrameBytes tagged(FrameBytes frame, const PathTag& tag) {
    const auto bytes = std::as_bytes(std::span{&tag, 1});
    frame.insert(frame.begin() + offsetof(EthernetHeader, type), bytes.begin(), bytes.end());
    return frame;
}

void mend(std::span<std::byte> frame) {
    if (const Frame ip = find_ip(frame); ip.is_ipv4()) {
        const std::span datagram = frame.subspan(ip.data + ip.network_offset - frame.data());
        ip.ipv4().checksum.set(0);
        ip.ipv4().checksum = checksum_of(
            sum_words(datagram.first(std::min<std::size_t>(datagram.size(), ip.ipv4().header_length()))));
    }
    Frame view{};
    if (parse_past_path_tag(frame.data(), static_cast<std::uint32_t>(frame.size()), view) !=
        ParseError::none) {
        return;
    }
    if (view.is_roce) {
        write_icrc(view);
    } else if (view.is_ip()) {
        mend_transport(view);
    }
}

void damage(Input& input, std::span<std::byte> frame) {
    // The longer reach is to the end of a CM message.
    input.scramble(frame.first(std::min<std::size_t>(frame.size(), input.flag() ? 360 : 100)));
    if (!input.rarely()) {
        mend(frame);
    }
}

FrameBytes at_times_damaged(Input& input, FrameBytes frame) {
    const std::uint8_t choice = input.byte();
    if (choice >= 244) {
        frame.resize(input.below(frame.size() + 64));
        if (input.flag()) {
            mend_lengths(frame);
            mend(frame);
        }
    } else if (choice >= 240) {
        add_ip_option(frame);
    } else if (choice >= 216) {
        damage(input, frame);
    }
    return frame;
}

bool is_sound(std::span<std::byte> frame) {
    Frame view{};
    return parse_past_path_tag(frame.data(), static_cast<std::uint32_t>(frame.size()), view) ==
               ParseError::none &&
           (!view.is_roce || icrc_is_valid(view));
}

Packet to_fenced_packet(PacketPool& pool, const FrameBytes& frame) {
    const Packet packet = test::to_packet(pool, frame);
    // Engines copy RoCEv2 headers in pieces of a fixed length, for which every buffer has room.
    Frame view{};
    parse_past_path_tag(packet.data(), packet.length(), view);
    const std::uint32_t open = std::max(packet.length(), view.is_roce ? PacketPool::small_capacity : 0);
    ASAN_POISON_MEMORY_REGION(packet.data() + open, packet.mbuf()->buf_len - packet.headroom() - open);
    return packet;
}

void History::add(std::span<const std::byte> frame) {
    constexpr std::size_t most = 32;
    if (frames_.size() == most) {
        frames_.erase(frames_.begin());
    }
    frames_.emplace_back(frame.begin(), frame.end());
}

FrameBytes History::recall(Input& input) const {
    return frames_.empty() ? FrameBytes{} : frames_[frames_.size() - 1 - input.below(frames_.size())];
}

}  // namespace spindrift::fuzz
