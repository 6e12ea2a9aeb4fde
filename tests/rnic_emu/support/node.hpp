// An RNIC with one domain, one region, one CQ and one QP: what most tests of the transport need.
#pragma once

#include "rnic_emu/device/device.hpp"

namespace spindrift::rnic {
void PrintTo(Status status, std::ostream* out);
}

namespace spindrift::test {

struct NodeOptions {
    rnic::Settings rnic{.ack_every = 4, .window = 0, .ack_timeout = microseconds(100)};
    bool ipv6 = false;
    std::optional<std::uint16_t> vlan;
    std::optional<Rate> rate;
    /// Whether it knows the MAC of node 0 or 1 without asking.
    bool knows_peer = true;
    bool elides_payloads = false;
    std::size_t memory_size = 1 << 16;
};

struct Connection {
    wire::Psn send_psn{100};
    wire::Psn receive_psn{100};
    std::uint32_t mtu = 256;
    std::uint8_t retry_count = 7;
    std::uint8_t rnr_retry_count = 7;
    std::uint8_t reads = 4;
    std::optional<bool> peer_has_receipts;
};

wire::MacAddress mac_of(int node);
wire::IpAddress address_of(int node, bool ipv6 = false);
rnic::PortSettings port_of(int node, const NodeOptions& options = {});

/// Offsets into a vector, of which one range can be made to fail, as a page of another process can.
class TestMemory final : public rnic::HostMemory {
public:
    std::vector<std::byte> bytes;
    std::uint64_t hole_begin = 0;
    std::uint64_t hole_end = 0;
    std::size_t calls = 0;

    std::size_t gather(std::span<const rnic::Transfer> transfers) override;
    std::size_t scatter(std::span<const rnic::Transfer> transfers) override;

private:
    std::size_t usable(std::span<const rnic::Transfer> transfers);
};

struct Node {
    /// Its memory starts with random bytes, and its QP in `init`.
    Node(int node_index, PacketPool& pool, const NodeOptions& node_options = {});

    rnic::Qpn create_qp(std::uint32_t depth = 256);
    /// To the other one of nodes 0 and 1.
    void connect(rnic::Qpn local, rnic::Qpn remote, const Connection& connection = {});

    rnic::Sge sge(std::uint64_t offset, std::uint32_t length) const { return {offset, length, key}; }
    std::span<std::byte> bytes(std::uint64_t offset, std::size_t length) {
        return std::span{memory.bytes}.subspan(offset, length);
    }

    /// These post on `qpn`, and throw if that fails.
    void post(rnic::SendRequest request, const std::vector<rnic::Sge>& sges = {});
    void post_receive(std::uint64_t id, const std::vector<rnic::Sge>& sges = {});

    std::vector<rnic::Completion> poll();
    std::vector<rnic::Status> poll_statuses();
    rnic::QpState state() const { return device.query_qp(qpn)->state; }

    int index;
    NodeOptions options;
    TestMemory memory;
    rnic::Device device;
    rnic::PdId pd;
    rnic::CqId cq;
    rnic::Key key;
    rnic::Qpn qpn;
};

}  // namespace spindrift::test
