// One end of a cable under test: it sends what it is told to, and tallies what arrives.
#pragma once

#include "common/core/packet_pool.hpp"
#include "common/core/port_sharer.hpp"
#include "common/net/link.hpp"
#include "common/net/pause.hpp"
#include "common/wire/roce_path.hpp"

namespace spindrift::apps {

class Prober final : public Engine, private PortSharer {
public:
    /// A receiver that is being overloaded pauses its peer above this.
    static constexpr Bytes pause_threshold = kibibytes(256);

    struct Task {
        enum class Kind : std::uint8_t { plain, roce, pause };

        Kind kind = Kind::plain;
        /// Behind the Ethernet header, or for RoCEv2 of the payload.
        std::uint32_t length = 0;
        std::uint64_t count = UINT64_MAX;
        Duration duration = seconds(1);
    };

    struct Tally {
        std::uint64_t sent = 0;
        /// Of the task's frames that arrived intact.
        std::uint64_t received = 0;
        std::uint64_t link_bytes = 0;
        Time first_arrival = Time::never();
        Time last_arrival;
        std::uint64_t pauses_sent = 0;
        Bytes peak_backlog;
    };

    Prober(PacketPool& pool, const LinkProperties& link, Duration slack, const wire::MacAddress& own,
           const wire::MacAddress& peer);

    /// Starts a new tally of the task's frames. With a `drain_rate`, it takes them no faster than that.
    void expect(const Task& task, std::optional<Rate> drain_rate = {});
    void send(Time now) { end_ = now + task_.duration; }
    bool is_sending(Time now) const { return tally_.sent < task_.count && now < end_; }
    const Tally& tally() const { return tally_; }
    const LinkProperties& link() const { return link_; }

    void receive(Time now, PortId port, std::span<Packet> burst) override;
    std::size_t transmit(Time now, PortId port, std::span<Packet> room) override;
    Time next_departure(PortId port) const override;
    void advance(Time /*now*/) override {}
    Time next_deadline() const override { return Time::never(); }
    void set_link(Time /*now*/, PortId /*port*/, bool /*up*/) override {}
    void set_rate(PortId /*port*/, std::optional<Rate> /*rate*/) override {}
    void set_speed(PortId port, Rate speed) override;
    PortSharer* sharer() override { return this; }

private:
    // It has one lane, through which a NIC gets to make its pauses.
    void steer(PortId /*port*/, std::span<const Packet> /*burst*/, bool /*is_spread*/,
               std::span<LaneId> /*lanes*/) override {}
    Claim claim(Time /*now*/, PortId /*port*/) override { return {}; }

    Bytes backlog(Time now) const;
    std::uint32_t frame_length() const;
    bool is_expected(Packet packet) const;
    Packet make_frame();
    Packet make_pause(const wire::PfcFrame& frame);

    PacketPool& pool_;
    LinkProperties link_;
    Duration slack_;
    wire::EthernetHeader ethernet_;
    wire::RocePath path_;
    Shaper shaper_;
    PauseState paused_;
    PauseSender pausing_;
    Task task_;
    Time end_;
    std::optional<Rate> drain_rate_;
    Time drained_at_;
    Tally tally_;
};

}  // namespace spindrift::apps
