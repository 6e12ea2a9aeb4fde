#include "tests/rnic_emu/support/node.hpp"

#include <ostream>

void spindrift::rnic::PrintTo(Status status, std::ostream* out) {
    *out << name(status);
}

namespace spindrift::test {
namespace {

void require(std::errc error) {
    if (error != std::errc{}) {
        throw std::system_error(std::make_error_code(error));
    }
}

}  // namespace

wire::MacAddress mac_of(int node) {
    return {{2, 0, 0, 0, 0, static_cast<std::uint8_t>(10 + node)}};
}

wire::IpAddress address_of(int node, bool ipv6) {
    return *wire::IpAddress::parse((ipv6 ? "2001:db8::" : "198.18.0.") + std::to_string(10 + node));
}

rnic::PortSettings port_of(int node, const NodeOptions& options) {
    rnic::PortSettings port{.mac = mac_of(node),
                            .addresses = {{address_of(node), 24}, {address_of(node, true), 64}},
                            .vlan = options.vlan,
                            .rate = options.rate};
    if (options.knows_peer) {
        port.neighbours = {{address_of(1 - node, options.ipv6), mac_of(1 - node)}};
    }
    return port;
}

std::size_t TestMemory::usable(std::span<const rnic::Transfer> transfers) {
    ++calls;
    const auto in_hole = [&](const rnic::Transfer& transfer) {
        return transfer.address < hole_end && transfer.address + transfer.length > hole_begin;
    };
    return std::ranges::find_if(transfers, in_hole) - transfers.begin();
}

std::size_t TestMemory::gather(std::span<const rnic::Transfer> transfers) {
    const std::size_t count = usable(transfers);
    for (const rnic::Transfer& transfer : transfers.first(count)) {
        transfer.fill_from(&bytes.at(transfer.address));
    }
    return count;
}

std::size_t TestMemory::scatter(std::span<const rnic::Transfer> transfers) {
    const std::size_t count = usable(transfers);
    for (const rnic::Transfer& transfer : transfers.first(count)) {
        std::memcpy(&bytes.at(transfer.address), transfer.frame, transfer.length);
    }
    return count;
}

Node::Node(int node_index, PacketPool& pool, const NodeOptions& node_options)
    : index(node_index),
      options(node_options),
      device(options.rnic, port_of(index, options), {}, pool,
             {.seed = 7U + index, .min_cm_interval = {}, .elides_payloads = options.elides_payloads}),
      pd(*device.allocate_pd(memory)),
      cq(*device.create_cq(4096)),
      key(*device.register_memory({.pd = pd, .length = options.memory_size, .access = rnic::Access::all})),
      qpn(create_qp()) {
    Random random{static_cast<std::uint64_t>(index)};
    memory.bytes.resize(options.elides_payloads ? 0 : options.memory_size);
    std::ranges::generate(memory.bytes, [&] { return static_cast<std::byte>(random.next()); });
}

rnic::Qpn Node::create_qp(std::uint32_t depth) {
    const rnic::Qpn created = *device.create_qp({pd, cq, cq, depth, depth, 4});
    require(device.modify_qp(created, {.state = rnic::QpState::init, .access = rnic::Access::all}));
    return created;
}

void Node::connect(rnic::Qpn local, rnic::Qpn remote, const Connection& connection) {
    require(device.modify_qp(local,
                             {.state = rnic::QpState::ready_to_receive,
                              .path = rnic::Path{.destination = address_of(1 - index, options.ipv6),
                                                 .traffic_class = wire::traffic_class(26, wire::Ecn::ect0)},
                              .path_mtu = connection.mtu,
                              .remote_qpn = remote,
                              .receive_psn = connection.receive_psn,
                              .responder_resources = connection.reads,
                              .rnr_timer_code = 1,
                              .peer_has_receipts = connection.peer_has_receipts}));
    require(device.modify_qp(local, {.state = rnic::QpState::ready_to_send,
                                     .send_psn = connection.send_psn,
                                     .ack_timeout = options.rnic.ack_timeout,
                                     .retry_count = connection.retry_count,
                                     .rnr_retry_count = connection.rnr_retry_count,
                                     .initiator_depth = connection.reads}));
}

void Node::post(rnic::SendRequest request, const std::vector<rnic::Sge>& sges) {
    request.sges = sges;
    require(device.post_send(qpn, request));
}

void Node::post_receive(std::uint64_t id, const std::vector<rnic::Sge>& sges) {
    require(device.post_receive(qpn, {id, sges}));
}

std::vector<rnic::Completion> Node::poll() {
    std::vector<rnic::Completion> completions;
    for (rnic::Completion next{}; device.poll_cq(cq, {&next, 1}) == 1;) {
        completions.push_back(next);
    }
    return completions;
}

std::vector<rnic::Status> Node::poll_statuses() {
    std::vector<rnic::Status> statuses;
    std::ranges::transform(poll(), std::back_inserter(statuses), &rnic::Completion::status);
    return statuses;
}

}  // namespace spindrift::test
