// The built-in entropy schemes. The first is the default.
#include "rnic_emu/api/counters.hpp"
#include "rnic_emu/entropy/plugin.hpp"
#include "rnic_emu/entropy/schemes/oblivious.hpp"
#include "rnic_emu/entropy/schemes/reps.hpp"

namespace spindrift::rnic::entropy {
namespace {

/// Plain RoCEv2: a QP has one source port, and so one path.
struct Fixed {
    static constexpr std::string_view name = "fixed";
};

}  // namespace

scheme::Registry<Kind>& kinds() {
    static scheme::Registry<Kind> registry{"entropy scheme",
                                           "rnic",
                                           counts_of(Counters{}),
                                           {
                                               kind_of<Fixed>(),
                                               kind_of<Oblivious>(),
                                               kind_of<Reps>(),
                                           }};
    return registry;
}

}  // namespace spindrift::rnic::entropy
