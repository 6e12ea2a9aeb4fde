// Ethernet and IP addresses, and their text forms.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/wire/endian.hpp"

namespace spindrift::wire {

struct MacAddress {
    std::array<std::uint8_t, 6> octets;

    static constexpr MacAddress broadcast() { return {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}}; }
    static std::optional<MacAddress> parse(std::string_view text);

    /// Multicast or broadcast.
    constexpr bool is_group() const { return (octets[0] & 1) != 0; }

    /// The 48 bits as one word, to compare and hash.
    std::uint64_t word() const {
        return load<std::uint32_t>(octets.data()) | std::uint64_t{load<std::uint16_t>(&octets[4])} << 32;
    }

    bool operator==(const MacAddress& other) const { return word() == other.word(); }
};

/// An IPv6 address, or an IPv4 address mapped into ::ffff:0:0/96. This is also a RoCEv2 GID.
struct IpAddress {
    std::array<std::uint8_t, 16> octets;

    static IpAddress from_v4(Be32 address) {
        IpAddress mapped{};
        store(&mapped.octets[8], v4_marker | std::uint64_t{address.raw()} << 32);
        return mapped;
    }
    static std::optional<IpAddress> parse(std::string_view text);

    bool is_v4() const { return word(0) == 0 && static_cast<std::uint32_t>(word(1)) == v4_marker; }
    Be32 v4() const { return load<Be32>(&octets[12]); }
    bool is_unspecified() const { return is_v4() ? v4().raw() == 0 : (word(0) | word(1)) == 0; }
    bool is_multicast() const { return is_v4() ? octets[12] >> 4 == 0xe : octets[0] == 0xff; }
    std::uint64_t word(std::size_t half) const { return load<std::uint64_t>(&octets[half * 8]); }

    bool operator==(const IpAddress& other) const {
        return ((word(0) ^ other.word(0)) | (word(1) ^ other.word(1))) == 0;
    }
    std::strong_ordering operator<=>(const IpAddress& other) const {
        const std::size_t half = word(0) != other.word(0) ? 0 : 1;
        return swap_bytes(word(half)) <=> swap_bytes(other.word(half));
    }

private:
    static constexpr std::uint32_t v4_marker = 0xffff0000;
};

/// An address with a prefix length: a route's prefix, or an interface's address and subnet.
struct IpPrefix {
    IpAddress address{};
    std::uint8_t length = 0;  ///< Up to 32 for IPv4, and 128 for IPv6.

    static std::optional<IpPrefix> parse(std::string_view text);

    /// The address with its host bits cleared.
    IpAddress network() const;
    bool contains(const IpAddress& other) const;

    bool operator==(const IpPrefix&) const = default;
};

std::string to_string(const MacAddress& address);
std::string to_string(const IpAddress& address);
std::string to_string(const IpPrefix& prefix);

}  // namespace spindrift::wire
