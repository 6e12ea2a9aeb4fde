// Which peers' workloads an RNIC takes part in, and how much memory they hold together.
#pragma once

#include <memory>

#include "apps/traffic/protocol.hpp"
#include "apps/traffic/results.hpp"
#include "rnic_emu/device/device.hpp"

namespace spindrift::apps::workload {

class Admission {
    struct GiveBack {
        std::uint64_t bytes;

        void operator()(ServedResult* result) const { result->memory_bytes -= bytes; }
    };

public:
    /// A part of `rnic.serve_memory`, which returns when this ends.
    using Lease = std::unique_ptr<ServedResult, GiveBack>;

    /// The seconds for which a peer may leave a probe unanswered. Its QP's timeout is the peer's own choice,
    /// and may be endless.
    static constexpr std::uint32_t most_silent_seconds = 30;

    Admission(Device& device, ServedResult& result) : device_(device), result_(result) {}

    /// What a QP with such queues holds, with its connection and its region.
    static std::uint64_t memory_of_qp(std::uint32_t sends, std::uint32_t receives, std::uint32_t reads = 0);

    /// Null if the request has been refused, for its peer or for want of memory.
    Lease admit(const CmEvent& request, std::uint64_t bytes);

    bool serves(const wire::IpAddress& peer) const;
    void refuse(const CmEvent& request, Denial::Cause cause);

    /// Counts a flow whose peer has been silent for `most_silent_seconds`.
    void count_vanished(const wire::IpAddress& peer);

private:
    Device& device_;
    ServedResult& result_;
};

}  // namespace spindrift::apps::workload
