// A window-based congestion control as a plug-in. It is our own teaching example, and no published scheme:
// the window grows by a packet in each round trip, and shrinks once in a round trip that had a mark or a
// loss. See docs/guides/plugins.md.
#include "rnic_emu/congestion/plugin.hpp"

using namespace spindrift;
using namespace spindrift::rnic::congestion;

class Aimd {
public:
    static constexpr std::string_view name = "aimd";

    struct Settings {
        static constexpr std::string_view help = "The AIMD example.";

        double decrease = 0.5;

        friend void describe(config::Section& section, Settings& settings) {
            section.key("decrease", settings.decrease, "The share of the window that a cut takes.",
                        {.min = 0, .max = 1});
        }
    };

    struct Counters {
        std::uint64_t cuts = 0;

        static constexpr auto fields() {
            return std::to_array<CounterField<Counters>>({
                {"aimd_cuts", &Counters::cuts, "Times that a window was cut"},
            });
        }
    };

    /// Of one QP.
    struct State {
        double window = 0;
        bool is_congested = false;
    };

    Aimd(const Settings& settings, const Setup& setup) : settings_(settings), setup_(setup) {}

    State start() const { return {.window = setup_.bdp()}; }

    void on_acked(State& state, const Acked& acked) {
        state.is_congested |= acked.is_marked;
        if (!acked.ends_round) {
            return;
        }
        const double packet = setup_.path_mtu;
        if (state.is_congested) {
            state = {.window = std::max(state.window * (1 - settings_.decrease), packet)};
            ++counters_.cuts;
        } else {
            state.window = std::min(state.window + packet, 2 * setup_.bdp());
        }
    }

    void on_lost(State& state, const Lost& /*lost*/) const { state.is_congested = true; }

    double window(const State& state) const { return state.window; }
    const Counters& counters() const { return counters_; }

private:
    Settings settings_;
    Setup setup_;
    Counters counters_;
};

SPINDRIFT_PLUGIN(Aimd)
