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
    : random_(derive_seed(mix(settings.seed) ^ settings.mac.word(), "ecn") + shard) {
    set_settings(settings);
}

void EcnMarker::set_settings(const Settings& settings) {
    const std::vector<EcnThresholds> unset(settings.ports.size());
    profiles_ = {{settings.ecn, unset}};
    for (const auto& [dscp, ecn] : settings.class_ecn) {
        profile_of_dscp_[dscp] = static_cast<std::uint8_t>(profiles_.size());
        profiles_.push_back({ecn, unset});
    }
}

void EcnMarker::set_rate(PortId port, std::optional<Rate> rate) {
    constexpr EcnThresholds never{{UINT64_MAX}, {UINT64_MAX}};
    for (Profile& profile : profiles_) {
        profile.thresholds[port] = ecn_thresholds(profile.settings, rate).value_or(never);
    }
}

std::uint64_t EcnMarker::kmin(PortId port) const {
    std::uint64_t least = UINT64_MAX;
    for (const Profile& profile : profiles_) {
        least = std::min(least, profile.thresholds[port].kmin.count);
    }
    return least;
}

std::uint64_t EcnMarker::mark(PortId port, std::span<const Packet> packets, std::uint64_t depth) {
    std::uint64_t marked = 0;
    for (const Packet packet : packets) {
        depth -= packet.length();
        marked += is_chosen(profile_of(packet), port, depth) && set_congestion_experienced(packet) ? 1 : 0;
    }
    return marked;
}

const EcnMarker::Profile& EcnMarker::profile_of(Packet packet) const {
    wire::Frame frame;
    const bool may_have_own =
        profiles_.size() > 1 &&
        wire::parse_past_path_tag(packet.data(), packet.length(), frame) == wire::ParseError::none &&
        frame.is_ip();
    return profiles_[may_have_own ? profile_of_dscp_[frame.dscp()] : 0];
}

bool EcnMarker::is_chosen(const Profile& profile, PortId port, std::uint64_t depth) {
    const std::uint64_t kmin = profile.thresholds[port].kmin.count;
    const std::uint64_t kmax = profile.thresholds[port].kmax.count;
    return depth > kmax ||
           (depth > kmin && random_.chance(profile.settings.pmax * static_cast<double>(depth - kmin) /
                                           static_cast<double>(kmax - kmin)));
}

}  // namespace spindrift::switching
