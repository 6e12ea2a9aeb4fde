// Adaptive routing: each packet takes the port at which it would wait least.
#pragma once

#include "switch/balance/ecmp.hpp"
#include "switch/balance/spraying.hpp"

namespace spindrift::switching {

class Adaptive {
public:
    static constexpr std::string_view name = "adaptive";
    static constexpr bool sprays = true;

    explicit Adaptive(const SchemeSetup& setup)
        : ecmp_(setup),
          egress_(setup.egress),
          random_(setup.salt() + setup.context.shard),
          chosen_bytes_(setup.settings.ports.size()) {
        setup.egress.share_queue_depths();
    }

    void choose(Time now, PortId /*ingress*/, std::span<Transit> transits) {
        for (Transit& transit : transits) {
            const bool is_sprayed = transit.paths->live.size() > 1 && is_rc_request(transit.frame);
            transit.egress = is_sprayed ? quickest(now, transit.paths->live) : ecmp_.path_of(transit);
            if (is_sprayed) {
                chosen_bytes_[transit.egress] += transit.packet.length();
            }
        }
        for (const Transit& transit : transits) {
            if (transit.egress != gateway_port) {
                chosen_bytes_[transit.egress] = 0;
            }
        }
    }

private:
    /// The search starts anywhere, so that idle ports share the load.
    PortId quickest(Time now, const std::vector<PortId>& ports) {
        PortId best = no_port;
        Duration least{INT64_MAX};
        std::size_t index = random_.below(ports.size());
        for (std::size_t left = ports.size(); left > 0 && least > Duration{}; --left) {
            const PortId port = ports[index];
            if (const Duration wait = egress_.wait_at(now, port, chosen_bytes_[port]); wait < least) {
                least = wait;
                best = port;
            }
            index = index + 1 < ports.size() ? index + 1 : 0;
        }
        return best;
    }

    Ecmp ecmp_;
    const Egress& egress_;
    Random random_;
    /// By port: what this burst is about to add to its queue.
    std::vector<std::uint32_t> chosen_bytes_;
};

}  // namespace spindrift::switching
