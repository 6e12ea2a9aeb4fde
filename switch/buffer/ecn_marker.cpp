#include "switch/buffer/ecn_marker.hpp"

#include "common/wire/path_tag.hpp"

namespace spindrift::switching {
namespace {

/// False if the packet is not ECT, or is marked already. The ICRC does not cover these bits.
bool set_congestion_experienced(Packet packet) {
    using wire::Ecn;
    wire::Frame frame;
    if (wire::parse_past_path_tag(packet.data(), packet.length(), frame) != wire::ParseError::none ||
        !frame.is_ip() || frame.ecn() == Ecn::not_ect || frame.ecn() == Ecn::ce) {
        return false;
    }
    frame.set_traffic_class(wire::traffic_class(frame.dscp(), Ecn::ce));
    return true;
}

}  // namespace

EcnMarker::EcnMarker(const Settings& settings, ShardId shard)
    : thresholds_(settings.ports.size()),
      random_(derive_seed(mix(settings.seed) ^ settings.mac.word(), "ecn") + shard) {}

void EcnMarker::set_rate(PortId port, std::optional<Rate> rate) {
    constexpr EcnThresholds never{{UINT64_MAX}, {UINT64_MAX}};
    thresholds_[port] = ecn_thresholds(settings_, rate).value_or(never);
}

std::uint64_t EcnMarker::mark(PortId port, std::span<const Packet> packets, std::uint64_t depth) {
    std::uint64_t marked = 0;
    for (const Packet packet : packets) {
        depth -= packet.length();
        marked += is_chosen(thresholds_[port], depth) && set_congestion_experienced(packet) ? 1 : 0;
    }
    return marked;
}

bool EcnMarker::is_chosen(const EcnThresholds& thresholds, std::uint64_t depth) {
    const std::uint64_t kmin = thresholds.kmin.count;
    const std::uint64_t kmax = thresholds.kmax.count;
    return depth > kmax ||
           (depth > kmin && random_.chance(settings_.pmax * static_cast<double>(depth - kmin) /
                                           static_cast<double>(kmax - kmin)));
}

}  // namespace spindrift::switching
