// The commodity NIC that accepts packets out of order, and NAKs each expected PSN once.
#pragma once

#include "rnic_emu/recovery/bitmaps.hpp"

namespace spindrift::rnic::recovery {

class NicSr : public SchemeOf<NicSr> {
public:
    static constexpr std::string_view name = "nic-sr";

    struct Settings {
        static constexpr std::string_view help = "The commodity NIC that accepts packets out of order.";

        std::uint32_t bitmap = 4096;
    };

    static constexpr Traits own_traits{
        .code = 1, .extends_wire = false, .places_last_packet_early = true, .slows_down_on_nak = true};

    NicSr(const Settings& settings, const Sizing& /*sizing*/)
        : bitmaps_({settings.bitmap, settings.bitmap, 0}), window_(settings.bitmap) {}

    Bitmaps& store() { return bitmaps_; }
    Footprint footprint() const override { return bitmaps_.footprint(false); }
    std::uint32_t window() const override { return window_; }

private:
    Bitmaps bitmaps_;
    std::uint32_t window_;
};

void describe(config::Section& section, NicSr::Settings& settings);

}  // namespace spindrift::rnic::recovery
