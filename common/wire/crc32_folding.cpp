// CRC-32 by carry-less multiplication. A 128-bit block is "folded" onto one that lies d bits later by
// multiplying it with x^d mod P, which keeps the remainder and shortens the message.
#include "common/wire/crc32.hpp"

#ifdef __x86_64__

#include <array>

#include <immintrin.h>

#define FOLDING_TARGET gnu::target("avx2,pclmul,vpclmulqdq")
#define WIDE_TARGET gnu::target("avx2,pclmul,vpclmulqdq,avx512f")

namespace spindrift::wire {
namespace {

constexpr std::uint32_t polynomial = 0xedb88320;  // bit-reflected, as all constants here are

/// x^n mod P, shifted by the one bit that a reflected carry-less product loses.
constexpr std::int64_t power(unsigned n) {
    std::uint32_t remainder = 1U << 31;
    for (; n > 0; --n) {
        remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? polynomial : 0);
    }
    return std::int64_t{remainder} << 1;
}

template <unsigned bytes>
[[FOLDING_TARGET]] __m128i distance() {
    constexpr std::int64_t for_low_half = power(bytes * 8 + 32);
    constexpr std::int64_t for_high_half = power(bytes * 8 - 32);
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

/// From 128 bits to 64, and from there to the remainder by Barrett's method.
[[FOLDING_TARGET]] CrcState reduce(__m128i block) {
    constexpr std::int64_t by_96 = power(96);
    constexpr std::int64_t by_64 = power(64);
    constexpr std::int64_t quotient = 0x1f7011641;  // x^64 / P
    const __m128i low_word = _mm_set_epi32(0, 0, 0, -1);
    const __m128i powers = _mm_set_epi64x(by_64, by_96);
    const __m128i barrett = _mm_set_epi64x(std::int64_t{polynomial} << 1 | 1, quotient);

    block = _mm_srli_si128(block, 8) ^ _mm_clmulepi64_si128(block, powers, 0x00);
    block = _mm_srli_si128(block, 4) ^ _mm_clmulepi64_si128(block & low_word, powers, 0x10);
    const __m128i estimate = _mm_clmulepi64_si128(block & low_word, barrett, 0x00) & low_word;
    return static_cast<CrcState>(_mm_extract_epi32(block ^ _mm_clmulepi64_si128(estimate, barrett, 0x10), 1));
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
[[FOLDING_TARGET]] CrcState masked(const std::byte* mask, const std::byte* data, std::size_t length) {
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

constexpr std::array<Crc32, 2> foldings{{
    {"vpclmulqdq-256", update<false>, copy<false>, masked<false>},
    {"vpclmulqdq-512", update<true>, copy<true>, masked<true>},
}};

}  // namespace

std::span<const Crc32> folding_crc32s() {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("vpclmulqdq")) {
        return {};
    }
    return std::span{foldings}.first(__builtin_cpu_supports("avx512f") ? 2 : 1);
}

}  // namespace spindrift::wire

#else

std::span<const spindrift::wire::Crc32> spindrift::wire::folding_crc32s() {
    return {};
}

#endif
