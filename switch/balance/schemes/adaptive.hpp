// Adaptive routing: each packet takes the port at which it would wait least. By default it sees the queues as
// they are. A chip sees them in a few levels, and only now and then.
#pragma once

#include "switch/balance/ecmp.hpp"

namespace spindrift::config {
class Section;
}

namespace spindrift::switching {

class Adaptive {
public:
    struct Settings {
        static constexpr std::string_view help = "How well adaptive routing sees its queues.";

        std::optional<Duration> level;
        std::optional<Duration> refresh;
    };

    static constexpr std::string_view name = "adaptive";
    static constexpr bool sprays = true;

    Adaptive(const Settings& settings, const SchemeSetup& setup);

    void choose(Time now, PortId ingress, std::span<Transit> transits);

private:
    /// The lowest is the best.
    std::int64_t grade_of(Time now, PortId port) const;
    PortId quickest(Time now, const std::vector<PortId>& ports);

    Settings settings_;
    Ecmp ecmp_;
    const Egress& egress_;
    Random random_;
    /// By port: what this burst is about to add to its queue, and its grade at the last refresh.
    std::vector<std::uint32_t> chosen_bytes_;
    std::vector<std::int64_t> sampled_grades_;
    Time next_refresh_;
};

void describe(config::Section& section, Adaptive::Settings& settings);

}  // namespace spindrift::switching
