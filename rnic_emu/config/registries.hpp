// The values of `congestion_control`, `recovery` and `scheduler`. Each of those folders has the built-in ones
// in schemes/list.cpp.
#pragma once

#include "common/core/units.hpp"
#include "common/scheme/registry.hpp"

namespace spindrift::rnic::congestion {

class AnyControl;
struct Setup;

struct Kind : scheme::Entry {
    /// It follows every packet and every ACK, and so needs to know the round trip.
    bool watches_acks = false;
    std::unique_ptr<AnyControl> (*make)(const scheme::Settings& settings, const Setup& setup) = nullptr;
};

scheme::Registry<Kind>& kinds();

}  // namespace spindrift::rnic::congestion

namespace spindrift::rnic::recovery {

class Scheme;
struct Sizing;

struct Kind : scheme::Entry {
    /// Null for go-back-N, which keeps nothing.
    std::unique_ptr<Scheme> (*make)(const scheme::Settings& settings, const Sizing& sizing) = nullptr;
    /// Whether these settings put its holes across PCIe. Null if none do.
    bool (*reads_host)(const scheme::Settings& settings) = nullptr;
};

scheme::Registry<Kind>& kinds();

}  // namespace spindrift::rnic::recovery

namespace spindrift::rnic::scheduler {

class Scheduler;
struct Setup;

struct Kind : scheme::Entry {
    std::unique_ptr<Scheduler> (*make)(const scheme::Settings& settings, const Setup& setup) = nullptr;
    /// What a QP sends in its turn. Null unless the scheduler follows weights, limits and the latency class.
    Bytes (*weighted_turn)(const scheme::Settings& settings) = nullptr;
};

scheme::Registry<Kind>& kinds();

}  // namespace spindrift::rnic::scheduler
