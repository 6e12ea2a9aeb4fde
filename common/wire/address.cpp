#include "common/wire/address.hpp"

#include <algorithm>
#include <charconv>
#include <cstdio>

#include <arpa/inet.h>

namespace spindrift::wire {
namespace {

std::optional<std::uint8_t> parse_octet(std::string_view text, int base) {
    std::uint8_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    return error == std::errc{} && end == text.end() ? std::optional{value} : std::nullopt;
}

}  // namespace

std::optional<MacAddress> MacAddress::parse(std::string_view text) {
    if (text.size() != 17) {
        return std::nullopt;
    }
    MacAddress address{};
    for (std::size_t i = 0; i < address.octets.size(); ++i) {
        const auto octet = parse_octet(text.substr(i * 3, 2), 16);
        if (!octet || (i > 0 && text[i * 3 - 1] != ':' && text[i * 3 - 1] != '-')) {
            return std::nullopt;
        }
        address.octets[i] = *octet;
    }
    return address;
}

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
    if (text.find('\0') != std::string_view::npos) {
        return std::nullopt;
    }
    const std::string terminated{text};
    if (Be32 v4{}; inet_pton(AF_INET, terminated.c_str(), &v4) == 1) {
        return from_v4(v4);
    }
    if (IpAddress v6{}; inet_pton(AF_INET6, terminated.c_str(), v6.octets.data()) == 1) {
        return v6;
    }
    return std::nullopt;
}

std::optional<IpPrefix> IpPrefix::parse(std::string_view text) {
    const std::size_t slash = text.find('/');
    if (slash == std::string_view::npos) {
        return std::nullopt;
    }
    const auto address = IpAddress::parse(text.substr(0, slash));
    const auto length = parse_octet(text.substr(slash + 1), 10);
    if (!address || !length || *length > (address->is_v4() ? 32 : 128)) {
        return std::nullopt;
    }
    return IpPrefix{*address, *length};
}

IpAddress IpPrefix::network() const {
    IpAddress masked = address;
    int bits = length + (address.is_v4() ? 96 : 0);
    for (std::uint8_t& octet : masked.octets) {
        octet &= static_cast<std::uint8_t>(0xff00 >> std::clamp(bits, 0, 8));
        bits -= 8;
    }
    return masked;
}

bool IpPrefix::contains(const IpAddress& other) const {
    if (other.is_v4() != address.is_v4()) {
        return false;
    }
    const std::uint64_t high = swap_bytes(address.word(0) ^ other.word(0));
    const std::uint64_t low = swap_bytes(address.word(1) ^ other.word(1));
    const int common_bits = high != 0 ? std::countl_zero(high) : 64 + std::countl_zero(low);
    return common_bits >= length + (address.is_v4() ? 96 : 0);
}

std::string to_string(const MacAddress& address) {
    const auto& o = address.octets;
    std::array<char, 18> text{};
    std::snprintf(text.data(), text.size(), "%02x:%02x:%02x:%02x:%02x:%02x", o[0], o[1], o[2], o[3], o[4],
                  o[5]);
    return text.data();
}

std::string to_string(const IpAddress& address) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    const bool v4 = address.is_v4();
    inet_ntop(v4 ? AF_INET : AF_INET6, &address.octets[v4 ? 12 : 0], text.data(), text.size());
    return text.data();
}

std::string to_string(const IpPrefix& prefix) {
    return to_string(prefix.address) + '/' + std::to_string(prefix.length);
}

}  // namespace spindrift::wire
