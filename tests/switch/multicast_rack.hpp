// A rack whose hosts are members of multicast groups, for the tests and the benchmark.
#pragma once

#include <malloc.h>

#include "common/core/heap_pool.hpp"
#include "common/wire/group_message.hpp"
#include "switch/api/shard.hpp"
#include "tests/support/frames.hpp"

namespace spindrift::test {

inline wire::IpAddress group_address(std::uint32_t index = 0) {
    return wire::IpAddress::from_v4(wire::Be32{0xc613'0001 + index});
}

/// The host on this port. No two have a field in common.
inline GroupMember member_on(PortId port) {
    return {wire::IpAddress::from_v4(wire::Be32{0xc612'000aU + port}), 0x100U + port,
            0x7000'0000'0000 + (std::uint64_t{port} << 32), 0x500U + port};
}

/// Bridged ports, each with a host that the switch knows.
inline switching::Settings rack_of(PortId ports) {
    switching::Settings settings{.gateways = {prefix("198.18.0.1/24"), prefix("2001:db8::1/64")},
                                 .ports = std::vector<switching::PortSettings>(ports)};
    for (PortId port = 0; port < ports; ++port) {
        settings.neighbours.push_back({member_on(port).address, mac(port + 1), port});
    }
    return settings;
}

/// Of the hosts on the first ports.
inline switching::DeclaredGroup group_of(PortId members, std::uint32_t index = 0) {
    switching::DeclaredGroup group{{.address = group_address(index)}, {}};
    for (PortId port = 0; port < members; ++port) {
        GroupMember& member = group.members.emplace_back(member_on(port));
        member.qpn += index << 8;
        member.rkey += index << 8;
    }
    return group;
}

inline Headers to_group(PortId from, const wire::IpAddress& group = group_address()) {
    return {.source_mac = mac(from + 1),
            .destination_mac = switching::Settings{}.mac,
            .source = member_on(from).address,
            .destination = group,
            .traffic_class = wire::traffic_class(default_roce_dscp, wire::Ecn::not_ect)};
}

struct TableWeight {
    std::uint64_t groups = 0;
    /// Beyond the same switch without groups. It is 0 where a sanitizer has replaced the allocator.
    std::uint64_t heap_bytes = 0;
    std::uint64_t counted_bytes = 0;
};

/// Every group has a member on every port.
inline TableWeight weigh_table(std::uint32_t groups, PortId ports) {
    const auto heap_in_use = [] {
        const auto heap = mallinfo2();
        return heap.uordblks + heap.hblkhd;
    };
    const switching::Settings bare = rack_of(ports);
    switching::Settings full = bare;
    for (std::uint32_t index = 0; index < groups; ++index) {
        full.groups.push_back(group_of(ports, index));
    }
    HeapPool pool;
    const std::size_t start = heap_in_use();
    const auto without = switching::make_shard(bare, 0, pool);
    const std::size_t between = heap_in_use();
    const auto with = switching::make_shard(full, 0, pool);
    const std::size_t end = heap_in_use();
    const switching::Counters counters = with->snapshot().counters;
    return {counters.multicast_groups, (end - between) - (between - start), counters.multicast_table_bytes};
}

}  // namespace spindrift::test
