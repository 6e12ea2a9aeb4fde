// The values of `load_balancer`. A new scheme is a file in this folder, and an entry here.
#pragma once

#include "switch/balance/adaptive.hpp"
#include "switch/balance/balancer.hpp"
#include "switch/balance/conga.hpp"
#include "switch/balance/conweave.hpp"
#include "switch/balance/ecmp.hpp"
#include "switch/balance/gemma/gemma.hpp"
#include "switch/balance/letflow.hpp"
#include "switch/balance/random_spray.hpp"
#include "switch/balance/themis/themis.hpp"

namespace spindrift::switching {

using Balancer = BalancerOf<Ecmp, RandomSpray, Adaptive, Themis, LetFlow, Conga, ConWeave, Gemma>;

}  // namespace spindrift::switching
