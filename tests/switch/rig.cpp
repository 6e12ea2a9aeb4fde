#include "tests/switch/rig.hpp"

#include <iomanip>

namespace spindrift::test {

using namespace switching;

void PrintTo(const Sent& sent, std::ostream* out) {
    *out << "\nport " << sent.port << ", " << sent.frame.size() << " bytes: " << std::hex
         << std::setfill('0');
    for (const std::byte byte : std::span{sent.frame}.first(std::min<std::size_t>(sent.frame.size(), 96))) {
        *out << std::setw(2) << std::to_integer<int>(byte);
    }
    *out << std::dec;
}

Rig::Rig(Settings settings, const DriverLimits& limits)
    : settings_(std::move(settings)), is_stalled_(settings_.ports.size() + settings_.shard_count()) {
    for (std::size_t shard = 0; shard < settings_.shard_count(); ++shard) {
        shards_.push_back(make_shard(settings_, static_cast<ShardId>(shard), pool_, limits));
    }
}

Rig::~Rig() {
    shards_.clear();
    EXPECT_EQ(pool_.in_use(), 0) << "packets leaked";
}

Output Rig::inject(PortId port, const std::vector<FrameBytes>& frames) {
    for (std::size_t next = 0; next < frames.size();) {
        std::vector<Packet> burst;
        while (next < frames.size() && burst.size() < max_burst) {
            burst.push_back(to_packet(pool_, frames[next++]));
        }
        shard_of(port).receive(now_, port, burst);
        settle();
    }
    return take_output();
}

Output Rig::inject(PortId port, Packet packet) {
    shard_of(port).receive(now_, port, {&packet, 1});
    settle();
    return take_output();
}

Output Rig::run_for(Duration span) {
    const Time end = now_ + span;
    run_until(end);
    now_ = end;
    return take_output();
}

Output Rig::run_until_idle() {
    run_until(now_ + seconds(60));
    EXPECT_EQ(next_event(), Time::never()) << "the switch does not come to rest";
    return take_output();
}

Output Rig::set_link(PortId port, bool up) {
    shard_of(port).set_link(now_, port, up);
    settle();
    return take_output();
}

void Rig::set_routes(const std::vector<Route>& routes) {
    for (const auto& shard : shards_) {
        shard->set_routes(now_, routes);
    }
}

Snapshot Rig::snapshot() const {
    Snapshot total;
    for (const auto& shard : shards_) {
        total.merge(shard->snapshot());
    }
    return total;
}

DropCounts Rig::drops() const {
    const Drops all = snapshot().drops;
    DropCounts counts;
    for (const auto& field : Drops::fields()) {
        if (all.*field.member != 0) {
            counts[field.name] = all.*field.member;
        }
    }
    return counts;
}

std::size_t Rig::held_packets() const {
    std::size_t held = 0;
    for (const auto& shard : shards_) {
        held += shard->held_packets();
    }
    return held;
}

void Rig::settle() {
    while (true) {
        for (std::size_t shard = 0; shard < shards_.size(); ++shard) {
            shards_[shard]->take_woken_ports([&](PortId port) {
                if (!is_stalled_[port]) {
                    departures_[{static_cast<ShardId>(shard), port}] = shards_[shard]->next_departure(port);
                }
            });
        }
        const auto due = std::ranges::find_if(departures_, [&](const auto& at) { return at.second <= now_; });
        if (due == departures_.end()) {
            break;
        }
        serve(due->first);
    }
    for (std::size_t port = 0; port < settings_.ports.size(); ++port) {
        const auto id = static_cast<PortId>(port);
        const auto known = departures_.find({settings_.ports[port].shard, id});
        const Time expected = known == departures_.end() ? Time::never() : known->second;
        EXPECT_TRUE(is_stalled_[port] || shard_of(id).next_departure(id) >= expected)
            << "port " << port << " slept";
    }
}

void Rig::serve(Outlet outlet) {
    const auto [shard, port] = outlet;
    const bool is_due = shards_[shard]->next_departure(port) <= now_;
    std::array<Packet, max_burst> room;
    const std::span burst{room.data(), shards_[shard]->transmit(now_, port, room)};
    EXPECT_EQ(!burst.empty(), is_due) << "port " << port;
    departures_[outlet] = burst.empty() && is_due ? Time::never() : shards_[shard]->next_departure(port);
    if (port >= settings_.ports.size()) {
        shards_[port - settings_.ports.size()]->receive(now_, settings_.link_to(shard), burst);
        return;
    }
    EXPECT_EQ(shard, settings_.ports[port].shard);
    const auto joined = [&](Packet chain) {
        const Packet whole = pool_.copy(chain);
        pool_.release(chain);
        return whole;
    };
    for (const Packet packet : burst) {
        const std::uint32_t length = packet.length();
        output_.push_back(
            {port, take_bytes(pool_, packet.is_chain() ? joined(packet) : packet), now_, length});
    }
}

Time Rig::next_event() const {
    Time next = Time::never();
    for (const auto& shard : shards_) {
        next = std::min(next, shard->next_deadline());
    }
    for (const auto& [outlet, time] : departures_) {
        next = std::min(next, time);
    }
    return next;
}

void Rig::run_until(Time end) {
    while (next_event() <= end) {
        now_ = std::max(now_, next_event());
        for (const auto& shard : shards_) {
            shard->advance(now_);
        }
        settle();
    }
}

Output Rig::take_output() {
    std::ranges::stable_sort(output_, {}, &Sent::port);
    return std::exchange(output_, {});
}

Settings SwitchTest::laid_out(Settings settings) {
    if (GetParam() == Layout::shard_per_port) {
        ShardId shard = 0;
        for (PortSettings& port : settings.ports) {
            port.shard = shard++;
        }
    }
    return settings;
}

Settings bridge_of(std::size_t ports) {
    return {.mac = switch_mac, .ports = std::vector<PortSettings>(ports)};
}

Settings tor_with(std::size_t uplinks) {
    Settings settings = bridge_of(2);
    settings.gateways = {prefix("198.18.0.1/24"), prefix("2001:db8::1/64")};
    std::vector<PortId> paths;
    while (paths.size() < uplinks) {
        paths.push_back(static_cast<PortId>(settings.ports.size()));
        settings.ports.push_back({.role = PortRole::fabric, .peer_mac = spine_mac(paths.back())});
    }
    settings.routes = {{prefix("0.0.0.0/0"), paths}, {prefix("::/0"), paths}};
    return settings;
}

Headers routed(Headers headers, const wire::MacAddress& next_hop) {
    headers.source_mac = switch_mac;
    headers.destination_mac = next_hop;
    headers.vlan.reset();
    --headers.hop_limit;
    return headers;
}

}  // namespace spindrift::test
