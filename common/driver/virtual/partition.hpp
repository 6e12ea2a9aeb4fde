// The nodes that one thread runs, with their ways out and the frames that are on their way to them.
#pragma once

#include "common/core/heap_pool.hpp"
#include "common/driver/driver.hpp"
#include "common/driver/virtual/agenda.hpp"
#include "common/driver/virtual/calendar.hpp"
#include "common/driver/virtual/fetcher.hpp"
#include "common/driver/virtual/watcher.hpp"
#include "common/net/shaper.hpp"

namespace spindrift {

/// No frame crosses a link in less than a window, so each node runs a whole window by itself, in any order
/// and on any thread. The `node` of a `CableEnd` is here its place in its own partition.
class alignas(cache_line) Partition {
public:
    /// The way out of one port.
    struct alignas(cache_line) Channel {
        Shaper shaper;
        Duration delay;
        std::unique_ptr<FaultStage> faults;
        CableEnd to;
        std::uint16_t partition = 0;
        bool is_connected = false;
        /// Of the frames that come in by this port.
        bool is_captured = false;
    };

    struct Deferred {
        Time time;
        /// Orders those of one instant: the node that has deferred it, or the place of the job that has.
        std::size_t cause;
        NodeId node;
        Driver::Job job;
    };

    struct Sighting {
        Time time;
        CableEnd at;
        Packet copy;
    };

    Partition(std::size_t number, std::size_t count, std::uint32_t packet_capacity, Watcher* watcher)
        : pool(packet_capacity), watcher_(watcher), number_(number), outboxes_(count) {}

    /// Gives its place. `id` is what the driver's users call it.
    NodeId add(NodeId id, Engine* engine, std::uint32_t ports);
    Channel& channel(CableEnd end) { return nodes_[end.node].channels[end.port]; }
    /// From now on the frames that come in by this port leave `sightings`.
    void capture(CableEnd end) { nodes_[end.node].is_captured = channel(end).is_captured = true; }
    void start(Duration window);

    /// With the frames that it has sent to others, and that they have not collected.
    Time next_event() const { return std::min({agenda_.earliest(), calendar_.earliest(), earliest_mail_}); }

    bool has_mail() const { return earliest_mail_ != Time::never(); }

    /// Runs all that is due by `last`, which is in the window of the fabric's next event. All partitions do
    /// this equally often. `senders` are those that had mail when the window began.
    void run_window(Time last, std::span<Partition* const> senders);
    /// Between windows, when no node has anything left to do before `now`.
    void run_job(NodeId place, Time now, std::size_t cause, const Driver::Job& job);

    /// From inside an engine's call.
    static void defer(NodeId node, const Driver::Job& job);

    /// Returns the frames that are on links.
    void close();

    HeapPool pool;
    // The driver takes these between windows.
    std::vector<Deferred> deferred;
    std::vector<Sighting> sightings;
    /// In the last window, and the time of the last of them.
    std::uint64_t events = 0;
    Time latest;

private:
    struct alignas(cache_line) Node {
        Engine* engine = nullptr;
        std::vector<Channel> channels;
        /// Its timer, and then each port's next departure.
        Agenda agenda;
        HotLines hot;
        HotLines waiting;
        NodeId id = 0;
        std::uint32_t visits = 0;
        std::uint32_t last_events = 0;
        /// Also if there is a watcher.
        bool is_captured = false;
    };

    /// A node that has work in this window. Its frames lie before `end` in `by_node_`.
    struct Visit {
        NodeId place;
        std::uint32_t end;
    };

    /// One is filled while the other's frames are collected.
    struct alignas(cache_line) Outbox {
        std::array<std::vector<Delivery>, 2> turns;
    };

    static constexpr Agenda::Slot timer_slot = 0;
    static Agenda::Slot departure_slot(std::size_t port) { return static_cast<Agenda::Slot>(port + 1); }

    void collect_mail(std::span<Partition* const> senders);
    void plan_visits(Time last);
    std::span<Delivery> arrivals_of(std::size_t visit);
    std::span<const std::byte* const> wanted_lines(std::size_t visit);
    void look_ahead(std::size_t visit);
    std::span<const Delivery> put_in_order(std::span<Delivery> arrivals, Time last);
    std::uint32_t run_node(Node& node, std::span<const Delivery> arrivals, Time last);
    [[gnu::cold]] void sight(const Node& node, const Delivery& arrival);
    void list_hot(Node& node, Time last) const;
    void serve(Node& node, PortId port);
    void launch(Channel& channel, Packet packet);
    void post(const Channel& channel, Time arrival, Packet packet);
    void settle(Node& node);

    Time now_;
    Watcher* watcher_;
    std::size_t cause_ = 0;
    std::size_t number_;
    std::size_t turn_ = 0;
    Time earliest_mail_ = Time::never();
    Duration window_;
    Calendar calendar_;
    std::vector<Node> nodes_;
    /// By node: its next timer or departure.
    Agenda agenda_;
    /// By partition.
    std::vector<Outbox> outboxes_;

    Fetcher fetcher_;

    // For one window.
    std::vector<Delivery> due_;
    std::vector<Delivery> by_node_;
    std::vector<Delivery> in_order_;
    std::vector<Visit> visits_;
    /// By node, and all zero between windows.
    std::vector<std::uint32_t> counts_;
    std::vector<std::uint32_t> bins_;
};

}  // namespace spindrift
