// Polynomials are reflected, as in the CRC's register: bit 31 is x^0.
#include "common/wire/icrc_patch.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace spindrift::wire {
namespace {

constexpr std::uint32_t polynomial = 0xedb88320;
constexpr std::uint32_t one = 0x80000000;

constexpr std::uint32_t times_x(std::uint32_t value, std::uint32_t power) {
    for (; power > 0; --power) {
        value = value >> 1 ^ ((value & 1) != 0 ? polynomial : 0);
    }
    return value;
}

constexpr std::uint64_t carryless_product(std::uint32_t left, std::uint32_t right) {
    std::uint64_t product = 0;
    for (int bit = 0; bit < 32; ++bit) {
        product ^= (std::uint64_t{left} << bit) * (right >> bit & 1);
    }
    return product;
}

/// For each byte of a word: that byte times x^32.
constexpr auto overflow = [] {
    std::array<std::array<std::uint32_t, 256>, 4> tables{};
    for (std::uint32_t place = 0; place < 4; ++place) {
        for (std::uint32_t byte = 0; byte < 256; ++byte) {
            tables[place][byte] = times_x(byte << 8 * place, 32);
        }
    }
    return tables;
}();

constexpr std::uint32_t reduce(std::uint64_t product) {
    product <<= 1;
    return static_cast<std::uint32_t>(product >> 32) ^ overflow[0][product & 0xff] ^
           overflow[1][product >> 8 & 0xff] ^ overflow[2][product >> 16 & 0xff] ^
           overflow[3][product >> 24 & 0xff];
}

/// x to the power of 8 * n * `step`.
constexpr std::array<std::uint32_t, 256> powers(std::uint32_t step) {
    const std::uint32_t factor = times_x(one, 8 * step);
    std::array<std::uint32_t, 256> table{one};
    for (std::size_t n = 1; n < table.size(); ++n) {
        table[n] = reduce(carryless_product(table[n - 1], factor));
    }
    return table;
}

constexpr auto low_powers = powers(1);
constexpr auto high_powers = powers(256);

#if defined(__x86_64__)
[[gnu::target("pclmul")]] std::uint32_t multiply_by_instruction(std::uint32_t left, std::uint32_t right) {
    return reduce(
        _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128(left), _mm_cvtsi64_si128(right), 0)));
}
#endif

std::uint32_t multiply(std::uint32_t left, std::uint32_t right) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("pclmul")) [[likely]] {
        return multiply_by_instruction(left, right);
    }
#endif
    return reduce(carryless_product(left, right));
}

}  // namespace

std::uint32_t icrc_difference(std::uint32_t difference, std::uint32_t distance) {
    return multiply(difference, multiply(low_powers[distance & 0xff], high_powers[distance >> 8 & 0xff]));
}

}  // namespace spindrift::wire
