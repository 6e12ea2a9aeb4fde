#include "common/wire/roce_path.hpp"

namespace spindrift::wire {

std::uint32_t flow_label_for(Qpn local, Qpn remote) {
    std::uint64_t product = std::uint64_t{local} * remote;
    product ^= product >> 20;
    product ^= product >> 40;
    return static_cast<std::uint32_t>(product & 0xfffff);
}

std::uint16_t source_port_for(std::uint32_t flow_label) {
    return static_cast<std::uint16_t>(0xc000 | ((flow_label ^ flow_label >> 14) & 0x3fff));
}

RocePath::RocePath(const RoceAddressing& addressing)
    : network_offset_(sizeof(EthernetHeader)),
      network_(addressing.destination.is_v4() ? Network::ipv4 : Network::ipv6) {
    std::byte* data = headers_.data();
    const Be16 type = network_ == Network::ipv4 ? ethertype::ipv4 : ethertype::ipv6;
    view_as<EthernetHeader>(data) = {addressing.destination_mac, addressing.source_mac,
                                     addressing.vlan ? ethertype::vlan : type};
    if (addressing.vlan) {
        view_as<VlanTag>(data + network_offset_) = VlanTag::make(*addressing.vlan, addressing.pcp, type);
        network_offset_ += sizeof(VlanTag);
    }
    if (network_ == Network::ipv4) {
        auto& ip = view_as<Ipv4Header>(data + network_offset_);
        ip = {.version_and_length = Ipv4Header::without_options,
              .tos = addressing.traffic_class,
              .fragment = Ipv4Header::dont_fragment,
              .ttl = addressing.hop_limit,
              .protocol = ip_protocol::udp,
              .source = addressing.source.v4(),
              .destination = addressing.destination.v4()};
        ipv4_sum_ = fold_sum(ip.sum());
        transport_offset_ = static_cast<std::uint8_t>(network_offset_ + sizeof ip);
    } else {
        view_as<Ipv6Header>(data + network_offset_) = {
            .version_class_label = Ipv6Header::first_word(addressing.traffic_class, addressing.flow_label),
            .next_header = ip_protocol::udp,
            .hop_limit = addressing.hop_limit,
            .source = addressing.source,
            .destination = addressing.destination};
        transport_offset_ = static_cast<std::uint8_t>(network_offset_ + sizeof(Ipv6Header));
    }
    view_as<UdpHeader>(data + transport_offset_) = {.source_port = Be16{addressing.source_port},
                                                    .destination_port = roce_port};
}

}  // namespace spindrift::wire
