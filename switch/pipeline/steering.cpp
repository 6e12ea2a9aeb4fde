#include "switch/pipeline/steering.hpp"

#include "common/wire/path_tag.hpp"
#include "switch/balance/flow_hash.hpp"
#include "switch/queueing/pair_lane.hpp"

namespace spindrift::switching {

void Steering::steer(PortId port, std::span<const Packet> burst, bool is_spread, std::span<LaneId> lanes) {
    using namespace wire;
    const std::size_t count = context_.ports[port].lane_count;
    // A host's feedback must come to the lane on which its data has landed.
    const bool pairs = egress_.watches_last_hop() && !context_.ports[port].is_uplink;
    for (std::size_t index = 0; index < burst.size(); ++index) {
        const Packet packet = burst[index];
        if (is_spread && !pairs && view_as<EthernetHeader>(packet.data()).type == ethertype::ipv4)
            [[likely]] {
            continue;
        }
        Frame frame;
        if (PfcFrame::parse(packet.stored()) != nullptr) {
            lanes[index] = every_lane;
        } else if (parse_past_path_tag(packet.data(), packet.length(), frame) != ParseError::none ||
                   !frame.is_ip() || frame.protocol() == ip_protocol::icmpv6) {
            lanes[index] = 0;  // It has the port's own addresses.
        } else if (pairs) {
            lanes[index] = pair_lane(frame, count);
        } else if (!is_spread) {
            lanes[index] = static_cast<LaneId>(scale_hash(flow_hash(frame, port), count));
        }
    }
}

}  // namespace spindrift::switching
