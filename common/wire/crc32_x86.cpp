// CRC-32 by carry-less multiplication. A 128-bit block is "folded" onto one that lies d bits later by
// multiplying it with x^d mod P, which keeps the remainder and shortens the message.
#include "common/wire/crc32.hpp"

#ifdef __x86_64__

#include <algorithm>
#include <array>

#include <immintrin.h>

#include "common/wire/icrc_fours.hpp"

#define FOLDING_TARGET gnu::target("avx2,pclmul,vpclmulqdq")
#define WIDE_TARGET gnu::target("avx2,pclmul,vpclmulqdq,avx512f,bmi2")

namespace spindrift::wire {
namespace {

constexpr std::uint32_t polynomial = 0xedb88320;  // bit-reflected, as all constants here are

/// x^n mod P, shifted by the one bit that a reflected carry-less product loses.
constexpr std::int64_t power(int n) {
    std::uint32_t remainder = 1U << 31;
    for (; n < 0; ++n) {
        remainder = (remainder >> 31) != 0 ? (remainder ^ polynomial) << 1 | 1 : remainder << 1;
    }
    for (; n > 0; --n) {
        remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? polynomial : 0);
    }
    return std::int64_t{remainder} << 1;
}

template <unsigned bytes>
[[FOLDING_TARGET]] __m128i distance() {
    constexpr std::int64_t for_low_half = power(int{bytes} * 8 + 32);
    constexpr std::int64_t for_high_half = power(int{bytes} * 8 - 32);
    return _mm_set_epi64x(for_high_half, for_low_half);
}

template <unsigned bytes>
[[FOLDING_TARGET]] __m128i fold(__m128i earlier, __m128i later) {
    const __m128i factors = distance<bytes>();
    return _mm_clmulepi64_si128(earlier, factors, 0x00) ^ _mm_clmulepi64_si128(earlier, factors, 0x11) ^
           later;
}

template <unsigned bytes>
[[FOLDING_TARGET]] __m256i fold(__m256i earlier, __m256i later) {
    const __m256i factors = _mm256_broadcastsi128_si256(distance<bytes>());
    return _mm256_clmulepi64_epi128(earlier, factors, 0x00) ^
           _mm256_clmulepi64_epi128(earlier, factors, 0x11) ^ later;
}

template <unsigned bytes>
[[WIDE_TARGET]] __m512i fold(__m512i earlier, __m512i later) {
    const __m512i factors = _mm512_maskz_broadcast_i32x4(0xffff, distance<bytes>());
    return _mm512_clmulepi64_epi128(earlier, factors, 0x00) ^
           _mm512_clmulepi64_epi128(earlier, factors, 0x11) ^ later;
}

[[FOLDING_TARGET]] __m128i load16(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

constexpr std::int64_t by_64 = power(64);

[[FOLDING_TARGET]] __m128i barrett_factors() {
    constexpr std::int64_t quotient = 0x1f7011641;  // x^64 / P
    return _mm_set_epi64x(std::int64_t{polynomial} << 1 | 1, quotient);
}

/// From 96 bits to 64, and from there to the remainder by Barrett's method.
[[FOLDING_TARGET]] CrcState reduce_96(__m128i block) {
    const __m128i low_word = _mm_set_epi32(0, 0, 0, -1);
    const __m128i powers = _mm_set_epi64x(by_64, 0);
    const __m128i barrett = barrett_factors();

    block = _mm_srli_si128(block, 4) ^ _mm_clmulepi64_si128(block & low_word, powers, 0x10);
    const __m128i estimate = _mm_clmulepi64_si128(block & low_word, barrett, 0x00) & low_word;
    return static_cast<CrcState>(_mm_extract_epi32(block ^ _mm_clmulepi64_si128(estimate, barrett, 0x10), 1));
}

[[FOLDING_TARGET]] CrcState reduce(__m128i block) {
    return reduce_96(_mm_srli_si128(block, 8) ^ _mm_clmulepi64_si128(block, distance<8>(), 0x00));
}

/// Walks the input once. With `copying`, whatever it reads it also writes to the same offset of `to`.
template <bool copying>
struct Reader {
    const std::byte* from;
    std::byte* to;
    std::size_t length;
    std::size_t offset = 0;

    std::size_t left() const { return length - offset; }

    [[FOLDING_TARGET]] __m128i take16() {
        const __m128i block = load16(from + offset);
        if constexpr (copying) {
            _mm_storeu_si128(reinterpret_cast<__m128i*>(to + offset), block);
        }
        offset += 16;
        return block;
    }

    [[FOLDING_TARGET]] __m256i take32() {
        const __m256i block = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + offset));
        if constexpr (copying) {
            _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + offset), block);
        }
        offset += 32;
        return block;
    }

    [[WIDE_TARGET]] __m512i take64() {
        const __m512i block = _mm512_loadu_si512(from + offset);
        if constexpr (copying) {
            _mm512_storeu_si512(to + offset, block);
        }
        offset += 64;
        return block;
    }
};

/// Folds whole 128-byte strides in four independent chains, which hides the multiplier's latency.
/// `carry` is what the earlier input adds to the first 16 bytes.
template <bool copying>
[[FOLDING_TARGET, gnu::always_inline]] inline __m128i fold_strides(__m128i carry, Reader<copying>& input) {
    __m256i a = input.take32() ^ _mm256_zextsi128_si256(carry);
    __m256i b = input.take32();
    __m256i c = input.take32();
    __m256i d = input.take32();
    while (input.left() >= 128) {
        a = fold<128>(a, input.take32());
        b = fold<128>(b, input.take32());
        c = fold<128>(c, input.take32());
        d = fold<128>(d, input.take32());
    }
    const __m256i all = fold<32>(fold<64>(a, c), fold<64>(b, d));
    return fold<16>(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
}

/// Folds in the last 1 to 15 bytes, as the end of a block that overlaps the one before.
[[FOLDING_TARGET]] __m128i fold_tail(__m128i block, __m128i last_16_bytes, std::size_t tail) {
    static constexpr std::array<std::int8_t, 48> window = [] {
        std::array<std::int8_t, 48> indexes{};
        for (std::size_t i = 0; i < indexes.size(); ++i) {
            indexes[i] = static_cast<std::int8_t>(i >= 16 && i < 32 ? static_cast<int>(i) - 16 : -1);
        }
        return indexes;
    }();
    const __m128i shift_down = load16(&window[16 + tail]);
    const __m128i pushed_out = _mm_shuffle_epi8(block, load16(&window[tail]));
    return fold<16>(pushed_out,
                    _mm_blendv_epi8(_mm_shuffle_epi8(block, shift_down), last_16_bytes, shift_down));
}

template <bool copying>
[[FOLDING_TARGET, gnu::always_inline]] inline CrcState finish(__m128i block, Reader<copying>& input) {
    while (input.left() >= 16) {
        block = fold<16>(block, input.take16());
    }
    if (const std::size_t tail = input.left(); tail > 0) {
        const __m128i last_16_bytes = load16(input.from + input.length - 16);
        if constexpr (copying) {
            // Only the new bytes are replaced: the source may have changed under those already summed.
            const __m128i index = _mm_setr_epi8(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
            const __m128i is_new = _mm_cmpgt_epi8(_mm_set1_epi8(static_cast<char>(tail)), index);
            auto* end = reinterpret_cast<__m128i*>(input.to + input.length - 16);
            _mm_storeu_si128(end, _mm_blendv_epi8(load16(end), last_16_bytes, is_new));
        }
        block = fold_tail(block, last_16_bytes, tail);
    }
    return reduce(block);
}

/// The same with 512 bits, in strides of 256 bytes, and on to the end.
template <bool copying>
[[WIDE_TARGET, gnu::noinline]] CrcState run_wide(__m128i carry, const std::byte* from, std::byte* to,
                                                 std::size_t length) {
    Reader<copying> input{from, to, length};
    __m512i a = input.take64() ^ _mm512_inserti32x4(_mm512_setzero_si512(), carry, 0);
    __m512i b = input.take64();
    __m512i c = input.take64();
    __m512i d = input.take64();
    while (input.left() >= 256) {
        a = fold<256>(a, input.take64());
        b = fold<256>(b, input.take64());
        c = fold<256>(c, input.take64());
        d = fold<256>(d, input.take64());
    }
    __m512i all = fold<64>(fold<128>(a, c), fold<128>(b, d));
    while (input.left() >= 64) {
        all = fold<64>(all, input.take64());
    }
    const __m256i half = fold<32>(_mm512_maskz_extracti64x4_epi64(0xff, all, 0),
                                  _mm512_maskz_extracti64x4_epi64(0xff, all, 1));
    return finish(fold<16>(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1)), input);
}

template <bool wide, bool copying>
[[FOLDING_TARGET, gnu::always_inline]] inline CrcState run(__m128i carry, Reader<copying> input) {
    if (wide && input.left() >= 512) {
        return run_wide<copying>(carry, input.from, input.to, input.length);
    }
    return finish(input.left() >= 128 ? fold_strides(carry, input) : input.take16() ^ carry, input);
}

template <bool wide>
[[FOLDING_TARGET]] CrcState update(CrcState state, const std::byte* data, std::size_t length) {
    return length < 16
               ? library_crc32.update(state, data, length)
               : run<wide>(_mm_cvtsi32_si128(static_cast<int>(state)), Reader<false>{data, nullptr, length});
}

template <bool wide>
[[FOLDING_TARGET]] CrcState copy(CrcState state, std::byte* to, const std::byte* data, std::size_t length) {
    return length < 16
               ? library_crc32.copy(state, to, data, length)
               : run<wide>(_mm_cvtsi32_si128(static_cast<int>(state)), Reader<true>{data, to, length});
}

template <bool wide>
[[FOLDING_TARGET, gnu::noinline]] CrcState masked(const std::byte* mask, const std::byte* data,
                                                  std::size_t length) {
    const __m128i first = (load16(data) | load16(mask)) ^ _mm_cvtsi32_si128(static_cast<int>(crc_start));
    __m128i block = fold<32>(
        first, fold<16>(load16(data + 16) | load16(mask + 16), load16(data + 32) | load16(mask + 32)));
    if (length < Crc32::mask_length) {
        const std::size_t tail = length - 48;
        return reduce(
            tail == 0 ? block : fold_tail(block, load16(data + 32 + tail) | load16(mask + 32 + tail), tail));
    }
    block = fold<16>(block, load16(data + 48) | load16(mask + 48));
    Reader<false> rest{data + Crc32::mask_length, nullptr, length - Crc32::mask_length};
    return rest.left() >= 128 ? run<wide>(fold<16>(block, _mm_setzero_si128()), rest) : finish(block, rest);
}

/// For inputs of whole words, by their length in words modulo 4: what takes each block straight to
/// `reduce_96`. The last is for a block that begins 48 bytes past the end, and each before it for one 16
/// bytes earlier.
constexpr std::size_t short_blocks = Crc32::short_length / 16 + 4;
alignas(64) constexpr auto straight_factors = [] {
    std::array<std::array<std::array<std::int64_t, 2>, short_blocks>, 4> table{};
    for (std::size_t words = 0; words < table.size(); ++words) {
        for (std::size_t block = 0; block < short_blocks; ++block) {
            const int to_end = static_cast<int>(16 * (short_blocks - 1 - block) + 4 * words) - 48;
            table[words][block] = {power(8 * to_end - 32), power(8 * to_end - 96)};
        }
    }
    return table;
}();

bool is_short(std::size_t length) {
    return length <= Crc32::short_length && length % 4 == 0;
}

/// For each input, four blocks whose sum is for `reduce_96`. No product waits for another.
template <std::size_t count>
[[WIDE_TARGET, gnu::always_inline]] inline void fold_short(const std::byte* mask,
                                                           const std::byte* const* inputs, std::size_t offset,
                                                           std::size_t length, __m512i* sums) {
    const auto* factors = &straight_factors[length / 4 % 4][short_blocks - 4 - length / 16];
    __m512i ones = _mm512_loadu_si512(mask);
    __m512i start = _mm512_maskz_set1_epi32(1, static_cast<int>(crc_start));
    for (std::size_t input = 0; input < count; ++input) {
        sums[input] = _mm512_setzero_si512();
    }
    for (std::size_t done = 0; done < length; done += 64, factors += 4) {
        const auto words =
            static_cast<__mmask16>(_bzhi_u32(0xffff, static_cast<unsigned>(length - done) / 4));
        const __m512i by = _mm512_loadu_si512(factors);
        for (std::size_t input = 0; input < count; ++input) {
            const __m512i read = _mm512_maskz_loadu_epi32(words, inputs[input] + offset + done);
            const __m512i blocks = _mm512_maskz_or_epi32(words, read, ones) ^ start;
            sums[input] ^=
                _mm512_clmulepi64_epi128(blocks, by, 0x00) ^ _mm512_clmulepi64_epi128(blocks, by, 0x11);
        }
        ones = start = _mm512_setzero_si512();
    }
}

[[WIDE_TARGET]] CrcState masked_wide(const std::byte* mask, const std::byte* data, std::size_t length) {
    if (!is_short(length)) {
        return masked<true>(mask, data, length);
    }
    __m512i sum;
    fold_short<1>(mask, &data, 0, length, &sum);
    const __m256i half =
        _mm512_maskz_extracti64x4_epi64(0xff, sum, 0) ^ _mm512_maskz_extracti64x4_epi64(0xff, sum, 1);
    return reduce_96(_mm256_castsi256_si128(half) ^ _mm256_extracti128_si256(half, 1));
}

/// Adds neighbouring blocks: those of `low` make the lower half of the result.
[[WIDE_TARGET]] __m512i add_pairs(__m512i low, __m512i high) {
    return _mm512_maskz_shuffle_i64x2(0xff, low, high, 0x88) ^
           _mm512_maskz_shuffle_i64x2(0xff, low, high, 0xdd);
}

/// Ends with `reduce_96`, on a block for each input.
[[WIDE_TARGET]] void masked_fours(const std::byte* mask, std::span<const std::byte* const> inputs,
                                  std::size_t offset, std::size_t length, CrcState* crcs) {
    constexpr __mmask16 low_words = 0x1111;
    const __m512i power_64 = _mm512_set1_epi64(by_64);
    const __m512i barrett = _mm512_maskz_broadcast_i32x4(0xffff, barrett_factors());
    for (std::size_t first = 0; first < inputs.size(); first += 4) {
        __m512i sums[4];  // NOLINT(modernize-avoid-c-arrays): std::array would drop the type's attributes
        fold_short<4>(mask, &inputs[first], offset, length, sums);
        __m512i blocks = add_pairs(add_pairs(sums[0], sums[1]), add_pairs(sums[2], sums[3]));
        blocks = _mm512_maskz_shuffle_epi32(0x7777, blocks, _MM_PERM_ADCB) ^
                 _mm512_clmulepi64_epi128(_mm512_maskz_mov_epi32(low_words, blocks), power_64, 0x00);
        const __m512i estimates =
            _mm512_clmulepi64_epi128(_mm512_maskz_mov_epi32(low_words, blocks), barrett, 0x00);
        blocks ^= _mm512_clmulepi64_epi128(_mm512_maskz_mov_epi32(low_words, estimates), barrett, 0x10);
        _mm_storeu_si128(
            reinterpret_cast<__m128i*>(crcs + first),
            _mm512_maskz_extracti32x4_epi32(0xf, _mm512_maskz_compress_epi32(low_words << 1, blocks), 0));
    }
}

constexpr std::array<Crc32, 2> foldings{{
    {"vpclmulqdq-256", update<false>, copy<false>, masked<false>},
    {"vpclmulqdq-512", update<true>, copy<true>, masked_wide},
}};

}  // namespace

std::size_t masked_by_fours(const std::byte* mask, std::span<const std::byte* const> inputs,
                            std::size_t offset, std::size_t length, CrcState* crcs) {
    if (crc32.masked != masked_wide || !is_short(length)) {
        return 0;
    }
    const std::size_t count = inputs.size() / 4 * 4;
    masked_fours(mask, inputs.first(count), offset, length, crcs);
    return count;
}

std::span<const Crc32> native_crc32s() {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("vpclmulqdq")) {
        return {};
    }
    return std::span{foldings}.first(__builtin_cpu_supports("avx512f") ? 2 : 1);
}

}  // namespace spindrift::wire

#endif
