// Longest-prefix match as a binary search over the disjoint address ranges that the prefixes cut out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/core/hot_lines.hpp"

namespace spindrift::switching {

/// n prefixes make at most 2n + 1 ranges, so a table is as small as its routes: hundreds of switches fit in
/// one cache. The search has no branch that depends on the address, so those of a burst overlap.
template <typename Key>
class PrefixTable {
public:
    using Value = std::uint32_t;

    struct Prefix {
        Key first;  ///< Its host bits are zero.
        std::uint8_t length;
        Value value;
        /// Of such prefixes in a row.
        std::uint32_t count = 1;

        Key last() const {
            const Key host_bits = length == sizeof(Key) * 8 ? 0 : ~Key{0} >> length;
            return first + (host_bits + 1) * count - 1;
        }
    };

    struct Range {
        Key first = 0;
        Key extent = ~Key{0};  ///< From its first address to its last.
        Value value = 0;

        bool contains(Key address) const { return address - first <= extent; }
    };

    PrefixTable() = default;

    /// An address in no prefix gives 0. Of equal prefixes the later one wins. Calls `nested(value, outer)`
    /// with what each prefix's addresses would give without it.
    template <typename Nested>
    PrefixTable(std::vector<Prefix> prefixes, Nested nested) {
        std::ranges::stable_sort(prefixes, [](const Prefix& a, const Prefix& b) {
            return a.first != b.first ? a.first < b.first : a.length < b.length;
        });
        std::vector<Prefix> open{{0, 0, 0}};
        const auto close_before = [&](Key address) {
            while (open.back().last() < address) {
                const Key next = open.back().last() + 1;
                open.pop_back();
                begin_range(next, open.back().value);
            }
        };
        for (const Prefix& prefix : prefixes) {
            close_before(prefix.first);
            nested(prefix.value, open.back().value);
            begin_range(prefix.first, prefix.value);
            open.push_back(prefix);
        }
        close_before(~Key{0});
        last_match_ = search(0);
    }

    /// Packets come in trains, so the range that matched last is tried first.
    [[gnu::always_inline]] Value find(Key address) {
        if (!last_match_.contains(address)) {
            last_match_ = search(address);
        }
        return last_match_.value;
    }

    const Range& last_match() const { return last_match_; }

    void list_hot(HotLines& hot) const {
        hot.add_elements(firsts_);
        hot.add_elements(values_);
    }

private:
    Range search(Key address) const {
        const Key* first = firsts_.data();
        for (std::size_t count = values_.size(); count > 1;) {
            const std::size_t half = count / 2;
            first = first[half] <= address ? first + half : first;
            count -= half;
        }
        return {first[0], first[1] - 1 - first[0], values_[first - firsts_.data()]};
    }

    void begin_range(Key first, Value value) {
        if (firsts_[values_.size() - 1] == first) {
            values_.back() = value;
        } else {
            firsts_.insert(firsts_.end() - 1, first);
            values_.push_back(value);
        }
    }

    /// Each range's first address, and then 0, to which the address after the last range wraps.
    std::vector<Key> firsts_{0, 0};
    std::vector<Value> values_{0};
    Range last_match_;
};

}  // namespace spindrift::switching
