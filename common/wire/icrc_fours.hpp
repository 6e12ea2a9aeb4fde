// A short CRC spends most of its time in its last steps, which a wide register takes for four inputs at once.
#pragma once

#include "common/wire/icrc.hpp"

namespace spindrift::wire {

/// `icrc_up_to` for frames whose headers lie as the model's do. Says for how many of the first it has done
/// that: none if they are long, or if the CPU has no such registers.
std::size_t icrcs_by_fours(const Frame& model, std::uint32_t end, std::span<const std::byte* const> frames,
                           CrcState* crcs);

/// The same for `Crc32::masked`, of `length` bytes from `offset` in each input.
std::size_t masked_by_fours(const std::byte* mask, std::span<const std::byte* const> inputs,
                            std::size_t offset, std::size_t length, CrcState* crcs);

}  // namespace spindrift::wire
