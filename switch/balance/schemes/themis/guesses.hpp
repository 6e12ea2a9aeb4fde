// Which entry of a table probably has a key. It costs one cache line where a hash map costs two or more, and
// a burst's lines can be fetched together.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "common/core/huge_allocator.hpp"

namespace spindrift::switching::themis {

class Guesses {
public:
    using Id = std::uint32_t;
    /// Enough for the largest `max_qps`.
    static constexpr std::uint32_t id_bits = 22;

    /// It may forget some.
    void make_room(std::size_t keys) { buckets_.resize(std::max(buckets_.size(), std::bit_ceil(keys) * 2)); }

    [[gnu::always_inline]] void prefetch(std::uint64_t key) const {
        __builtin_prefetch(&buckets_[index_of(key)]);
    }

    const Id& place_of(std::uint64_t key) const { return buckets_[index_of(key)].front(); }

    /// Always an id that was noted, or 0.
    [[gnu::always_inline]] Id of(std::uint64_t key) const {
        const Bucket& bucket = buckets_[index_of(key)];
        std::uint32_t found = 0;
        for (const std::uint32_t entry : bucket) {
            found = (entry & ~id_mask) == tag_of(key) ? entry : found;
        }
        return found & id_mask;
    }

    /// The newest is last, and so wins.
    void note(std::uint64_t key, Id id) {
        Bucket& bucket = buckets_[index_of(key)];
        bucket = {bucket[1], bucket[2], bucket[3], tag_of(key) | id};
    }

private:
    using Bucket = std::array<std::uint32_t, 4>;

    static constexpr std::uint32_t id_mask = (1U << id_bits) - 1;

    static std::uint32_t tag_of(std::uint64_t key) {
        return static_cast<std::uint32_t>(key >> 32) & ~id_mask;
    }
    std::size_t index_of(std::uint64_t key) const { return key & (buckets_.size() - 1); }

    HugeVector<Bucket> buckets_ = HugeVector<Bucket>(16);
};

}  // namespace spindrift::switching::themis
