// Its ports are the live driver's, on rings with no EAL.
#include "common/driver/replay/replay_driver.hpp"

#include <cassert>
#include <deque>
#include <map>

#include "common/capture/capture.hpp"
#include "common/capture/reader.hpp"
#include "common/core/heap_pool.hpp"
#include "common/driver/dpdk/port.hpp"
#include "common/driver/dpdk/ring.hpp"
#include "common/driver/dpdk/settings.hpp"

namespace spindrift {
namespace {

/// Well within what `Time` can count.
constexpr std::chrono::days longest_replay{365};

std::uint32_t longest_frame(std::span<const ReplayedDevice> devices) {
    return dpdk::frame_length_for(
        std::max(dpdk::default_mtu, std::ranges::max(devices, {}, &ReplayedDevice::mtu).mtu));
}

class ReplayDriver final : public Driver {
public:
    explicit ReplayDriver(std::vector<ReplayedDevice> devices);

    NodeResources resources(NodeId /*node*/) override { return {pool_}; }
    DeviceProperties device(std::size_t outlet) const override { return {.mtu = devices_[outlet].mtu}; }
    void add(NodeId node, Engine& engine) override { engines_[node] = &engine; }
    void connect(const Layout& layout) override;
    void start() override;
    bool step(Time end) override;
    Time now() const override { return now_; }
    Time next_event() const override;
    bool has_frames_to_come() const override;
    void call_each(std::span<const NodeId> nodes, const NodeJob& job) override {
        std::ranges::for_each(nodes, [&](NodeId node) { job(node, now_); });
    }
    void stop() override {}
    std::vector<PortReading> read_ports(std::span<const CableEnd> ends) override;
    std::uint64_t close() override;

private:
    struct Feed {
        std::optional<capture::Reader> input;
        Time next_arrival = Time::never();
        dpdk::Ring<Packet> in{2};
        dpdk::Ring<Packet> out{2 * max_burst};
        std::optional<dpdk::Port> port;
        std::uint64_t too_long = 0;
    };

    void look_ahead(Feed& feed) const;
    void take_frame(Feed& feed);
    bool poll();

    std::vector<ReplayedDevice> devices_;
    HeapPool pool_;
    std::deque<Feed> feeds_;
    /// Of each feed.
    std::vector<CableEnd> ends_;
    std::map<NodeId, Engine*> engines_;
    capture::Timestamp epoch_{};
    Time now_;
};

ReplayDriver::ReplayDriver(std::vector<ReplayedDevice> devices)
    : Driver(true), devices_(std::move(devices)), pool_(longest_frame(devices_)) {
    std::optional<capture::Timestamp> first;
    for (const ReplayedDevice& device : devices_) {
        Feed& feed = feeds_.emplace_back();
        if (device.input && feed.input.emplace(*device.input).front()) {
            first = std::min(first.value_or(capture::Timestamp::max()), feed.input->front()->time);
        }
    }
    epoch_ = first.value_or(epoch_);
    for (Feed& feed : feeds_) {
        look_ahead(feed);
    }
}

void ReplayDriver::connect(const Layout& layout) {
    assert(layout.cables.empty() && layout.joints.empty());
    for (const Outlet& outlet : layout.outlets) {
        ends_.push_back(outlet.end);
        const dpdk::Wiring wiring{{outlet.in.faults, open(outlet.in.captures)},
                                  {outlet.out.faults, open(outlet.out.captures)},
                                  outlet.seed,
                                  outlet.rate};
        Feed& feed = feeds_[ends_.size() - 1];
        feed.port.emplace(*engines_.at(outlet.end.node), outlet.end.port, pool_, max_burst, wiring)
            .set_link(now_, dpdk::RingPair{&feed.in, &feed.out});
    }
}

void ReplayDriver::start() {
    captures().set_epoch(epoch_);
    poll();
}

void ReplayDriver::look_ahead(Feed& feed) const {
    feed.next_arrival = Time::never();
    if (feed.input && feed.input->front()) {
        const capture::Timestamp offset = feed.input->front()->time - epoch_;
        if (offset > longest_replay) {
            feed.input->refuse(
                "it comes over a year after the first frame of all; align the files with editcap -t");
        }
        feed.next_arrival = Time{} + nanoseconds(offset.count());
    }
}

void ReplayDriver::take_frame(Feed& feed) {
    const std::span bytes = feed.input->front()->bytes;
    if (const Packet packet = pool_.allocate(static_cast<std::uint32_t>(bytes.size()))) {
        std::ranges::copy(bytes, packet.data());
        feed.in.push({&packet, 1});
    } else {
        ++feed.too_long;
    }
    feed.input->advance();
    look_ahead(feed);
}

/// Does all that is due, and says whether any frame moved.
bool ReplayDriver::poll() {
    bool has_moved = false;
    for (Feed& feed : feeds_) {
        while (feed.port->receive(now_)) {
            has_moved = true;
        }
    }
    for (const auto& [node, engine] : engines_) {
        if (engine->next_deadline() <= now_) {
            engine->advance(now_);
        }
    }
    for (Feed& feed : feeds_) {
        while (feed.port->transmit(now_, 1)) {
            std::array<Packet, max_burst> sent;
            pool_.release(std::span{sent}.first(feed.out.pop(sent)));
            has_moved = true;
        }
    }
    return has_moved;
}

Time ReplayDriver::next_event() const {
    Time next = Time::never();
    for (const auto& [node, engine] : engines_) {
        next = std::min(next, engine->next_deadline());
    }
    for (const Feed& feed : feeds_) {
        next = std::min({next, feed.next_arrival, feed.port->next_event()});
    }
    return next;
}

/// One input frame at most. Of those with the same time, the first port's comes first.
bool ReplayDriver::step(Time end) {
    const Time before = now_;
    now_ = std::max(now_, std::min(next_event(), end));
    if (now_ >= end) {
        return false;
    }
    if (Feed& first = *std::ranges::min_element(feeds_, {}, &Feed::next_arrival);
        first.next_arrival <= now_) {
        take_frame(first);
        poll();
    } else if (!poll() && now_ == before && next_event() <= now_) {
        // What is due but does not happen must not stop the clock.
        now_ += nanoseconds(1);
    }
    return true;
}

bool ReplayDriver::has_frames_to_come() const {
    return std::ranges::any_of(feeds_, [](const Feed& feed) {
        return feed.next_arrival != Time::never() || feed.port->next_frame() != Time::never();
    });
}

std::vector<PortReading> ReplayDriver::read_ports(std::span<const CableEnd> ends) {
    std::vector<PortReading> readings;
    for (const CableEnd end : ends) {
        const Feed& feed = feeds_[std::ranges::find(ends_, end) - ends_.begin()];
        readings.emplace_back(feed.port->read()).counters.rx_too_long += feed.too_long;
    }
    return readings;
}

std::uint64_t ReplayDriver::close() {
    feeds_.clear();
    return pool_.in_use();
}

}  // namespace

std::unique_ptr<Driver> make_replay_driver(std::vector<ReplayedDevice> devices) {
    return std::make_unique<ReplayDriver>(std::move(devices));
}

}  // namespace spindrift
