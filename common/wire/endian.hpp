// Unaligned big-endian fields that refuse implicit conversion, and views of bytes as headers.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace spindrift::wire {

static_assert(std::endian::native == std::endian::little, "the word-wide header checks assume little-endian");

/// Reads an unaligned value in the CPU's byte order.
template <typename T>
T load(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <typename T>
void store(void* to, const T& value) {
    std::memcpy(to, &value, sizeof value);
}

constexpr std::uint16_t swap_bytes(std::uint16_t value) {
    return __builtin_bswap16(value);
}
constexpr std::uint32_t swap_bytes(std::uint32_t value) {
    return __builtin_bswap32(value);
}
constexpr std::uint64_t swap_bytes(std::uint64_t value) {
    return __builtin_bswap64(value);
}

template <typename T>
class [[gnu::packed, gnu::may_alias]] BigEndian {
public:
    BigEndian() = default;
    constexpr explicit BigEndian(T value) : swapped_(swap_bytes(value)) {}

    constexpr T get() const { return swap_bytes(swapped_); }
    constexpr void set(T value) { swapped_ = swap_bytes(value); }

    /// The bytes as they lie on the wire: enough to hash, sum or compare them.
    constexpr T raw() const { return swapped_; }
    constexpr void set_raw(T raw) { swapped_ = raw; }

    constexpr bool operator==(const BigEndian& other) const { return swapped_ == other.swapped_; }

private:
    T swapped_;
};

using Be16 = BigEndian<std::uint16_t>;
using Be32 = BigEndian<std::uint32_t>;
using Be64 = BigEndian<std::uint64_t>;

template <typename T>
concept Header = std::is_trivially_copyable_v<T> && alignof(T) == 1;

/// The caller has checked that the header fits.
template <Header T>
T& view_as(std::byte* at) {
    return *reinterpret_cast<T*>(at);
}

template <Header T>
const T& view_as(const std::byte* at) {
    return *reinterpret_cast<const T*>(at);
}

}  // namespace spindrift::wire
