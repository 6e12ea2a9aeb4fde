// How far the longest-lasting QPs had got at each sample, in bounded memory and time.
#pragma once

#include "apps/fabric/fabric.hpp"

namespace spindrift::apps {

class FlowSeries {
public:
    static constexpr std::size_t max_kept = 32;

    struct Sample {
        Time time;
        std::uint64_t acknowledged_bytes = 0;
    };

    struct Track {
        NodeId host = 0;
        PortId port = 0;
        rnic::Qpn qpn = 0;
        wire::IpAddress peer{};
        /// It had begun nothing by this time.
        Time idle_at;
        /// The last time that it was seen with work to do, and the next at which it was looked for.
        Time busy_at;
        Time done_at = Time::never();
        /// From the first time that it was seen with work. All but the last are `stride` looks apart.
        std::vector<Sample> samples;
        std::size_t stride = 1;
        std::size_t looks = 0;

        void add(Sample sample, bool is_busy);
        Duration length() const { return busy_at - samples.front().time; }
    };

    explicit FlowSeries(const FabricPlan& plan);

    void sample(Fabric& fabric);
    void finish();

    /// After `finish`: those that had work for the longest, the longest first.
    const std::vector<Track>& tracks() const { return kept_; }

private:
    struct Sender {
        std::map<std::pair<PortId, rnic::Qpn>, Track> open;
        std::vector<Track> ended;
        std::size_t qp_count = 0;
        /// The last look at which no busy QP was passed over for want of room.
        Time all_seen_at;
    };

    void look(NodeId host, Fabric& fabric, Time now);
    void keep_longest();

    std::vector<NodeId> hosts_;
    /// By host.
    std::vector<Sender> senders_;
    std::size_t max_open_per_host_ = 0;
    std::size_t samples_to_skip_ = 0;
    std::vector<Track> kept_;
};

}  // namespace spindrift::apps
