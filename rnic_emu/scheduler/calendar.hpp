// Weighted fair queueing in constant time: members wait in the bucket of their virtual time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace spindrift::rnic::scheduler {

using MemberId = std::uint32_t;
inline constexpr MemberId no_member = UINT32_MAX;

/// A member's place in a `Rota` or a `Calendar`.
struct Place {
    /// The bytes that it has sent, over its weight. It wraps, so only differences count.
    std::uint64_t virtual_time = 0;
    MemberId next = no_member;
    MemberId previous = no_member;
    std::uint8_t bucket = 0;

    bool is_queued() const { return next != no_member; }
};

/// A queue that is linked through its members, each of which has a `Place place`.
class Rota {
public:
    bool empty() const { return first_ == no_member; }
    MemberId first() const { return first_; }

    template <typename Member>
    void append(std::vector<Member>& members, MemberId id) {
        Place& place = members[id].place;
        if (empty()) {
            first_ = place.next = place.previous = id;
            return;
        }
        Place& head = members[first_].place;
        place.next = first_;
        place.previous = head.previous;
        members[head.previous].place.next = id;
        head.previous = id;
    }

    template <typename Member>
    void remove(std::vector<Member>& members, MemberId id) {
        Place& place = members[id].place;
        members[place.previous].place.next = place.next;
        members[place.next].place.previous = place.previous;
        if (first_ == id) {
            first_ = place.next == id ? no_member : place.next;
        }
        place.next = no_member;
    }

private:
    MemberId first_ = no_member;
};

/// Members of one bucket take turns, and their exact times are kept, so no rounding adds up.
class Calendar {
public:
    static constexpr unsigned buckets = 64;

    /// What a byte costs at this weight.
    static constexpr std::uint32_t stride(std::int64_t weight) {
        return static_cast<std::uint32_t>((1 << 24) / weight);
    }

    /// The buckets span at least two of the longest turns at weight 1. So a member that owes more, and
    /// waits in the last bucket, pays off more in each lap than it adds.
    explicit Calendar(std::uint32_t longest_turn)
        : bucket_shift_(static_cast<std::uint8_t>(
              std::bit_width(std::uint64_t{longest_turn} * stride(1) * 2 / (buckets - 1)))) {}

    bool empty() const { return occupied_ == 0; }

    /// Moves the time on to the earliest member, and names it.
    MemberId first() {
        const int ahead = std::countr_zero(std::rotr(occupied_, static_cast<int>(bucket_of(now_))));
        now_ += std::uint64_t{static_cast<unsigned>(ahead)} << bucket_shift_;
        return rotas_[bucket_of(now_)].first();
    }

    /// A member that was away has saved up nothing, and its debt is bounded.
    void settle(Place& place) const {
        const std::int64_t most_debt = std::int64_t{4} * buckets << bucket_shift_;
        place.virtual_time =
            now_ + std::clamp(static_cast<std::int64_t>(place.virtual_time - now_), {}, most_debt);
    }

    void forgive(Place& place) const { place.virtual_time = now_; }

    template <typename Member>
    void insert(std::vector<Member>& members, MemberId id) {
        Place& place = members[id].place;
        settle(place);
        const std::uint64_t ahead =
            std::min<std::uint64_t>((place.virtual_time - now_) >> bucket_shift_, buckets - 1);
        place.bucket = static_cast<std::uint8_t>((bucket_of(now_) + ahead) % buckets);
        rotas_[place.bucket].append(members, id);
        occupied_ |= std::uint64_t{1} << place.bucket;
    }

    template <typename Member>
    void remove(std::vector<Member>& members, MemberId id) {
        const std::uint8_t bucket = members[id].place.bucket;
        rotas_[bucket].remove(members, id);
        occupied_ &= ~(std::uint64_t{rotas_[bucket].empty()} << bucket);
    }

private:
    unsigned bucket_of(std::uint64_t time) const { return (time >> bucket_shift_) % buckets; }

    /// Where the current bucket begins.
    std::uint64_t now_ = 0;
    std::uint64_t occupied_ = 0;
    std::uint8_t bucket_shift_;
    std::array<Rota, buckets> rotas_;
};

}  // namespace spindrift::rnic::scheduler
