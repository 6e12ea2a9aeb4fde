#include "common/wire/crc32.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include <isa-l/crc.h>

namespace spindrift::wire {
namespace {

CrcState update(CrcState state, const std::byte* data, std::size_t length) {
    return ~crc32_gzip_refl(~state, reinterpret_cast<const unsigned char*>(data), length);
}

CrcState copy(CrcState state, std::byte* to, const std::byte* data, std::size_t length) {
    // The copy is summed, not the source, which its owner may be changing.
    std::memcpy(to, data, length);
    return update(state, to, length);
}

CrcState masked(const std::byte* mask, const std::byte* data, std::size_t length) {
    std::array<std::byte, Crc32::mask_length> head{};
    const std::size_t head_length = std::min(length, head.size());
    for (std::size_t i = 0; i < head_length; ++i) {
        head[i] = data[i] | mask[i];
    }
    return update(update(crc_start, head.data(), head_length), data + head_length, length - head_length);
}

}  // namespace

constinit const Crc32 library_crc32{"isa-l", update, copy, masked};

const Crc32 crc32 = native_crc32s().empty() ? library_crc32 : native_crc32s().back();

}  // namespace spindrift::wire
