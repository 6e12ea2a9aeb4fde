// What Themis counts.
#pragma once

#include "common/core/counters.hpp"

namespace spindrift::switching::themis {

struct Counters {
    std::uint64_t sprayed_packets = 0;
    std::uint64_t naks_passed = 0;
    std::uint64_t naks_unjudged = 0;
    std::uint64_t naks_blocked = 0;
    std::uint64_t naks_generated = 0;
    std::uint64_t naks_generated_by_timer = 0;
    std::uint64_t themis_qps = 0;
    std::uint64_t themis_qps_peak = 0;
    std::uint64_t themis_qp_bytes = 0;
    std::uint64_t themis_qps_aged = 0;
    std::uint64_t themis_paired_by_cm = 0;
    std::uint64_t themis_paired_by_traffic = 0;
    std::uint64_t themis_untracked_packets = 0;

    static constexpr auto fields() {
        using C = Counters;
        return std::to_array<CounterField<C>>({
            {"sprayed_packets", &C::sprayed_packets, "Requests from its hosts that Themis sprayed"},
            {"naks_passed", &C::naks_passed, "NAKs that Themis let through"},
            {"naks_unjudged", &C::naks_unjudged,
             "Those of them whose QP was unknown or ambiguous, or did not fit the table"},
            {"naks_blocked", &C::naks_blocked, "NAKs that it kept from the sender"},
            {"naks_generated", &C::naks_generated, "NAKs that it sent in a receiver's name"},
            {"naks_generated_by_timer", &C::naks_generated_by_timer,
             "Those of them that followed a silence, and no proof of a loss"},
            {"themis_qps", &C::themis_qps, "QPs in its table now", Merge::level},
            {"themis_qps_peak", &C::themis_qps_peak, "The most QPs in one lcore's table", Merge::max},
            {"themis_qp_bytes", &C::themis_qp_bytes, "The most memory that one of them takes", Merge::max},
            {"themis_qps_aged", &C::themis_qps_aged, "QPs that it forgot for their silence"},
            {"themis_paired_by_cm", &C::themis_paired_by_cm, "QPs whose two numbers it learnt from CM"},
            {"themis_paired_by_traffic", &C::themis_paired_by_traffic,
             "QPs whose two numbers it paired by their addresses, ports and PSNs"},
            {"themis_untracked_packets", &C::themis_untracked_packets,
             "Requests of QPs that did not fit the table"},
        });
    }
};

}  // namespace spindrift::switching::themis
