// Numbered things in hash chains, for finding those that share a key. Adding and removing take constant time.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace spindrift::switching::themis {

class Chains {
public:
    using Id = std::uint32_t;
    static constexpr Id none = UINT32_MAX;

    explicit Chains(std::uint32_t buckets) : buckets_(std::bit_ceil(buckets)) {}

    void add(Id id, std::uint64_t hash) {
        heads_.resize(buckets_, none);
        links_.resize(std::max<std::size_t>(links_.size(), id + 1));
        Id& head = heads_[bucket_of(hash)];
        links_[id] = {none, head, bucket_of(hash)};
        if (head != none) {
            links_[head].previous = id;
        }
        head = id;
    }

    void remove(Id id) {
        const Link link = links_[id];
        (link.previous == none ? heads_[link.bucket] : links_[link.previous].next) = link.next;
        if (link.next != none) {
            links_[link.next].previous = link.previous;
        }
    }

    /// The only one with this hash that `matches`. `none` if there are more, or if the chain is too long to
    /// tell.
    Id find_only(std::uint64_t hash, auto matches) const {
        constexpr int most = 64;
        Id found = none;
        int count = 0;
        for (Id id = heads_.empty() ? none : heads_[bucket_of(hash)]; id != none; id = links_[id].next) {
            const bool is_match = matches(id);
            if (++count > most || (is_match && found != none)) {
                return none;
            }
            found = is_match ? id : found;
        }
        return found;
    }

private:
    struct Link {
        Id previous;
        Id next;
        std::uint32_t bucket;
    };

    std::uint32_t bucket_of(std::uint64_t hash) const {
        return static_cast<std::uint32_t>(hash & (buckets_ - 1));
    }

    std::uint32_t buckets_;
    /// Empty until the first is added, so a spine has none.
    std::vector<Id> heads_;
    std::vector<Link> links_;
};

}  // namespace spindrift::switching::themis
