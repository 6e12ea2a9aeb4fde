// The virtual clock: an event loop over engines and store-and-forward links.
#include <deque>
#include <utility>

#include "apps/fabric/network.hpp"
#include "apps/fabric/virtual_agenda.hpp"
#include "common/capture/capture.hpp"
#include "common/core/heap_pool.hpp"
#include "common/core/shaper.hpp"

namespace spindrift::apps {
namespace {

/// An engine that had a frame due and gave none is asked again after this, so that time always moves on.
constexpr Duration retry_interval = nanoseconds(1);

class VirtualNetwork final : public Network {
public:
    VirtualNetwork(std::uint64_t seed, std::uint32_t packet_capacity) : seed_(seed), pool_(packet_capacity) {}

    NodeResources resources(NodeId /*node*/) override { return {pool_}; }
    void add(NodeId node, Engine& engine) override;
    void connect(const Cable& cable) override;
    void start() override;
    void run_until(Time end) override;
    Time now() const override { return now_; }
    Time next_event() const override { return agenda_.earliest(); }
    void call(NodeId node, const Job& job) override;
    void defer(NodeId node, Job job) override { deferred_.emplace_back(node, std::move(job)); }
    void stop() override { is_running_ = false; }
    dpdk::PortCounters counters(CableEnd end) override;
    Lag lag() override { return {}; }
    std::vector<std::string> capture_problems() override { return captures_.finish(); }
    std::uint64_t close() override;

private:
    using ChannelId = std::uint32_t;

    struct Node {
        Engine* engine = nullptr;
        ChannelId first_channel = 0;
        std::uint32_t ports = 0;
    };

    struct InFlight {
        Time arrival;
        Packet packet;
    };

    /// The way out of one port. Only the first of its frames is on the agenda.
    struct Channel {
        Shaper shaper;
        Duration delay;
        RingQueue<InFlight> frames;
        /// If there is one, it holds the frames instead.
        std::unique_ptr<FaultStage> faults;
        CableEnd from;
        CableEnd to;
        std::vector<capture::Capture*> captures;
        std::uint64_t link_losses = 0;
        bool is_connected = false;
        bool is_up = true;
    };

    struct Change {
        LinkState state;
        ChannelId channel;
    };

    // At one instant links change first, then frames arrive, timers run, and frames leave.
    static constexpr Agenda::Slot change_slot = 0;
    static Agenda::Slot arrival_slot(ChannelId channel) { return 1 + channel; }
    Agenda::Slot timer_slot(NodeId node) const { return first_timer_slot_ + node; }
    Agenda::Slot departure_slot(ChannelId channel) const { return first_departure_slot_ + channel; }

    ChannelId channel_from(CableEnd end) const { return nodes_[end.node].first_channel + end.port; }
    void lay(const Cable& cable, CableEnd from, CableEnd to, std::span<const Fault> faults);
    void run(Agenda::Slot slot);
    void change_links();
    void arrive(ChannelId id);
    void serve(Engine& engine, ChannelId id);
    void launch(ChannelId id, Packet packet);
    void settle(NodeId id);
    void run_deferred();

    std::uint64_t seed_;
    HeapPool pool_;
    capture::CaptureSet captures_{capture::WhenFull::write};
    std::vector<Cable> cables_;  ///< Until `start`.
    std::vector<Node> nodes_;
    std::vector<Channel> channels_;
    std::deque<Change> changes_;
    std::deque<std::pair<NodeId, Job>> deferred_;
    Agenda agenda_;
    Agenda::Slot first_timer_slot_ = 0;
    Agenda::Slot first_departure_slot_ = 0;
    Time now_;
    bool is_running_ = false;
};

void VirtualNetwork::add(NodeId node, Engine& engine) {
    nodes_.resize(std::max<std::size_t>(nodes_.size(), node + 1));
    nodes_[node].engine = &engine;
}

void VirtualNetwork::connect(const Cable& cable) {
    for (const CableEnd end : {cable.a, cable.b}) {
        Node& node = nodes_.at(end.node);
        node.ports = std::max(node.ports, end.port + 1U);
    }
    captures_.open(cable.captures);
    cables_.push_back(cable);
}

void VirtualNetwork::lay(const Cable& cable, CableEnd from, CableEnd to, std::span<const Fault> faults) {
    channels_[channel_from(from)] = {
        .shaper = Shaper{cable.rate, {}},
        .delay = cable.delay,
        .faults =
            faults.empty() ? nullptr : std::make_unique<FaultStage>(faults, fault_seed(seed_, to), pool_),
        .from = from,
        .to = to,
        .captures = captures_.open(cable.captures),
        .is_connected = true};
    for (const LinkState& state : link_changes(faults, cable.rate)) {
        changes_.push_back({state, channel_from(from)});
    }
}

void VirtualNetwork::start() {
    ChannelId count = 0;
    for (Node& node : nodes_) {
        node.first_channel = count;
        count += node.ports;
    }
    channels_.resize(count);
    for (const Cable& cable : std::exchange(cables_, {})) {
        lay(cable, cable.a, cable.b, cable.faults_into_b());
        lay(cable, cable.b, cable.a, cable.faults_into_a());
    }
    std::ranges::stable_sort(changes_, {}, [](const Change& change) { return change.state.at; });

    first_timer_slot_ = arrival_slot(count);
    first_departure_slot_ = timer_slot(static_cast<NodeId>(nodes_.size()));
    agenda_ = Agenda{departure_slot(count)};
    agenda_.set(change_slot, now_);
    for (NodeId node = 0; node < nodes_.size(); ++node) {
        agenda_.set(timer_slot(node), nodes_[node].engine != nullptr ? now_ : Time::never());
    }
    for (ChannelId id = 0; id < count; ++id) {
        agenda_.set(departure_slot(id), channels_[id].is_connected ? now_ : Time::never());
    }
    is_running_ = true;
    change_links();
    run_deferred();
}

void VirtualNetwork::run_until(Time end) {
    for (Time next; is_running_ && (next = agenda_.earliest()) <= end && next != Time::never();) {
        now_ = next;
        run(agenda_.next());
        if (!deferred_.empty()) [[unlikely]] {
            run_deferred();
        }
    }
    if (is_running_ && end != Time::never()) {
        now_ = std::max(now_, end);
    }
}

inline void VirtualNetwork::run(Agenda::Slot slot) {
    if (slot >= first_departure_slot_) {
        const ChannelId id = slot - first_departure_slot_;
        const NodeId node = channels_[id].from.node;
        serve(*nodes_[node].engine, id);
        settle(node);
    } else if (slot >= first_timer_slot_) {
        const NodeId node = slot - first_timer_slot_;
        nodes_[node].engine->advance(now_);
        settle(node);
    } else if (slot != change_slot) {
        arrive(slot - arrival_slot(0));
    } else {
        change_links();
    }
}

void VirtualNetwork::change_links() {
    std::vector<NodeId> told;
    for (; !changes_.empty() && changes_.front().state.at <= now_; changes_.pop_front()) {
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
    agenda_.set(change_slot, changes_.empty() ? Time::never() : changes_.front().state.at);
    for (const NodeId node : told) {
        settle(node);
    }
}

inline void VirtualNetwork::arrive(ChannelId id) {
    Channel& channel = channels_[id];
    std::array<Packet, 1> frame{};
    if (channel.faults) [[unlikely]] {
        channel.faults->pull(now_, frame);
        agenda_.set(arrival_slot(id), channel.faults->next_departure());
    } else {
        frame[0] = channel.frames.pop_front().packet;
        if (!channel.frames.empty()) {
            HeapPool::prefetch(channel.frames.front().packet);
        }
        agenda_.set(arrival_slot(id),
                    channel.frames.empty() ? Time::never() : channel.frames.front().arrival);
    }
    // A frame has left the cache while it was on its link, and the next event is mostly another's arrival.
    if (const ChannelId next = agenda_.first() - arrival_slot(0);
        next < channels_.size() && !channels_[next].frames.empty()) {
        HeapPool::prefetch(channels_[next].frames.front().packet);
    }
    for (capture::Capture* capture : channel.captures) {
        capture->record(now_, frame);
    }
    nodes_[channel.to.node].engine->receive(now_, channel.to.port, frame);
    settle(channel.to.node);
}

/// Sends a frame if one may leave, so a port that is free needs no event, and nor does one with no more.
inline void VirtualNetwork::serve(Engine& engine, ChannelId id) {
    const Channel& channel = channels_[id];
    const PortId port = channel.from.port;
    Time due = std::max(engine.next_departure(port), channel.shaper.free_at());
    if (due <= now_) {
        std::array<Packet, 1> room{};
        if (engine.transmit(now_, port, room) == 1) {
            launch(id, room[0]);
        }
        due = std::max(engine.next_departure(port), channel.shaper.free_at());
        due = due > now_ ? due : now_ + retry_interval;
    }
    agenda_.set(departure_slot(id), due);
}

inline void VirtualNetwork::launch(ChannelId id, Packet packet) {
    Channel& channel = channels_[id];
    channel.shaper.send(now_, packet.length());
    const Time arrival = channel.shaper.free_at() + channel.delay;
    if (channel.faults) [[unlikely]] {
        channel.faults->push(now_, {&packet, 1}, arrival - now_);
        agenda_.set(arrival_slot(id), channel.faults->next_departure());
        return;
    }
    if (channel.frames.empty()) {
        agenda_.set(arrival_slot(id), arrival);
    }
    channel.frames.push_back({arrival, packet});
}

/// Follows every call into an engine.
inline void VirtualNetwork::settle(NodeId id) {
    const Node& node = nodes_[id];
    node.engine->take_woken_ports([&](PortId port) {
        const ChannelId channel = node.first_channel + port;
        if (port < node.ports && channels_[channel].is_connected) {
            serve(*node.engine, channel);
        }
    });
    agenda_.set(timer_slot(id), std::max(node.engine->next_deadline(), now_));
}

void VirtualNetwork::call(NodeId node, const Job& job) {
    job(now_);
    if (is_running_ && nodes_[node].engine != nullptr) {
        settle(node);
        run_deferred();
    }
}

void VirtualNetwork::run_deferred() {
    while (!deferred_.empty()) {
        const auto [node, job] = std::move(deferred_.front());
        deferred_.pop_front();
        job(now_);
        settle(node);
    }
}

dpdk::PortCounters VirtualNetwork::counters(CableEnd end) {
    if (end.port >= nodes_[end.node].ports || !channels_[channel_from(end)].is_connected) {
        return {};
    }
    const Channel& out = channels_[channel_from(end)];
    const Channel& in = channels_[channel_from(out.to)];
    return {.fault_drops = in.faults ? in.faults->lost() : 0, .link_losses = out.link_losses};
}

std::uint64_t VirtualNetwork::close() {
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

std::unique_ptr<Network> make_virtual_network(std::uint64_t seed, std::uint32_t packet_capacity) {
    return std::make_unique<VirtualNetwork>(seed, packet_capacity);
}

}  // namespace spindrift::apps
