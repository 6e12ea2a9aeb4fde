// What a shard obeys: its neighbours' link control frames, other shards' messages, and its driver.
#include "switch/pipeline/pipeline.hpp"

namespace spindrift::switching {

void Pipeline::obey_link_control(Time now, PortId ingress, Packet packet) {
    const auto* pause = wire::PfcFrame::parse(packet.stored());
    if (pause != nullptr && context_.ports[ingress].shard != context_.shard) {
        // Every lane has a copy, and the first counts it.
        --received_[ingress].packets;
        received_[ingress].bytes -= packet.length();
    } else {
        ++context_.counters.link_control_frames;
    }
    if (pause != nullptr) {
        egress_.receive_pause(now, ingress, *pause);
    } else if (const auto* notice = withdrawals_ ? wire::RouteNotice::parse(packet.stored()) : nullptr) {
        using enum ShardMessage::Kind;
        const ShardMessage message{.kind = notice->is_reachable != 0 ? prefix_regained : prefix_lost,
                                   .port = ingress,
                                   .address = notice->prefix.address,
                                   .bytes = notice->prefix.length};
        egress_.tell_others(message);
        obey(now, message);
    }
    context_.pool.release(packet);
}

void Pipeline::obey(Time now, const ShardMessage& message) {
    switch (message.kind) {
        case ShardMessage::Kind::link_up:
        case ShardMessage::Kind::link_down:
            if (context_.ports[message.port].is_here) {
                egress_.set_link(now, message.port, message.kind == ShardMessage::Kind::link_up);
            }
            context_.ports[message.port].is_up = message.kind == ShardMessage::Kind::link_up;
            router_.routes().update_paths(message.port);
            if (context_.ports[message.port].is_up) {
                interfaces_.link_came_up(now, message.port);
            } else {
                cepheus_.on_link_down(now, message.port);
            }
            if (withdrawals_) {
                withdrawals_->on_link(now, message.port);
            }
            break;
        case ShardMessage::Kind::telemetry_seen:
            egress_.start_stamping();
            break;
        case ShardMessage::Kind::link_speed:
            egress_.set_speed(message.port, Rate{message.bytes});
            break;
        case ShardMessage::Kind::prefix_lost:
        case ShardMessage::Kind::prefix_regained:
            if (withdrawals_) {
                withdrawals_->on_notice(now, message.port,
                                        {message.address, static_cast<std::uint8_t>(message.bytes)},
                                        message.kind == ShardMessage::Kind::prefix_regained);
            }
            break;
        case ShardMessage::Kind::station:
            bridge_.copy_station(now, message.port, message.link);
            break;
        case ShardMessage::Kind::resolve:
            interfaces_.resolve(now, {message.port, message.address});
            break;
        case ShardMessage::Kind::neighbour_resolved:
        case ShardMessage::Kind::neighbour_unreachable:
            router_.update_neighbour(now, message);
            break;
        case ShardMessage::Kind::queue_depth:
            egress_.note_queue_depth(message);
            break;
        case ShardMessage::Kind::control:
            balancer_.on_control(now, message.port, message.control);
            break;
        default:
            cepheus_.obey(now, message);
    }
}

void Pipeline::set_link(Time now, PortId port, bool up) {
    if (port < context_.ports.size() && context_.ports[port].shard == context_.shard &&
        context_.ports[port].is_up != up) {
        const ShardMessage message{up ? ShardMessage::Kind::link_up : ShardMessage::Kind::link_down, port};
        egress_.tell_others(message);
        obey(now, message);
        land(now);
    }
}

void Pipeline::set_routes(Time now, std::span<const Route> routes) {
    withdrawals_ ? withdrawals_->set_routes(now, routes) : router_.routes().set_routes(routes);
}

void Pipeline::set_rate(PortId port, std::optional<Rate> rate) {
    egress_.set_rate(port, rate);
}

void Pipeline::set_speed(PortId port, Rate speed) {
    egress_.set_speed(port, speed);
    if (context_.ports[port].shard == context_.shard) {
        egress_.tell_others(
            {.kind = ShardMessage::Kind::link_speed, .port = port, .bytes = speed.bits_per_second});
    }
}

}  // namespace spindrift::switching
