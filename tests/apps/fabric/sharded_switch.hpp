// A switch of several shards as one engine, for the virtual driver.
#pragma once

#include "common/core/random.hpp"
#include "switch/api/shard.hpp"

namespace spindrift::test {

/// Its shards hear from each other after a moment, as lcores do.
class ShardedSwitch final : public Engine {
public:
    ShardedSwitch(const switching::Settings& settings, PacketPool& pool, std::uint64_t seed)
        : Engine(settings.ports.size()), settings_(settings), random_(seed) {
        for (std::size_t shard = 0; shard < settings.shard_count(); ++shard) {
            shards_.push_back(make_shard(settings, static_cast<switching::ShardId>(shard), pool));
        }
    }

    void receive(Time now, PortId port, std::span<Packet> burst) override {
        owner(port).receive(now, port, burst);
        settle(now);
    }
    std::size_t transmit(Time now, PortId port, std::span<Packet> room) override {
        const std::size_t count = owner(port).transmit(now, port, room);
        settle(now);
        return count;
    }
    Time next_departure(PortId port) const override { return owner(port).next_departure(port); }
    void advance(Time now) override {
        exchange_at_ = Time::never();
        for (std::size_t from = 0; from < shards_.size(); ++from) {
            for (std::size_t to = 0; to < shards_.size(); ++to) {
                std::array<Packet, max_burst> room{};
                const std::size_t count =
                    random_.chance(0.7) ? shards_[from]->transmit(now, link_to(to), room) : 0;
                shards_[to]->receive(now, link_to(from), std::span{room}.first(count));
            }
        }
        settle(now);
    }
    Time next_deadline() const override { return exchange_at_; }
    void set_link(Time now, PortId port, bool up) override {
        owner(port).set_link(now, port, up);
        settle(now);
    }
    void set_rate(PortId /*port*/, std::optional<Rate> /*rate*/) override {}

    switching::Snapshot snapshot() const {
        switching::Snapshot total;
        std::ranges::for_each(shards_, [&](const auto& shard) { total.merge(shard->snapshot()); });
        return total;
    }

private:
    switching::Shard& owner(PortId port) const { return *shards_[settings_.ports[port].shard]; }
    PortId link_to(std::size_t shard) const { return static_cast<PortId>(settings_.ports.size() + shard); }

    void settle(Time now) {
        for (const auto& shard : shards_) {
            shard->take_woken_ports(
                [&](PortId port) { port < settings_.ports.size() ? wake(port) : void(); });
            for (std::size_t other = 0; other < shards_.size(); ++other) {
                if (shard->next_departure(link_to(other)) != Time::never()) {
                    exchange_at_ = std::min(exchange_at_, now + nanoseconds(300));
                }
            }
        }
    }

    switching::Settings settings_;
    Random random_;
    std::vector<std::unique_ptr<switching::Shard>> shards_;
    Time exchange_at_ = Time::never();
};

}  // namespace spindrift::test
