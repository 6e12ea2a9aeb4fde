// The built-in congestion controls. The first is the default.
#include "rnic_emu/api/counters.hpp"
#include "rnic_emu/congestion/plugin.hpp"
#include "rnic_emu/congestion/schemes/dcqcn.hpp"
#include "rnic_emu/congestion/schemes/none.hpp"

namespace spindrift::rnic::congestion {

scheme::Registry<Kind>& kinds() {
    static scheme::Registry<Kind> registry{"congestion control",
                                           "rnic",
                                           counts_of(Counters{}),
                                           {
                                               kind_of<Dcqcn>(),
                                               kind_of<None>(),
                                           }};
    return registry;
}

}  // namespace spindrift::rnic::congestion
