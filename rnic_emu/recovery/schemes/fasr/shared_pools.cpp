#include "rnic_emu/recovery/schemes/fasr/shared_pools.hpp"

#include <utility>

#include "rnic_emu/qp/queue_pair.hpp"

namespace spindrift::rnic::recovery {
namespace {

constexpr std::int32_t block_span = 64;

Psn block_start(Psn psn) {
    return psn - psn.value() % block_span;
}

/// The bits of the PSNs from `first` up to `until`, in a word that begins at `origin`.
std::uint64_t bits_between(Psn origin, Psn first, Psn until) {
    const auto below = [&](Psn psn) {
        const std::int32_t count = std::clamp(psn - origin, 0, block_span);
        return count == block_span ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
    };
    return below(until) & ~below(first);
}

}  // namespace

Room SharedPools::View::extend(Psn /*base*/, Psn psn, std::uint32_t count) const {
    const Psn first = std::exchange(record_.end, psn + count);
    if (first == psn) {
        return Room::enough;
    }
    if (record_.head == none && record_.run_first == record_.run_end) {
        record_.run_first = first;
    } else if (record_.head != none || record_.run_end != first) {
        return append(first, psn);
    }
    record_.run_end = psn;
    return Room::enough;
}

Room SharedPools::View::append(Psn first, Psn until) const {
    for (Psn start = block_start(first); until - start > 0; start += block_span) {
        if (record_.head == none || block(record_.tail).first != start) {
            const Index added = pools_.take_block(record_, start);
            if (added == none) {
                return Room::exhausted;
            }
            (record_.head == none ? record_.head : block(record_.tail).next) = added;
            record_.tail = added;
        }
        block(record_.tail).missing |= bits_between(start, first, until);
    }
    return Room::enough;
}

Room SharedPools::View::prepend(Psn first, Psn until) const {
    for (Psn start = block_start(until - 1); start - block_start(first) >= 0; start = start - block_span) {
        if (record_.head == none || block(record_.head).first != start) {
            const Index added = pools_.take_block(record_, start);
            if (added == none) {
                return Room::exhausted;
            }
            record_.tail = record_.head == none ? added : record_.tail;
            block(added).next = std::exchange(record_.head, added);
        }
        block(record_.head).missing |= bits_between(start, first, until);
    }
    return Room::enough;
}

Room SharedPools::View::fill(Psn psn) const {
    if (psn - record_.run_end >= 0) {
        block(seek(psn)).missing &= ~(std::uint64_t{1} << psn.value() % block_span);
    } else if (psn == record_.run_first) {
        record_.run_first += 1;
    } else if (const Psn until = std::exchange(record_.run_end, psn); until != psn + 1) {
        return prepend(psn + 1, until);
    }
    return Room::enough;
}

SharedPools::Index SharedPools::View::seek(Psn psn) const {
    Index index = record_.head;
    if (index != none && psn - block(record_.tail).first >= 0) {
        index = record_.tail;
    } else if (record_.finger != none && psn - block(record_.finger).first >= 0) {
        index = record_.finger;
    }
    for (; index != none && psn - block(index).first >= block_span; index = block(index).next) {
        record_.finger = index;
    }
    return index;
}

Psn SharedPools::View::next_missing(Psn from) const {
    if (const Psn first = later_of(from, record_.run_first); record_.run_end - first > 0) {
        return first;
    }
    for (Index index = seek(from); index != none; index = block(index).next) {
        const Block& each = block(index);
        if (const std::uint64_t bits = each.missing & bits_between(each.first, from, end()); bits != 0) {
            return each.first + std::countr_zero(bits);
        }
    }
    return end();
}

void SharedPools::View::drop_before(Psn base) const {
    cursor() = later_of(cursor(), base);
    record_.run_first = later_of(record_.run_first, base);
    record_.run_end = later_of(record_.run_end, base);
    while (record_.head != none) {
        Block& head = block(record_.head);
        head.missing &= bits_between(head.first, base, end());
        if (head.missing != 0) {
            break;
        }
        pools_.free_head(record_);
    }
}

std::uint64_t SharedPools::View::first_holes(Psn base) const {
    std::uint64_t bits = bits_between(base, record_.run_first, record_.run_end);
    for (Index index = record_.head; index != none && block(index).first - base < block_span;
         index = block(index).next) {
        const std::int32_t offset = block(index).first - base;
        bits |= offset >= 0 ? block(index).missing << offset : block(index).missing >> -offset;
    }
    return bits;
}

void SharedPools::grow(Size size) {
    const auto grow_one = [](auto& pool, Index& first_free, std::size_t count) {
        const std::size_t had = pool.size();
        pool.resize(std::max(had, count));
        for (std::size_t index = count; index-- > had;) {
            pool[index].next = std::exchange(first_free, static_cast<Index>(index));
        }
    };
    grow_one(records_, free_record_, size.records);
    grow_one(blocks_, free_block_, size.blocks);
}

void SharedPools::attach(const QueuePair& qp) {
    first_record_.resize(std::max<std::size_t>(first_record_.size(), qp.slot() + 1), none);
}

SharedPools::Index& SharedPools::link_to(const QueuePair& qp, Gap gap) {
    Index* link = &first_record_[qp.slot()];
    while (records_[*link].gap != gap) {
        link = &records_[*link].next;
    }
    return *link;
}

bool SharedPools::open(Time now, QueuePair& qp, Gap gap, Psn base) {
    if (free_record_ == none) {
        return false;
    }
    const Index index = std::exchange(free_record_, records_[free_record_].next);
    records_[index] = {.owner = &qp,
                       .notes = {0, base, base, base, base, base},
                       .end = base,
                       .cursor = base,
                       .run_first = base,
                       .run_end = base,
                       .next = std::exchange(first_record_[qp.slot()], index),
                       .epoch = epoch_of(now),
                       .gap = gap};
    ++used_records_;
    peak_bytes_ = std::max(peak_bytes_, bytes_in_use());
    return true;
}

void SharedPools::close(const QueuePair& qp, Gap gap) {
    Index& link = link_to(qp, gap);
    const Index index = link;
    Record& record = records_[index];
    while (record.head != none) {
        free_head(record);
    }
    link = std::exchange(record.next, std::exchange(free_record_, index));
    record.owner = nullptr;
    --used_records_;
}

/// A gap gets a block only while more are free than it has, so one gap can never have more than half.
SharedPools::Index SharedPools::take_block(Record& record, Psn first) {
    if (blocks_.size() - used_blocks_ <= record.blocks) {
        return none;
    }
    const Index index = std::exchange(free_block_, blocks_[free_block_].next);
    blocks_[index] = {.first = first};
    ++record.blocks;
    ++used_blocks_;
    peak_bytes_ = std::max(peak_bytes_, bytes_in_use());
    return index;
}

void SharedPools::free_head(Record& record) {
    const Index index = record.head;
    record.head = std::exchange(blocks_[index].next, std::exchange(free_block_, index));
    record.finger = record.finger == index ? none : record.finger;
    --record.blocks;
    --used_blocks_;
}

std::optional<Squatter> SharedPools::find_squatter(Time now) {
    if (records_.empty()) {
        return std::nullopt;
    }
    hand_ = (hand_ + 1) % records_.size();
    const Record& record = records_[hand_];
    if (record.owner == nullptr || static_cast<std::uint8_t>(epoch_of(now) - record.epoch) < 2) {
        return std::nullopt;
    }
    return Squatter{record.owner, record.gap};
}

std::uint64_t SharedPools::bytes_in_use() const {
    return used_records_ * sizeof(Record) + used_blocks_ * sizeof(Block);
}

Footprint SharedPools::footprint() const {
    return {.shared = records_.size() * sizeof(Record) + blocks_.size() * sizeof(Block),
            .per_qp = sizeof(Index),
            .idle_per_qp = sizeof(Index),
            .peak_in_gaps = peak_bytes_,
            .taken = bytes_in_use()};
}

}  // namespace spindrift::rnic::recovery
