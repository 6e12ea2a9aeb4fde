// CRC-32 by the instructions that Armv8 has for this very polynomial.
#include "common/wire/crc32.hpp"

#ifdef __aarch64__

#include <algorithm>
#include <array>

#include <arm_acle.h>
#include <sys/auxv.h>

#include "common/wire/endian.hpp"
#include "common/wire/icrc_fours.hpp"

#define CRC_TARGET gnu::target("+crc")

namespace spindrift::wire {
namespace {

/// Sums what `read(offset, Word{})` gives, eight bytes at a time and then one.
[[CRC_TARGET]] CrcState sum(CrcState state, std::size_t length, auto read) {
    std::size_t offset = 0;
    for (; offset + sizeof(std::uint64_t) <= length; offset += sizeof(std::uint64_t)) {
        state = __crc32d(state, read(offset, std::uint64_t{}));
    }
    for (; offset < length; ++offset) {
        state = __crc32b(state, read(offset, std::uint8_t{}));
    }
    return state;
}

/// ISA-L folds long inputs with PMULL, which does not wait for each word's result.
constexpr std::size_t long_input = 512;

[[CRC_TARGET]] CrcState update(CrcState state, const std::byte* data, std::size_t length) {
    return length >= long_input ? library_crc32.update(state, data, length)
                                : sum(state, length, [&]<typename Word>(std::size_t at, Word) {
                                      return load<Word>(data + at);
                                  });
}

[[CRC_TARGET]] CrcState copy(CrcState state, std::byte* to, const std::byte* data, std::size_t length) {
    return sum(state, length, [&]<typename Word>(std::size_t at, Word) {
        const Word word = load<Word>(data + at);
        store(to + at, word);
        return word;
    });
}

[[CRC_TARGET]] CrcState masked(const std::byte* mask, const std::byte* data, std::size_t length) {
    const std::size_t head = std::min(length, Crc32::mask_length);
    const CrcState state = sum(crc_start, head, [&]<typename Word>(std::size_t at, Word) {
        return static_cast<Word>(load<Word>(data + at) | load<Word>(mask + at));
    });
    return update(state, data + head, length - head);
}

constexpr std::array<Crc32, 1> all{{{"armv8-crc32", update, copy, masked}}};

}  // namespace

/// Its CRC instruction has no last steps to share.
std::size_t masked_by_fours(const std::byte* /*mask*/, std::span<const std::byte* const> /*inputs*/,
                            std::size_t /*offset*/, std::size_t /*length*/, CrcState* /*crcs*/) {
    return 0;
}

std::span<const Crc32> native_crc32s() {
    return std::span{all}.first((getauxval(AT_HWCAP) & HWCAP_CRC32) != 0 ? 1 : 0);
}

}  // namespace spindrift::wire

#endif
