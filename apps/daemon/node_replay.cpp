// Drives a daemon from pcap files under the virtual clock. Its ports are the live ones, on rings with no EAL.
#include <fmt/format.h>

#include "apps/daemon/log.hpp"
#include "apps/daemon/node_driver.hpp"
#include "common/capture/reader.hpp"
#include "common/core/heap_pool.hpp"
#include "common/dpdk/ring.hpp"

namespace spindrift::apps {
namespace {

/// Well within what `Time` can count.
constexpr std::chrono::days longest_replay{365};

std::uint32_t longest_frame(const Placement& placement) {
    std::uint32_t mtu = dpdk::default_mtu;
    for (const dpdk::DeviceSettings& device : placement.devices) {
        mtu = std::max(mtu, device.mtu.value_or(0));
    }
    return dpdk::frame_length_for(mtu);
}

class ReplayDriver final : public NodeDriver {
public:
    ReplayDriver(const NodeConfig& node, const Placement& placement, const OutputFolder& folder);

    PortProperties port(std::size_t index) const override {
        return {.mtu = placement_.devices[index].mtu.value_or(dpdk::default_mtu)};
    }
    PacketPool& pool(std::size_t /*lcore*/) override { return pool_; }
    Duration shaper_slack() const override { return {}; }
    std::uint32_t engine_packets() const override { return UINT32_MAX; }
    std::uint64_t fresh_seed() const override { return derive_seed(node().seed, *node().name); }
    void attach(PortId port, Engine& engine, std::optional<Rate> rate) override;
    void join(const dpdk::Runtime::End& /*a*/, const dpdk::Runtime::End& /*b*/) override {
        throw std::logic_error{"a replay has one engine"};
    }

    void start() override;
    Time now() const override { return now_; }
    void step(Time end) override;
    void call(const std::function<void(Time)>& job) override { job(now_); }
    bool has_drained(const std::function<bool()>& is_idle) const override;
    void linger(Duration /*span*/) override {}
    void stop() override {}
    dpdk::PortCounters counters(std::size_t port) override;
    std::uint64_t close() override;

private:
    struct Cable {
        std::optional<capture::Reader> input;
        Time next_arrival = Time::never();
        dpdk::Ring<Packet> in{2};
        dpdk::Ring<Packet> out{2 * max_burst};
        std::optional<dpdk::Port> port;
        std::uint64_t too_long = 0;
    };

    void look_ahead(Cable& cable) const;
    void feed(Cable& cable);
    bool poll();

    const Placement& placement_;
    HeapPool pool_;
    std::deque<Cable> cables_;
    Engine* engine_ = nullptr;
    capture::Timestamp epoch_{};
    Time now_;
};

ReplayDriver::ReplayDriver(const NodeConfig& node, const Placement& placement, const OutputFolder& folder)
    : NodeDriver(node, folder, capture::WhenFull::write),
      placement_(placement),
      pool_(longest_frame(placement)) {
    std::optional<capture::Timestamp> first;
    for (const NodeConfig::Port& port : node.ports) {
        Cable& cable = cables_.emplace_back();
        if (port.replay && cable.input.emplace(*port.replay).front()) {
            first = std::min(first.value_or(capture::Timestamp::max()), cable.input->front()->time);
        }
    }
    epoch_ = first.value_or(epoch_);
    for (Cable& cable : cables_) {
        look_ahead(cable);
    }
}

void ReplayDriver::attach(PortId port, Engine& engine, std::optional<Rate> rate) {
    Cable& cable = cables_[port];
    engine_ = &engine;
    cable.port.emplace(engine, port, pool_, max_burst, wire(port, rate))
        .set_link(now_, dpdk::RingPair{&cable.in, &cable.out});
}

void ReplayDriver::start() {
    captures().set_epoch(epoch_);
    log::info(fmt::format("replaying on {}", fmt::join(names_of(node().ports), ", ")));
    poll();
}

void ReplayDriver::look_ahead(Cable& cable) const {
    cable.next_arrival = Time::never();
    if (cable.input && cable.input->front()) {
        const capture::Timestamp offset = cable.input->front()->time - epoch_;
        if (offset > longest_replay) {
            cable.input->refuse(
                "it comes over a year after the first frame of all; align the files with editcap -t");
        }
        cable.next_arrival = Time{} + nanoseconds(offset.count());
    }
}

void ReplayDriver::feed(Cable& cable) {
    const std::span bytes = cable.input->front()->bytes;
    if (const Packet packet = pool_.allocate(static_cast<std::uint32_t>(bytes.size()))) {
        std::ranges::copy(bytes, packet.data());
        cable.in.push({&packet, 1});
    } else {
        ++cable.too_long;
    }
    cable.input->advance();
    look_ahead(cable);
}

/// Does all that is due, and says whether any frame moved.
bool ReplayDriver::poll() {
    bool has_moved = false;
    for (Cable& cable : cables_) {
        while (cable.port->receive(now_)) {
            has_moved = true;
        }
    }
    if (engine_->next_deadline() <= now_) {
        engine_->advance(now_);
    }
    for (Cable& cable : cables_) {
        while (cable.port->transmit(now_, 1)) {
            std::array<Packet, max_burst> sent;
            pool_.release(std::span{sent}.first(cable.out.pop(sent)));
            has_moved = true;
        }
    }
    return has_moved;
}

/// One input frame at most. Of those with the same time, the first port's comes first.
void ReplayDriver::step(Time end) {
    const auto next_event = [&] {
        Time next = engine_->next_deadline();
        for (const Cable& cable : cables_) {
            next = std::min({next, cable.next_arrival, cable.port->next_event()});
        }
        return next;
    };
    const Time before = now_;
    now_ = std::max(now_, std::min(next_event(), end));
    if (now_ >= end) {
        return;
    }
    if (Cable& first = *std::ranges::min_element(cables_, {}, &Cable::next_arrival);
        first.next_arrival <= now_) {
        feed(first);
        poll();
    } else if (!poll() && now_ == before && next_event() <= now_) {
        // What is due but does not happen must not stop the clock.
        now_ += nanoseconds(1);
    }
}

bool ReplayDriver::has_drained(const std::function<bool()>& is_idle) const {
    const auto is_quiet = [](const Cable& cable) {
        return cable.next_arrival == Time::never() && cable.port->next_frame() == Time::never();
    };
    return std::ranges::all_of(cables_, is_quiet) && (engine_->next_deadline() == Time::never() || is_idle());
}

dpdk::PortCounters ReplayDriver::counters(std::size_t port) {
    dpdk::PortCounters counters = cables_[port].port->counters();
    counters.rx_too_long += cables_[port].too_long;
    return counters;
}

std::uint64_t ReplayDriver::close() {
    cables_.clear();
    return pool_.in_use();
}

}  // namespace

std::unique_ptr<NodeDriver> make_replay_driver(const NodeConfig& node, const Placement& placement,
                                               const OutputFolder& folder) {
    return std::make_unique<ReplayDriver>(node, placement, folder);
}

}  // namespace spindrift::apps
