// The values of `load_balancer`. balance/schemes/list.cpp has the built-in ones.
#pragma once

#include "common/scheme/registry.hpp"

namespace spindrift::switching {

class AnyScheme;
struct SchemeSetup;

/// balance/scheme.hpp explains its flags.
struct BalancerKind : scheme::Entry {
    bool sprays = false;
    bool moves_flows = false;
    bool tags = false;
    bool screens = false;
    bool watches_last_hop = false;
    bool lands_only_tagged = false;
    bool has_timers = false;
    std::unique_ptr<AnyScheme> (*make)(const SchemeSetup& setup) = nullptr;
};

scheme::Registry<BalancerKind>& balancers();

}  // namespace spindrift::switching
