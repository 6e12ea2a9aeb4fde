// A load balancer as a plug-in: requests take the live paths in turn. See docs/guides/plugins.md.
#include "switch/balance/plugin.hpp"

using namespace spindrift;
using namespace spindrift::switching;

class RoundRobin {
public:
    static constexpr std::string_view name = "round-robin";
    static constexpr bool sprays = true;

    struct Settings {
        static constexpr std::string_view help = "The round-robin example.";

        std::uint32_t packets = 1;

        friend void describe(config::Section& section, Settings& settings) {
            section.key("packets", settings.packets, "The packets that take one path before the next.",
                        {.min = 1});
        }
    };

    struct Counters {
        std::uint64_t turns = 0;

        static constexpr auto fields() {
            return std::to_array<CounterField<Counters>>({
                {"round_robin_packets", &Counters::turns, "Requests whose path it chose"},
            });
        }
    };

    RoundRobin(const Settings& settings, const SchemeSetup& setup) : settings_(settings), ecmp_(setup) {}

    void choose(Time /*now*/, PortId /*ingress*/, std::span<Transit> transits) {
        for (Transit& transit : transits) {
            const std::vector<PortId>& live = transit.paths->live;
            const bool is_sprayed = live.size() > 1 && is_rc_request(transit.frame);
            transit.egress = is_sprayed ? live[counters_.turns++ / settings_.packets % live.size()]
                                        : ecmp_.path_of(transit);
        }
    }

    const Counters& counters() const { return counters_; }

private:
    Settings settings_;
    Counters counters_;
    Ecmp ecmp_;
};

SPINDRIFT_PLUGIN(RoundRobin)
