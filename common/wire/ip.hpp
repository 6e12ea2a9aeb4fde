// IPv4, IPv6 and UDP headers, and the Internet checksum.
#pragma once

#include <span>

#include "common/wire/address.hpp"

namespace spindrift::wire {

namespace ip_protocol {
inline constexpr std::uint8_t icmp = 1;
inline constexpr std::uint8_t tcp = 6;
inline constexpr std::uint8_t udp = 17;
inline constexpr std::uint8_t icmpv6 = 58;
}  // namespace ip_protocol

enum class Ecn : std::uint8_t { not_ect, ect1, ect0, ce };

/// IPv4's TOS byte and IPv6's traffic class.
constexpr std::uint8_t traffic_class(std::uint8_t dscp, Ecn ecn) {
    return static_cast<std::uint8_t>(dscp << 2 | static_cast<std::uint8_t>(ecn));
}

/// Folds a sum of words, taken in any one byte order, into a 16-bit one's-complement sum in that order.
constexpr std::uint16_t fold_sum(std::uint64_t sum) {
    const auto half = static_cast<std::uint32_t>((sum + std::rotr(sum, 32)) >> 32);
    return static_cast<std::uint16_t>((half + std::rotr(half, 16)) >> 16);
}

/// An unfolded sum of `bytes`, to add to others and give to `fold_sum`.
std::uint64_t sum_words(std::span<const std::byte> bytes);

/// The unfolded sum of the pseudo-header that UDP, TCP and ICMPv6 checksums cover.
std::uint64_t sum_pseudo_header(const IpAddress& source, const IpAddress& destination, std::uint8_t protocol,
                                std::uint16_t length);

inline Be16 checksum_of(std::uint64_t sum) {
    Be16 checksum;
    checksum.set_raw(static_cast<std::uint16_t>(~fold_sum(sum)));
    return checksum;
}

struct Ipv4Header {
    static constexpr std::uint8_t without_options = 0x45;
    static constexpr Be16 dont_fragment{0x4000};

    std::uint8_t version_and_length;
    std::uint8_t tos;
    Be16 total_length;
    Be16 id;
    Be16 fragment;
    std::uint8_t ttl;
    std::uint8_t protocol;
    Be16 checksum;
    Be32 source;
    Be32 destination;

    std::uint32_t header_length() const { return (version_and_length & 0xfU) * 4; }
    bool is_fragment() const { return (fragment.raw() & Be16{0x3fff}.raw()) != 0; }

    /// The sum of the fixed 20 bytes.
    std::uint64_t sum() const {
        const auto* words = reinterpret_cast<const std::byte*>(this);
        return std::uint64_t{load<std::uint32_t>(words)} + load<std::uint32_t>(words + 4) +
               load<std::uint32_t>(words + 8) + source.raw() + destination.raw();
    }

    /// For a header without options.
    void compute_checksum() {
        checksum.set_raw(0);
        checksum = checksum_of(sum());
    }

    void decrement_ttl() {
        --ttl;
        patch_checksum(1, 0);
    }

    void set_tos(std::uint8_t value) {
        patch_checksum(static_cast<std::uint16_t>(tos << 8), static_cast<std::uint16_t>(value << 8));
        tos = value;
    }

    /// RFC 1624: one raw 16-bit word of the header went from `before` to `after`.
    void patch_checksum(std::uint16_t before, std::uint16_t after) {
        const std::uint32_t total = (checksum.raw() ^ 0xffffU) + (before ^ 0xffffU) + after;
        checksum.set_raw(static_cast<std::uint16_t>(~(total + std::rotr(total, 16)) >> 16));
    }
};
static_assert(sizeof(Ipv4Header) == 20);

struct Ipv6Header {
    Be32 version_class_label;
    Be16 payload_length;
    std::uint8_t next_header;
    std::uint8_t hop_limit;
    IpAddress source;
    IpAddress destination;

    static constexpr Be32 first_word(std::uint8_t traffic_class, std::uint32_t flow_label) {
        return Be32{6U << 28 | std::uint32_t{traffic_class} << 20 | flow_label};
    }
    std::uint32_t version() const { return version_class_label.get() >> 28; }
    std::uint8_t traffic_class() const { return static_cast<std::uint8_t>(version_class_label.get() >> 20); }
    std::uint32_t flow_label() const { return version_class_label.get() & 0xfffff; }
    void set_traffic_class(std::uint8_t value) { version_class_label = first_word(value, flow_label()); }
};
static_assert(sizeof(Ipv6Header) == 40);

struct IpContents {
    std::uint8_t protocol = 0;
    std::uint16_t payload_length = 0;
    std::uint8_t traffic_class = 0;
    std::uint8_t hop_limit = 64;
};

/// Of the addresses' version.
void write_ip_header(std::byte* at, const IpAddress& source, const IpAddress& destination,
                     const IpContents& contents);

struct UdpHeader {
    Be16 source_port;
    Be16 destination_port;
    Be16 length;
    Be16 checksum;
};

}  // namespace spindrift::wire
