// One node whose peer is the test: inject this, expect that.
#pragma once

#include "common/core/heap_pool.hpp"
#include "tests/rnic_emu/support/node.hpp"
#include "tests/support/frames.hpp"

namespace spindrift::test {

/// A packet from the peer. The fields that its opcode does not carry are ignored.
struct Injected {
    wire::Opcode opcode = wire::Opcode::acknowledge;
    std::uint32_t psn = 0;
    /// Its payload is this many bytes of `fill`.
    std::uint32_t length = 0;
    bool ack_request = false;
    wire::Syndrome syndrome = wire::Syndrome::ack;
    std::uint64_t address = 0;
    std::uint32_t dma_length = 0;
    std::optional<rnic::Key> rkey;      ///< By default the node's.
    std::uint64_t operand = 0;          ///< To add or swap; in an atomic's ACK, the original.
    std::optional<wire::SackEth> sack;  ///< In place of a payload.
    wire::Attempt attempt = wire::Attempt::unmarked;
};

class Script {
public:
    static constexpr std::byte fill{0x5a};
    static constexpr rnic::Qpn peer_qpn = 0x77;

    explicit Script(const Connection& connection = {}, const NodeOptions& options = {});

    FrameBytes build(const Injected& packet) const;
    void inject_frames(const std::vector<FrameBytes>& burst);
    /// As one burst.
    void inject(const std::vector<Injected>& burst);
    void wait(Duration span);

    std::vector<FrameBytes> sent_frames();
    /// What the node sends now, a line a packet, such as "write_first 100" or "nak 0x60 104".
    std::vector<std::string> sent();

    HeapPool pool;
    Node node;

private:
    Time now_;
};

}  // namespace spindrift::test
