// Weighted fair queueing in constant time: members wait in the bucket of their virtual time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "rnic_emu/api/share.hpp"

namespace spindrift::rnic::scheduler {

using MemberId = std::uint32_t;
inline constexpr MemberId no_member = UINT32_MAX;

inline constexpr std::int64_t full_stride = 1 << 24;

/// A member's place in a `Rota` or a `Calendar`.
struct Place {
    /// The bytes that it has sent, over its weight. It wraps, so only differences count.
    std::uint64_t virtual_time = 0;
    MemberId next = no_member;
    MemberId previous = no_member;
    /// What a byte costs at its weight.
    std::uint32_t stride = 0;
    /// The wheel that suits its weight, and where it waits now.
    std::uint8_t weight_class = 0;
    std::uint8_t wheel = 0;
    std::uint8_t bucket = 0;

    bool is_queued() const { return next != no_member; }
    void set_weight(std::int64_t weight) {
        stride = static_cast<std::uint32_t>(full_stride / weight);
        weight_class = static_cast<std::uint8_t>(std::bit_width(static_cast<std::uint64_t>(weight)) - 1);
    }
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

/// Members of one bucket take turns, and their exact times are kept, so no rounding adds up. There is a wheel
/// of buckets for each power of two of the weights, so a bucket holds about as many bytes of each member.
class Calendar {
public:
    /// A wheel spans at least two of the longest turns. So a member that owes more, and waits in the last
    /// bucket, pays off more in each lap than it adds.
    explicit Calendar(std::uint32_t longest_turn)
        : widest_shift_(static_cast<std::uint8_t>(
              std::bit_width(static_cast<std::uint64_t>(longest_turn * full_stride * 2 / (buckets - 1))))) {}

    bool empty() const { return busy_wheels_ == 0; }

    /// Moves the time on to the earliest member, and names it.
    MemberId first() {
        std::int64_t earliest = INT64_MAX;
        MemberId found = no_member;
        for (unsigned rest = busy_wheels_; rest != 0; rest &= rest - 1) {
            const auto index = static_cast<unsigned>(std::countr_zero(rest));
            const Wheel& wheel = wheels_[index];
            const std::uint64_t current = now_ >> shift_of(index);
            const std::uint64_t bucket =
                current + std::countr_zero(std::rotr(wheel.occupied, static_cast<int>(current % buckets)));
            if (const auto ahead = static_cast<std::int64_t>((bucket << shift_of(index)) - now_);
                ahead < earliest) {
                earliest = ahead;
                found = wheel.rotas[bucket % buckets].first();
            }
        }
        now_ += std::max<std::int64_t>(earliest, 0);
        return found;
    }

    void forgive(Place& place) const { place.virtual_time = now_; }

    void charge(Place& place, std::uint32_t bytes) const {
        settle(place);
        place.virtual_time += std::uint64_t{bytes} * place.stride;
    }

    template <typename Member>
    void insert(std::vector<Member>& members, MemberId id) {
        Place& place = members[id].place;
        settle(place);
        place.wheel = place.weight_class;
        const unsigned shift = shift_of(place.wheel);
        const std::uint64_t ahead = (place.virtual_time - (now_ >> shift << shift)) >> shift;
        place.bucket = static_cast<std::uint8_t>(
            ((now_ >> shift) + std::min<std::uint64_t>(ahead, buckets - 1)) % buckets);
        wheels_[place.wheel].rotas[place.bucket].append(members, id);
        wheels_[place.wheel].occupied |= 1U << place.bucket;
        busy_wheels_ |= 1U << place.wheel;
    }

    template <typename Member>
    void remove(std::vector<Member>& members, MemberId id) {
        const Place& place = members[id].place;
        Wheel& wheel = wheels_[place.wheel];
        wheel.rotas[place.bucket].remove(members, id);
        wheel.occupied &= ~(std::uint32_t{wheel.rotas[place.bucket].empty()} << place.bucket);
        busy_wheels_ &= ~(std::uint32_t{wheel.occupied == 0} << place.wheel);
    }

private:
    static constexpr unsigned buckets = 32;

    struct Wheel {
        std::uint32_t occupied = 0;
        std::array<Rota, buckets> rotas;
    };

    unsigned shift_of(unsigned wheel) const { return widest_shift_ - wheel; }

    /// A member that was away has saved up nothing beyond the current bucket, and its debt is bounded.
    void settle(Place& place) const {
        const unsigned shift = shift_of(place.weight_class);
        const std::uint64_t start = now_ >> shift << shift;
        const std::int64_t most_debt = std::int64_t{8} * buckets << shift;
        place.virtual_time =
            start + std::clamp(static_cast<std::int64_t>(place.virtual_time - start), {}, most_debt);
    }

    std::uint64_t now_ = 0;
    std::uint32_t busy_wheels_ = 0;
    std::uint8_t widest_shift_;
    std::array<Wheel, std::bit_width(static_cast<std::uint64_t>(max_weight))> wheels_;
};

}  // namespace spindrift::rnic::scheduler
