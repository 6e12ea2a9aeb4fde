// A device's QPs, by number.
#pragma once

#include "common/core/random.hpp"
#include "rnic_emu/qp/queue_pair.hpp"

namespace spindrift::rnic {

class QpTable {
public:
    /// The seed gives each device other numbers, so that a swapped QPN cannot go unnoticed.
    explicit QpTable(std::uint64_t seed, std::size_t lane = 0, std::size_t lane_count = 1)
        : lane_(static_cast<std::uint32_t>(lane)),
          lane_count_(static_cast<std::uint32_t>(lane_count)),
          first_generation_(static_cast<std::uint32_t>(mix(seed) % generations)) {}

    QueuePair* find(Qpn qpn) const {
        QueuePair* qp = slots_.find(QueuePair::slot_of(qpn));
        return qp != nullptr && qp->qpn == qpn ? qp : nullptr;
    }

    /// The QP in this number's slot, if any. It is not read, and so may have another number.
    const QueuePair* guess(Qpn qpn) const { return slots_.find(QueuePair::slot_of(qpn)); }
    [[gnu::always_inline]] void prefetch_slot(Qpn qpn) const { slots_.prefetch(QueuePair::slot_of(qpn)); }
    std::uint32_t used_end() const { return slots_.used_end(); }

    QueuePair& in_slot(std::uint32_t slot) const { return *slots_.find(slot); }

    /// Null if the table is full, or the wanted number is taken or is another lane's.
    QueuePair* create(std::optional<Qpn> wanted) {
        if (wanted && lane_of(*wanted, lane_count_) != lane_) {
            return nullptr;
        }
        const auto slot = slots_.insert(wanted ? std::optional{QueuePair::slot_of(*wanted)} : std::nullopt);
        if (!slot) {
            return nullptr;
        }
        const std::uint32_t generation =
            (first_generation_ + slots_.generation(*slot)) % (generations / lane_count_) * lane_count_ +
            lane_;
        QueuePair* qp = slots_.find(*slot);
        qp->qpn = wanted.value_or(generation << QueuePair::slot_bits | *slot);
        return qp;
    }

    void set_aside(Qpn qpn) { slots_.set_aside(QueuePair::slot_of(qpn)); }

    /// In the order of their slots.
    template <typename Visit>
    void for_each(Visit visit) const {
        for (std::uint32_t slot = 0; slot < slots_.used_end(); ++slot) {
            if (QueuePair* qp = slots_.find(slot)) {
                visit(*qp);
            }
        }
    }

    void erase(const QueuePair& qp) { slots_.erase(qp.slot()); }

    void list_hot(HotLines& hot) const {
        if (slots_.list_hot(hot)) {
            for_each([&](const QueuePair& qp) { qp.send_queue.list_hot(hot); });
        }
    }

private:
    /// The last is left out: it would reach 0xffffff, the multicast QPN.
    static constexpr std::uint32_t generations = (1U << (24 - QueuePair::slot_bits)) - 1;

    SlotTable<QueuePair> slots_{16, 16 + limits::queue_pairs};
    std::uint32_t lane_;
    std::uint32_t lane_count_;
    std::uint32_t first_generation_;
};

}  // namespace spindrift::rnic
