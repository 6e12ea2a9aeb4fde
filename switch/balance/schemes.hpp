// The values of `load_balancer`. A new scheme is a file in this folder, and an entry here.
#pragma once

#include "switch/balance/balancer.hpp"
#include "switch/balance/ecmp.hpp"

namespace spindrift::switching {

using Balancer = BalancerOf<Ecmp>;

}  // namespace spindrift::switching
