// Every pause of the fabric, and the port that each goes back to.
#pragma once

#include <functional>

#include "apps/explain/scene.hpp"

namespace spindrift::apps::explain {

/// A packet's time in a switch.
struct Stay {
    /// The port that it left by.
    CableEnd port;
    Time arrived;
    Time left;
    Priority priority = 0;

    Duration length() const { return left - arrived; }
};

class PauseLog {
public:
    explicit PauseLog(const Scene& scene) : scene_(scene) {}

    void on_frame(Time now, CableEnd at, const wire::PfcFrame& frame);
    /// So the port is not paused, whatever it was told: its watchdog has tripped, or the priority is lossy.
    void on_sent(Time now, CableEnd port, Priority priority);
    /// A switch pauses a port for the packets that it holds from there, so those show the queue that is to
    /// blame.
    void on_stay(PortId ingress, const Stay& stay, std::uint32_t bytes);

    /// Calls `visit` for each part of that stay, in order. `root` is empty unless the port was paused.
    using Visit = std::function<void(Time begin, Time end, std::optional<CableEnd> root)>;
    void split(const Stay& stay, const Visit& visit) const;

private:
    using Queue = std::pair<CableEnd, Priority>;

    struct Pause {
        Time begin;
        Time end;
        /// The bytes that the sender held, by the port that they waited for, and by the pause of that port's
        /// own that kept them there.
        std::map<std::pair<CableEnd, std::optional<std::size_t>>, std::uint64_t> held;
    };

    std::span<const Pause> during(const Stay& stay) const;
    CableEnd root_of(Queue queue, const Pause* pause) const;

    const Scene& scene_;
    /// By the port that was paused.
    std::map<Queue, std::vector<Pause>> pauses_;
};

}  // namespace spindrift::apps::explain
