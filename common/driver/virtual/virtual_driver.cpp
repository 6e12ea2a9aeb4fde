// Takes the partitions through their windows, and does what lies between: link changes, jobs and captures.
#include "common/driver/virtual/virtual_driver.hpp"

#include <cassert>
#include <deque>

#include "common/capture/capture.hpp"
#include "common/driver/virtual/crew.hpp"
#include "common/driver/virtual/partition.hpp"

namespace spindrift {
namespace {

class VirtualDriver final : public Driver {
public:
    VirtualDriver(std::uint32_t packet_capacity, std::vector<std::uint16_t> threads, Watcher* watcher);
    ~VirtualDriver() override { close(); }

    NodeResources resources(NodeId node) override { return {partition_of(node).pool}; }
    void add(NodeId node, Engine& engine) override;
    void connect(const Layout& layout) override;
    void start() override;
    bool step(Time end) override;
    Time now() const override { return now_; }
    Time next_event() const override { return std::min({next_in_nodes(), next_change(), next_delivery()}); }
    void call_each(std::span<const NodeId> nodes, const NodeJob& job) override;
    void read_each(std::span<const NodeId> nodes, const NodeJob& job) override;
    void defer(NodeId node, const Job& job) override { Partition::defer(node, job); }
    void stop() override { is_running_ = false; }
    std::vector<PortReading> read_ports(std::span<const CableEnd> ends) override;
    WindowWork window_work() const override { return work_; }
    std::uint64_t close() override;

private:
    struct Port {
        CableEnd peer;
        std::vector<capture::Capture*> captures;
        std::uint64_t link_losses = 0;
        bool is_up = true;
    };

    struct Node {
        Engine* engine = nullptr;
        /// In its partition.
        NodeId place = 0;
        std::vector<Port> ports;
    };

    struct Change {
        LinkState state;
        CableEnd end;
    };

    std::uint16_t thread_of(NodeId node) const { return node < threads_.size() ? threads_[node] : 0; }
    Partition& partition_of(NodeId node) { return *partitions_[thread_of(node)]; }
    CableEnd placed(CableEnd end) const { return {nodes_[end.node].place, end.port}; }
    Port& port_at(CableEnd end) { return nodes_[end.node].ports[end.port]; }
    Partition::Channel& channel_from(CableEnd end) { return partition_of(end.node).channel(placed(end)); }
    void lay(const Cable& cable, CableEnd from, CableEnd to, std::span<const Fault> faults,
             std::uint64_t seed);

    Time next_in_nodes() const;
    Time next_change() const { return changes_.empty() ? Time::never() : changes_.front().state.at; }
    Time next_delivery() const {
        return deferred_.empty() ? Time::never() : Calendar::end_of_window(deferred_.front().time, window_);
    }
    void change_links();
    void run_window(Time last);
    void run_job(NodeId id, const Job& job);
    void run_deferred();
    /// For each partition: on the threads, unless there is too little to do.
    void share_out(bool is_worth_it, const Crew::Task& task);
    void take_deferred(Partition& partition);
    void record_sightings();

    std::vector<std::uint16_t> threads_;
    std::vector<std::unique_ptr<Partition>> partitions_;
    std::vector<Partition*> senders_;
    Crew crew_;
    std::vector<Node> nodes_;
    std::deque<Change> changes_;
    std::vector<Partition::Deferred> deferred_;
    Duration window_ = max_deferral;
    WindowWork work_;
    std::uint64_t last_events_ = 0;
    Time now_;
    bool is_running_ = false;
};

VirtualDriver::VirtualDriver(std::uint32_t packet_capacity, std::vector<std::uint16_t> threads,
                             Watcher* watcher)
    : Driver(true),
      threads_(std::move(threads)),
      partitions_(threads_.empty() ? 1 : std::ranges::max(threads_) + 1),
      crew_(partitions_.size()),
      work_{.threads = partitions_.size()} {
    for (std::size_t number = 0; number < partitions_.size(); ++number) {
        partitions_[number] =
            std::make_unique<Partition>(number, partitions_.size(), packet_capacity, watcher);
    }
}

void VirtualDriver::add(NodeId node, Engine& engine) {
    nodes_.resize(std::max<std::size_t>(nodes_.size(), node + 1));
    nodes_[node].engine = &engine;
}

void VirtualDriver::lay(const Cable& cable, CableEnd from, CableEnd to, std::span<const Fault> faults,
                        std::uint64_t seed) {
    Partition::Channel& channel = channel_from(from);
    channel.shaper = Shaper{cable.rate, {}};
    channel.delay = cable.delay;
    channel.to = placed(to);
    channel.partition = thread_of(to.node);
    channel.is_connected = true;
    if (!faults.empty()) {
        channel.faults =
            std::make_unique<FaultStage>(faults, fault_seed(seed, to), partition_of(from.node).pool);
    }
    port_at(to) = {from, open(cable.captures)};
    if (!cable.captures.empty()) {
        partition_of(to.node).capture(placed(to));
    }
    window_ = std::clamp(cable.delay, Duration{1}, window_);
    for (const LinkState& state : link_changes(faults, cable.rate)) {
        changes_.push_back({state, from});
    }
}

void VirtualDriver::connect(const Layout& layout) {
    assert(layout.outlets.empty() && layout.joints.empty());
    for (const Cable& cable : layout.cables) {
        for (const CableEnd end : {cable.a, cable.b}) {
            std::vector<Port>& ports = nodes_.at(end.node).ports;
            ports.resize(std::max<std::size_t>(ports.size(), end.port + 1));
        }
    }
    for (NodeId id = 0; id < nodes_.size(); ++id) {
        Node& node = nodes_[id];
        node.place = partition_of(id).add(id, node.engine, static_cast<std::uint32_t>(node.ports.size()));
    }
    for (const Cable& cable : layout.cables) {
        lay(cable, cable.a, cable.b, cable.faults_into_b(), layout.seed);
        lay(cable, cable.b, cable.a, cable.faults_into_a(), layout.seed);
    }
    std::ranges::stable_sort(changes_, {}, [](const Change& change) { return change.state.at; });
}

void VirtualDriver::start() {
    for (const auto& partition : partitions_) {
        partition->start(window_);
    }
    is_running_ = true;
    change_links();
}

Time VirtualDriver::next_in_nodes() const {
    Time next = Time::never();
    for (const auto& partition : partitions_) {
        next = std::min(next, partition->next_event());
    }
    return next;
}

bool VirtualDriver::step(Time end) {
    for (Time next; is_running_ && (next = next_event()) <= end && next != Time::never();) {
        now_ = next;
        if (next == next_change()) {
            change_links();
        } else if (next == next_in_nodes()) {
            run_window(
                std::min({Calendar::end_of_window(next, window_), Time{next_change().ticks - 1}, end}));
        } else {
            run_deferred();
        }
    }
    if (is_running_ && end != Time::never()) {
        now_ = std::max(now_, end);
    }
    return false;
}

void VirtualDriver::share_out(bool is_worth_it, const Crew::Task& task) {
    if (is_worth_it && partitions_.size() > 1) {
        crew_.run(task);
        return;
    }
    for (std::size_t number = 0; number < partitions_.size(); ++number) {
        task(number);
    }
}

void VirtualDriver::run_window(Time last) {
    constexpr std::uint64_t events_worth_a_round = 48;
    senders_.clear();
    for (const auto& partition : partitions_) {
        if (partition->has_mail()) {
            senders_.push_back(partition.get());
        }
    }
    share_out(last_events_ >= events_worth_a_round,
              [&](std::size_t number) { partitions_[number]->run_window(last, senders_); });
    std::uint64_t most = last_events_ = 0;
    for (const auto& partition : partitions_) {
        now_ = std::max(now_, partition->latest);
        last_events_ += partition->events;
        most = std::max(most, partition->events);
        take_deferred(*partition);
    }
    record_sightings();
    work_.events += last_events_;
    work_.busiest_events += most;
    ++work_.windows;
    if (const std::size_t count = partitions_.size(); count > 1) {
        const std::size_t step = 1 + work_.windows % (count - 1);
        for (std::size_t number = 0; number < count; ++number) {
            partitions_[number]->pool.even_out_with(partitions_[(number + step) % count]->pool);
        }
    }
}

void VirtualDriver::run_job(NodeId id, const Job& job) {
    partition_of(id).run_job(nodes_[id].place, now_, id, job);
    take_deferred(partition_of(id));
}

void VirtualDriver::change_links() {
    std::vector<NodeId> told;
    for (; next_change() <= now_; changes_.pop_front()) {
        const auto& [state, end] = changes_.front();
        Engine& engine = *nodes_[end.node].engine;
        channel_from(end).shaper.set_rate(state.rate);
        engine.set_rate(end.port, state.rate);
        if (Port& port = port_at(end); std::exchange(port.is_up, state.is_up) != state.is_up) {
            port.link_losses += state.is_up ? 0 : 1;
            engine.set_link(now_, end.port, state.is_up);
        }
        told.push_back(end.node);
    }
    for (const NodeId node : told) {
        run_job(node, [](Time /*now*/) {});
    }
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

void VirtualDriver::read_each(std::span<const NodeId> nodes, const NodeJob& job) {
    constexpr std::size_t nodes_worth_a_round = 64;
    share_out(nodes.size() >= nodes_worth_a_round, [&](std::size_t number) {
        for (const NodeId node : nodes) {
            if (thread_of(node) == number) {
                job(node, now_);
            }
        }
    });
}

void VirtualDriver::take_deferred(Partition& partition) {
    std::ranges::move(partition.deferred, std::back_inserter(deferred_));
    partition.deferred.clear();
}

/// Each pass runs what the one before has deferred.
void VirtualDriver::run_deferred() {
    constexpr std::size_t jobs_worth_a_round = 4;
    while (!deferred_.empty()) {
        std::ranges::stable_sort(deferred_, {},
                                 [](const auto& each) { return std::pair{each.time, each.cause}; });
        // A node's jobs keep their order, and run together while it is in the cache.
        std::vector<std::pair<NodeId, std::size_t>> jobs;
        jobs.reserve(deferred_.size());
        for (const Partition::Deferred& each : deferred_) {
            jobs.emplace_back(each.node, jobs.size());
        }
        std::ranges::sort(jobs);
        share_out(jobs.size() >= jobs_worth_a_round, [&](std::size_t number) {
            for (const auto& [node, index] : jobs) {
                if (thread_of(node) == number) {
                    partitions_[number]->run_job(nodes_[node].place, now_, index,
                                                 std::exchange(deferred_[index].job, {}));
                }
            }
        });
        deferred_.clear();
        for (const auto& partition : partitions_) {
            take_deferred(*partition);
        }
    }
}

/// Nodes meet the frames of a window out of order.
void VirtualDriver::record_sightings() {
    std::vector<Partition::Sighting> sightings;
    for (const auto& partition : partitions_) {
        sightings.insert(sightings.end(), partition->sightings.begin(), partition->sightings.end());
        partition->sightings.clear();
    }
    std::ranges::stable_sort(sightings, {},
                             [&](const auto& each) { return std::pair{each.time, port_at(each.at).peer}; });
    for (Partition::Sighting& sighting : sightings) {
        for (capture::Capture* capture : port_at(sighting.at).captures) {
            capture->record(sighting.time, {&sighting.copy, 1});
        }
        partition_of(sighting.at.node).pool.release(sighting.copy);
    }
}

std::vector<PortReading> VirtualDriver::read_ports(std::span<const CableEnd> ends) {
    std::vector<PortReading> readings(ends.size());
    std::ranges::transform(ends, readings.begin(), [&](CableEnd end) -> PortReading {
        const Port& port = port_at(end);
        const auto& faults = channel_from(port.peer).faults;
        return {{.fault_drops = faults ? faults->lost() : 0, .link_losses = port.link_losses}, port.is_up};
    });
    return readings;
}

std::uint64_t VirtualDriver::close() {
    stop();
    std::int64_t out = 0;
    for (const auto& partition : partitions_) {
        partition->close();
        out += partition->pool.in_use();
    }
    return out;
}

}  // namespace

std::unique_ptr<Driver> make_virtual_driver(std::uint32_t packet_capacity, std::vector<std::uint16_t> threads,
                                            Watcher* watcher) {
    return std::make_unique<VirtualDriver>(packet_capacity, std::move(threads), watcher);
}

}  // namespace spindrift
