// The virtual clock: an event loop over engines and store-and-forward links. No frame crosses a link in less
// than the shortest delay, so each node runs a window of that length by itself, while its state is in the
// cache.
#include "common/driver/virtual/virtual_driver.hpp"

#include <cassert>
#include <deque>
#include <utility>

#include "common/capture/capture.hpp"
#include "common/core/heap_pool.hpp"
#include "common/driver/virtual/agenda.hpp"
#include "common/net/shaper.hpp"

namespace spindrift {
namespace {

/// An engine that had a frame due and gave none is asked again after this, so that time always moves on.
constexpr Duration retry_interval = nanoseconds(1);

class VirtualDriver final : public Driver {
public:
    explicit VirtualDriver(std::uint32_t packet_capacity) : Driver(true), pool_(packet_capacity) {}

    NodeResources resources(NodeId /*node*/) override { return {pool_}; }
    void add(NodeId node, Engine& engine) override;
    void connect(const Layout& layout) override;
    void start() override;
    bool step(Time end) override;
    Time now() const override { return now_; }
    Time next_event() const override {
        return std::min({agenda_.earliest(), next_change(), next_delivery()});
    }
    void call_each(std::span<const NodeId> nodes, const NodeJob& job) override;
    void defer(NodeId node, const Job& job) override { deferred_.push_back({now_, caller_, node, job}); }
    void stop() override { is_running_ = false; }
    std::vector<PortReading> read_ports(std::span<const CableEnd> ends) override;
    std::uint64_t close() override;

private:
    using ChannelId = std::uint32_t;

    struct Node {
        Engine* engine = nullptr;
        ChannelId first_channel = 0;
        std::uint32_t ports = 0;
        Time now;
        Agenda agenda;

        // At one instant frames arrive first, then timers run, and frames leave.
        static Agenda::Slot arrival_slot(PortId port) { return port; }
        Agenda::Slot timer_slot() const { return ports; }
        Agenda::Slot departure_slot(std::uint32_t port) const { return ports + 1 + port; }
    };

    struct InFlight {
        Time arrival;
        Packet packet;
    };

    /// The way out of one port. Only the first of its frames is on the far node's agenda.
    struct Channel {
        Shaper shaper;
        Duration delay;
        RingQueue<InFlight> frames;
        /// If there is one, it holds the frames instead.
        std::unique_ptr<FaultStage> faults;
        CableEnd from;
        CableEnd to;
        ChannelId reverse = 0;
        std::vector<capture::Capture*> captures;
        std::uint64_t link_losses = 0;
        bool is_connected = false;
        bool is_up = true;
    };

    struct Change {
        LinkState state;
        ChannelId channel;
    };

    struct Deferred {
        Time time;
        NodeId caller;
        NodeId node;
        Job job;
    };

    struct Sighting {
        Time time;
        ChannelId channel;
        Packet copy;
    };

    ChannelId channel_from(CableEnd end) const { return nodes_[end.node].first_channel + end.port; }
    void lay(const Cable& cable, CableEnd from, CableEnd to, std::span<const Fault> faults,
             std::uint64_t seed);
    Time next_change() const { return changes_.empty() ? Time::never() : changes_.front().state.at; }
    /// Windows lie on a fixed grid, so that nothing depends on who looks at the fabric and when.
    Time end_of_window(Time time) const {
        return {(time.ticks + window_ticks_ - 1) / window_ticks_ * window_ticks_};
    }
    Time next_delivery() const {
        return deferred_.empty() ? Time::never() : end_of_window(deferred_.front().time);
    }
    void change_links();
    void run_window(Time last);
    void run_node(NodeId id, Time last);
    void arrive(Node& node, PortId port);
    void serve(Node& node, PortId port);
    void launch(Time now, Channel& channel, Packet packet);
    void expect_arrival(const Channel& channel, Time arrival);
    void settle(Node& node);
    void run_job(NodeId id, const auto& job);
    void record_sightings();
    void run_deferred();

    HeapPool pool_;
    std::vector<Node> nodes_;
    std::vector<Channel> channels_;
    std::deque<Change> changes_;
    std::deque<Deferred> deferred_;
    /// The captured frames of this window, which nodes meet out of order.
    std::vector<Sighting> sightings_;
    /// By node: its next event.
    Agenda agenda_;
    std::uint64_t window_ticks_ = max_deferral.ticks;
    /// The node that is being run.
    NodeId caller_ = 0;
    Time now_;
    bool is_running_ = false;
};

void VirtualDriver::add(NodeId node, Engine& engine) {
    nodes_.resize(std::max<std::size_t>(nodes_.size(), node + 1));
    nodes_[node].engine = &engine;
}

void VirtualDriver::lay(const Cable& cable, CableEnd from, CableEnd to, std::span<const Fault> faults,
                        std::uint64_t seed) {
    channels_[channel_from(from)] = {
        .shaper = Shaper{cable.rate, {}},
        .delay = cable.delay,
        .faults =
            faults.empty() ? nullptr : std::make_unique<FaultStage>(faults, fault_seed(seed, to), pool_),
        .from = from,
        .to = to,
        .reverse = channel_from(to),
        .captures = open(cable.captures),
        .is_connected = true};
    window_ticks_ = std::clamp<std::uint64_t>(cable.delay.ticks, 1, window_ticks_);
    for (const LinkState& state : link_changes(faults, cable.rate)) {
        changes_.push_back({state, channel_from(from)});
    }
}

void VirtualDriver::connect(const Layout& layout) {
    assert(layout.outlets.empty() && layout.joints.empty() && channels_.empty());
    for (const Cable& cable : layout.cables) {
        for (const CableEnd end : {cable.a, cable.b}) {
            Node& node = nodes_.at(end.node);
            node.ports = std::max(node.ports, end.port + 1U);
        }
    }
    ChannelId count = 0;
    for (Node& node : nodes_) {
        node.first_channel = count;
        count += node.ports;
    }
    channels_.resize(count);
    for (const Cable& cable : layout.cables) {
        lay(cable, cable.a, cable.b, cable.faults_into_b(), layout.seed);
        lay(cable, cable.b, cable.a, cable.faults_into_a(), layout.seed);
    }
    std::ranges::stable_sort(changes_, {}, [](const Change& change) { return change.state.at; });
}

void VirtualDriver::start() {
    agenda_ = Agenda{nodes_.size()};
    for (NodeId id = 0; id < nodes_.size(); ++id) {
        Node& node = nodes_[id];
        node.agenda = Agenda{node.departure_slot(node.ports)};
        node.agenda.set(node.timer_slot(), node.engine != nullptr ? now_ : Time::never());
        for (std::uint32_t port = 0; port < node.ports; ++port) {
            const bool is_connected = channels_[node.first_channel + port].is_connected;
            node.agenda.set(node.departure_slot(port), is_connected ? now_ : Time::never());
        }
        agenda_.set(id, node.agenda.earliest());
    }
    is_running_ = true;
    change_links();
}

bool VirtualDriver::step(Time end) {
    for (Time next; is_running_ && (next = next_event()) <= end && next != Time::never();) {
        now_ = next;
        if (next == next_change()) {
            change_links();
        } else if (next == agenda_.earliest()) {
            run_window(std::min({end_of_window(next), Time{next_change().ticks - 1}, end}));
        } else {
            run_deferred();
        }
    }
    if (is_running_ && end != Time::never()) {
        now_ = std::max(now_, end);
    }
    return false;
}

void VirtualDriver::run_window(Time last) {
    Time latest = now_;
    while (is_running_ && agenda_.earliest() <= last) {
        run_node(agenda_.next(), last);
        latest = std::max(latest, now_);
    }
    now_ = latest;
    record_sightings();
}

inline void VirtualDriver::run_node(NodeId id, Time last) {
    Node& node = nodes_[id];
    caller_ = id;
    for (Time next; (next = node.agenda.earliest()) <= last;) {
        now_ = node.now = next;
        const Agenda::Slot slot = node.agenda.next();
        if (slot < node.timer_slot()) {
            arrive(node, static_cast<PortId>(slot));
        } else if (slot == node.timer_slot()) {
            node.engine->advance(next);
        } else {
            serve(node, static_cast<PortId>(slot - node.departure_slot(0)));
        }
        settle(node);
    }
    agenda_.set(id, node.agenda.earliest());
}

/// Between windows, when no node has anything left to do before now.
void VirtualDriver::run_job(NodeId id, const auto& job) {
    Node& node = nodes_[id];
    caller_ = id;
    node.now = now_;
    job(node.now);
    settle(node);
    agenda_.set(id, node.agenda.earliest());
}

void VirtualDriver::change_links() {
    std::vector<NodeId> told;
    for (; next_change() <= now_; changes_.pop_front()) {
        const auto& [state, id] = changes_.front();
        Channel& channel = channels_[id];
        Engine& engine = *nodes_[channel.from.node].engine;
        channel.shaper.set_rate(state.rate);
        engine.set_rate(channel.from.port, state.rate);
        if (std::exchange(channel.is_up, state.is_up) != state.is_up) {
            channel.link_losses += state.is_up ? 0 : 1;
            engine.set_link(now_, channel.from.port, state.is_up);
        }
        told.push_back(channel.from.node);
    }
    for (const NodeId node : told) {
        run_job(node, [](Time /*now*/) {});
    }
}

inline void VirtualDriver::arrive(Node& node, PortId port) {
    const ChannelId id = channels_[node.first_channel + port].reverse;
    Channel& channel = channels_[id];
    std::array<Packet, 1> frame{};
    Time next = Time::never();
    if (channel.faults) [[unlikely]] {
        channel.faults->pull(node.now, frame);
        next = channel.faults->next_departure();
    } else if (frame[0] = channel.frames.pop_front().packet; channel.frames.empty()) {
        channel.frames.clear();
    } else {
        // A frame has left the cache while it was on its link.
        HeapPool::prefetch(channel.frames.front().packet);
        next = channel.frames.front().arrival;
    }
    node.agenda.set(Node::arrival_slot(port), next);
    if (!channel.captures.empty()) [[unlikely]] {
        sightings_.push_back({node.now, id, pool_.copy(frame[0])});
    }
    node.engine->receive(node.now, port, frame);
}

/// Sends a frame if one may leave, so a port that is free needs no event, and nor does one with no more.
inline void VirtualDriver::serve(Node& node, PortId port) {
    Engine& engine = *node.engine;
    Channel& channel = channels_[node.first_channel + port];
    Time due = std::max(engine.next_departure(port), channel.shaper.free_at());
    if (due <= node.now) {
        std::array<Packet, 1> room{};
        if (engine.transmit(node.now, port, room) == 1) {
            launch(node.now, channel, room[0]);
        }
        due = std::max(engine.next_departure(port), channel.shaper.free_at());
        due = due > node.now ? due : node.now + retry_interval;
    }
    node.agenda.set(node.departure_slot(port), due);
}

inline void VirtualDriver::launch(Time now, Channel& channel, Packet packet) {
    channel.shaper.send(now, packet.length());
    const Time arrival = channel.shaper.free_at() + channel.delay;
    if (channel.faults) [[unlikely]] {
        channel.faults->push(now, {&packet, 1}, arrival - now);
        expect_arrival(channel, channel.faults->next_departure());
        return;
    }
    if (channel.frames.empty()) {
        expect_arrival(channel, arrival);
    }
    channel.frames.push_back({arrival, packet});
}

inline void VirtualDriver::expect_arrival(const Channel& channel, Time arrival) {
    Agenda& agenda = nodes_[channel.to.node].agenda;
    agenda.set(Node::arrival_slot(channel.to.port), arrival);
    agenda_.set(channel.to.node, agenda.earliest());
}

/// Follows every call into an engine.
inline void VirtualDriver::settle(Node& node) {
    node.engine->take_woken_ports([&](PortId port) {
        if (port < node.ports && channels_[node.first_channel + port].is_connected) {
            serve(node, port);
        }
    });
    node.agenda.set(node.timer_slot(), std::max(node.engine->next_deadline(), node.now));
}

void VirtualDriver::call_each(std::span<const NodeId> nodes, const NodeJob& job) {
    for (const NodeId node : nodes) {
        if (is_running_ && nodes_[node].engine != nullptr) {
            run_job(node, [&](Time now) { job(node, now); });
        } else {
            job(node, now_);
        }
    }
}

void VirtualDriver::run_deferred() {
    std::ranges::stable_sort(deferred_, {},
                             [](const Deferred& each) { return std::pair{each.time, each.caller}; });
    while (!deferred_.empty()) {
        const Deferred next = std::move(deferred_.front());
        deferred_.pop_front();
        run_job(next.node, next.job);
    }
}

void VirtualDriver::record_sightings() {
    std::ranges::stable_sort(sightings_, {},
                             [](const Sighting& each) { return std::pair{each.time, each.channel}; });
    for (Sighting& sighting : sightings_) {
        for (capture::Capture* capture : channels_[sighting.channel].captures) {
            capture->record(sighting.time, {&sighting.copy, 1});
        }
        pool_.release(sighting.copy);
    }
    sightings_.clear();
}

std::vector<PortReading> VirtualDriver::read_ports(std::span<const CableEnd> ends) {
    std::vector<PortReading> readings(ends.size());
    std::ranges::transform(ends, readings.begin(), [&](CableEnd end) -> PortReading {
        const Channel& out = channels_[channel_from(end)];
        const Channel& in = channels_[out.reverse];
        return {{.fault_drops = in.faults ? in.faults->lost() : 0, .link_losses = out.link_losses},
                out.is_up};
    });
    return readings;
}

std::uint64_t VirtualDriver::close() {
    stop();
    for (Channel& channel : channels_) {
        channel.faults.reset();
        while (!channel.frames.empty()) {
            pool_.release(channel.frames.pop_front().packet);
        }
    }
    return pool_.in_use();
}

}  // namespace

std::unique_ptr<Driver> make_virtual_driver(std::uint32_t packet_capacity) {
    return std::make_unique<VirtualDriver>(packet_capacity);
}

}  // namespace spindrift
