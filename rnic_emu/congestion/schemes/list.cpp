// The built-in congestion controls. The first is the default, and what a QP without receipts falls back to.
#include "rnic_emu/api/counters.hpp"
#include "rnic_emu/congestion/plugin.hpp"
#include "rnic_emu/congestion/schemes/dcqcn.hpp"
#include "rnic_emu/congestion/schemes/dctcp.hpp"
#include "rnic_emu/congestion/schemes/hpcc.hpp"
#include "rnic_emu/congestion/schemes/none.hpp"
#include "rnic_emu/congestion/schemes/nscc.hpp"
#include "rnic_emu/congestion/schemes/swift.hpp"
#include "rnic_emu/congestion/schemes/timely.hpp"

namespace spindrift::rnic::congestion {

scheme::Registry<Kind>& kinds() {
    static scheme::Registry<Kind> registry{"congestion control",
                                           "rnic",
                                           counts_of(Counters{}),
                                           {
                                               kind_of<Dcqcn>(),
                                               kind_of<None>(),
                                               kind_of<Hpcc>(),
                                               kind_of<Timely>(),
                                               kind_of<Dctcp>(),
                                               kind_of<Swift>(),
                                               kind_of<Nscc>(),
                                           }};
    return registry;
}

}  // namespace spindrift::rnic::congestion
