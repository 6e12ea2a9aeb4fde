// The built-in load balancers. The first is the default.
#include "switch/balance/plugin.hpp"
#include "switch/balance/schemes/adaptive.hpp"
#include "switch/balance/schemes/conga.hpp"
#include "switch/balance/schemes/conweave.hpp"
#include "switch/balance/schemes/gemma/gemma.hpp"
#include "switch/balance/schemes/letflow.hpp"
#include "switch/balance/schemes/random_spray.hpp"
#include "switch/balance/schemes/themis/themis.hpp"

namespace spindrift::switching {

scheme::Registry<BalancerKind>& balancers() {
    static scheme::Registry<BalancerKind> registry{"load balancer",
                                                   "switch",
                                                   counts_of(Counters{}),
                                                   {
                                                       kind_of<Ecmp>(),
                                                       kind_of<RandomSpray>(),
                                                       kind_of<Adaptive>(),
                                                       kind_of<Themis>(),
                                                       kind_of<LetFlow>(),
                                                       kind_of<Conga>(),
                                                       kind_of<ConWeave>(),
                                                       kind_of<Gemma>(),
                                                   }};
    return registry;
}

}  // namespace spindrift::switching
