// How the RNIC reaches the memory behind a protection domain: in batches, which can fail.
#pragma once

#include <cstring>
#include <span>

#include "common/wire/crc32.hpp"

namespace spindrift::rnic {

/// One contiguous piece of a packet's payload, so at most 4,096 bytes.
struct Transfer {
    std::uint64_t address;
    std::byte* frame;
    std::uint32_t length;
    std::uint32_t tag;  ///< The region's, from `RegionInit`.
    /// The packet's running ICRC, which a gather advances over the bytes. Null if there is none.
    wire::CrcState* crc;

    /// A gather from memory that this process can read: one pass copies and sums.
    void fill_from(const std::byte* source) const {
        if (crc != nullptr) {
            *crc = wire::crc32.copy(*crc, frame, source, length);
        } else {
            std::memcpy(frame, source, length);
        }
    }
};

/// Both calls work through the batch in order, stop at the first transfer that fails, and say how many
/// succeeded.
class HostMemory {
public:
    virtual ~HostMemory() = default;

    /// From memory into frames.
    virtual std::size_t gather(std::span<const Transfer> transfers) = 0;

    /// From frames into memory.
    virtual std::size_t scatter(std::span<const Transfer> transfers) = 0;
};

/// Addresses are pointers of this process.
class LocalMemory final : public HostMemory {
public:
    static std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

    std::size_t gather(std::span<const Transfer> transfers) override;
    std::size_t scatter(std::span<const Transfer> transfers) override;
};

}  // namespace spindrift::rnic
