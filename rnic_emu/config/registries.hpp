// The values of `congestion_control`, `entropy`, `recovery` and `scheduler`. Each of those folders has the
// built-in ones in schemes/list.cpp.
#pragma once

#include "common/core/units.hpp"
#include "common/scheme/registry.hpp"

namespace spindrift::rnic::congestion {

class AnyControl;
struct Setup;

/// What a congestion control asks of the fabric, as its `static constexpr Needs needs`.
struct Needs {
    /// Switches add their state to each packet. That tells of one path, so the packets cannot be sprayed.
    bool telemetry = false;
    /// Its feedback passes queued data, unless `rnic.ack_dscp` says otherwise.
    bool prompt_feedback = false;
};

struct Kind : scheme::Entry {
    /// It follows every packet, and so needs receipts.
    bool follows_packets = false;
    Needs needs;
    std::unique_ptr<AnyControl> (*make)(const scheme::Settings& settings, const Setup& setup) = nullptr;
};

scheme::Registry<Kind>& kinds();

}  // namespace spindrift::rnic::congestion

namespace spindrift::rnic::entropy {

class AnySource;
struct Setup;

struct Kind : scheme::Entry {
    /// Null if a QP keeps its source port.
    std::unique_ptr<AnySource> (*make)(const scheme::Settings& settings, const Setup& setup) = nullptr;
};

scheme::Registry<Kind>& kinds();

}  // namespace spindrift::rnic::entropy

namespace spindrift::rnic::recovery {

class Scheme;
struct Sizing;

struct Kind : scheme::Entry {
    /// Null for go-back-N, which keeps nothing.
    std::unique_ptr<Scheme> (*make)(const scheme::Settings& settings, const Sizing& sizing) = nullptr;
    /// Whether these settings put its holes across PCIe. Null if none do.
    bool (*reads_host)(const scheme::Settings& settings) = nullptr;
    /// It tells a late packet from a lost one, which makes it the default where hosts spray or switches trim.
    bool waits_for_late_packets = false;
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
