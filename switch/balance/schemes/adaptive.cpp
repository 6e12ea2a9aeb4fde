#include "switch/balance/schemes/adaptive.hpp"

#include "common/config/section.hpp"
#include "switch/balance/spraying.hpp"

namespace spindrift::switching {

Adaptive::Adaptive(const Settings& settings, const SchemeSetup& setup)
    : settings_(settings),
      ecmp_(setup),
      egress_(setup.egress),
      random_(setup.salt() + setup.context.shard),
      chosen_bytes_(setup.settings.ports.size()),
      sampled_grades_(setup.settings.ports.size()) {
    setup.egress.share_queue_depths();
}

void Adaptive::choose(Time now, PortId /*ingress*/, std::span<Transit> transits) {
    if (settings_.refresh && now >= next_refresh_) {
        next_refresh_ = now + *settings_.refresh;
        for (std::size_t port = 0; port < sampled_grades_.size(); ++port) {
            sampled_grades_[port] = grade_of(now, static_cast<PortId>(port));
        }
    }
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

inline std::int64_t Adaptive::grade_of(Time now, PortId port) const {
    constexpr std::int64_t last_level = 7;
    const Duration wait = egress_.wait_at(now, port, chosen_bytes_[port]);
    return settings_.level ? std::min(wait / *settings_.level, last_level) : wait.ticks;
}

/// The search starts anywhere, so that equal ports share the load.
PortId Adaptive::quickest(Time now, const std::vector<PortId>& ports) {
    PortId best = no_port;
    std::int64_t least = INT64_MAX;
    std::size_t index = random_.below(ports.size());
    for (std::size_t left = ports.size(); left > 0 && least > 0; --left) {
        const PortId port = ports[index];
        if (const std::int64_t grade = settings_.refresh ? sampled_grades_[port] : grade_of(now, port);
            grade < least) {
            least = grade;
            best = port;
        }
        index = index + 1 < ports.size() ? index + 1 : 0;
    }
    return best;
}

void describe(config::Section& section, Adaptive::Settings& settings) {
    section.key("level", settings.level,
                "It tells the waits at its ports apart only in eight levels, each this wide.",
                {.min = nanoseconds(1), .max = seconds(1), .unset = "it knows them exactly"});
    section.key("refresh", settings.refresh, "It looks at its queues this often.",
                {.min = nanoseconds(1), .max = seconds(1), .unset = "for every packet"});
}

}  // namespace spindrift::switching
