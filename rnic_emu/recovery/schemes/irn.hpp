// IRN: bitmaps of one BDP for each QP, NAKs that name their trigger, and two short timeouts. With the bitmaps
// in host memory it is SRNIC.
#pragma once

#include "rnic_emu/recovery/bitmaps.hpp"

namespace spindrift::rnic::recovery {

class Irn : public SchemeOf<Irn> {
public:
    enum class Place : std::uint8_t { chip, host };

    static constexpr std::string_view name = "irn";

    struct Settings {
        static constexpr std::string_view help = "IRN, or with its bitmaps in host memory, SRNIC.";

        Place bitmaps = Place::chip;
        std::optional<std::uint32_t> window;
        Duration low_timeout = microseconds(100);
        Duration high_timeout = microseconds(320);
    };

    static constexpr Traits own_traits{.code = 2};

    static bool reads_host(const Settings& settings) { return settings.bitmaps == Place::host; }

    Irn(const Settings& settings, const Sizing& sizing);

    Bitmaps& store() { return bitmaps_; }
    Footprint footprint() const override;
    std::uint32_t window() const override { return window_; }
    bool keeps_holes_in_host() const override { return reads_host(settings_); }

    void on_early_request(QueuePair& qp, Psn old_end, Psn psn, std::uint32_t count) override;
    std::optional<wire::SackEth> report(QueuePair& qp) override;

    Room on_report(QueuePair& qp, Psn expected, const wire::SackEth& sack) override;
    std::optional<Psn> next_resend(QueuePair& qp, Psn expected) override;
    Duration early_timeout() const override { return settings_.low_timeout; }
    Reaction on_silence(QueuePair& qp, const Silence& silence) override;

private:
    /// The NAKs that are due. Those of one burst share a frame, which says no more than they would have.
    struct Triggers {
        Psn newest;
        std::uint64_t arrived = 0;
    };

    Settings settings_;
    std::uint32_t window_;
    Bitmaps bitmaps_;
    std::vector<Triggers> triggers_;  ///< By QP slot.
};

constexpr std::array<std::string_view, 2> enum_names(Irn::Place /*unused*/) {
    return {"chip", "host"};
}

void describe(config::Section& section, Irn::Settings& settings);

}  // namespace spindrift::rnic::recovery
