// Holes in two pools that all QPs share: a record for each open gap, and blocks for all but its first
// run.
#pragma once

#include <vector>

#include "rnic_emu/recovery/scheme.hpp"

namespace spindrift::rnic::recovery {

class SharedPools {
    using Index = std::uint16_t;
    static constexpr Index none = UINT16_MAX;

    /// The holes among 64 aligned PSNs. Stretches without a hole have no block.
    struct Block {
        std::uint64_t missing = 0;
        Psn first;
        Index next = none;
    };

public:
    static constexpr std::uint32_t max_entries = none;

    struct Size {
        std::uint32_t records;
        std::uint32_t blocks;
    };

    /// What the scheme keeps beside the holes. It is zero when a gap opens, and its PSNs are the gap's base.
    struct Notes {
        std::uint64_t mask = 0;
        Psn fence;
        Psn fenced_below;
        Psn overdue_below;
        Psn again_end;
        Psn again_fence;
    };

private:
    struct Record {
        QueuePair* owner = nullptr;
        Notes notes;
        Psn end;
        Psn cursor;
        /// The first run of holes. All blocks come after it.
        Psn run_first;
        Psn run_end;
        /// The owner's next record, or the next free one.
        Index next = none;
        Index head = none;
        Index tail = none;
        /// The block that was looked up last. Resends come in order, so the next one is here or just after.
        Index finger = none;
        Index blocks = 0;
        std::uint8_t epoch = 0;
        Gap gap = Gap::requests;
    };

public:
    class View {
    public:
        View(SharedPools& pools, Record& record) : pools_(pools), record_(record) {}

        Psn end() const { return record_.end; }
        Psn& cursor() const { return record_.cursor; }
        Notes& notes() const { return record_.notes; }
        Room extend(Psn base, Psn psn, std::uint32_t count) const;
        Room fill(Psn psn) const;
        Psn next_missing(Psn from) const;
        void drop_before(Psn base) const;

        /// Bit n is set if the PSN n after `base` is missing. Everything before `base` has been dropped.
        std::uint64_t first_holes(Psn base) const;

    private:
        Block& block(Index index) const { return pools_.blocks_[index]; }
        /// The first block that ends after `psn`.
        Index seek(Psn psn) const;
        Room append(Psn first, Psn until) const;
        Room prepend(Psn first, Psn until) const;

        SharedPools& pools_;
        Record& record_;
    };

    /// A gap that has been open for one to two `lease`s can be asked to leave.
    SharedPools(Size size, Duration lease) : lease_(lease) { grow(size); }

    /// To at least that size. It ends every `View`.
    void grow(Size size);

    void attach(const QueuePair& qp);
    static void detach(const QueuePair& /*qp*/) {}
    bool open(Time now, QueuePair& qp, Gap gap, Psn base);
    void close(const QueuePair& qp, Gap gap);
    View holes(const QueuePair& qp, Gap gap) { return {*this, records_[link_to(qp, gap)]}; }

    /// Looks at one record, and at the next one next time.
    std::optional<Squatter> find_squatter(Time now);

    Footprint footprint() const;
    std::size_t record_count() const { return records_.size(); }

private:
    std::uint64_t bytes_in_use() const;
    Index& link_to(const QueuePair& qp, Gap gap);
    std::uint8_t epoch_of(Time now) const { return static_cast<std::uint8_t>((now - Time{}) / lease_); }
    Index take_block(Record& record, Psn first);
    void free_head(Record& record);

    std::vector<Record> records_;
    std::vector<Block> blocks_;
    std::vector<Index> first_record_;  ///< By QP slot.
    Index free_record_ = none;
    Index free_block_ = none;
    std::uint32_t used_records_ = 0;
    std::uint32_t used_blocks_ = 0;
    std::uint64_t peak_bytes_ = 0;
    std::size_t hand_ = 0;
    Duration lease_;
};

}  // namespace spindrift::rnic::recovery
