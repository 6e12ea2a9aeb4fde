#include "rnic_emu/recovery/schemes/nic_sr.hpp"

#include <bit>

#include "common/config/section.hpp"

namespace spindrift::rnic::recovery {

void describe(config::Section& section, NicSr::Settings& settings) {
    section.key(
        "bitmap", settings.bitmap,
        "The packets that a QP's bitmap spans, and so the most that it has in flight. A power of two.",
        {.min = Bitmaps::word_bits, .max = Bitmaps::max_packets});
    if (!std::has_single_bit(settings.bitmap)) {
        section.error("bitmap", "expected a power of two");
    }
}

}  // namespace spindrift::rnic::recovery
