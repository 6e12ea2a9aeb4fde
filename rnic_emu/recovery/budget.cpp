#include "rnic_emu/recovery/budget.hpp"

#include <fmt/core.h>

#include "common/core/heap_pool.hpp"
#include "rnic_emu/recovery/recovery.hpp"

namespace spindrift::rnic::recovery {

std::optional<std::string> budget_problem(const Settings& settings, Rate line_rate,
                                          std::span<const TrafficClass> classes) {
    if (!settings.on_chip_memory) {
        return std::nullopt;
    }
    HeapPool pool;
    Counters counters;
    const Footprint needed = Recovery{settings, line_rate, classes, 0, pool, counters}.on_chip();
    const std::uint64_t one_qp = settings.qp_context.count + needed.per_qp;
    if (settings.on_chip_memory->count >= needed.shared + one_qp) {
        return std::nullopt;
    }
    return fmt::format("expected at least {} bytes: {} for the shared pools, and {} for one QP",
                       needed.shared + one_qp, needed.shared, one_qp);
}

}  // namespace spindrift::rnic::recovery
