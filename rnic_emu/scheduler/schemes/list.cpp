// The built-in schedulers. The first is the default.
#include "rnic_emu/api/counters.hpp"
#include "rnic_emu/scheduler/plugin.hpp"
#include "rnic_emu/scheduler/schemes/palos/palos.hpp"
#include "rnic_emu/scheduler/schemes/round_robin.hpp"

namespace spindrift::rnic::scheduler {

scheme::Registry<Kind>& kinds() {
    static scheme::Registry<Kind> registry{"scheduler",
                                           "rnic",
                                           counts_of(Counters{}),
                                           {
                                               kind_of<RoundRobin>(),
                                               kind_of<Palos>(),
                                           }};
    return registry;
}

}  // namespace spindrift::rnic::scheduler
