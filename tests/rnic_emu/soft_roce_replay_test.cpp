// Our responder takes Linux's place in captures of two Soft-RoCE hosts.
#include <map>
#include <set>

#include <gtest/gtest.h>

#include "common/core/heap_pool.hpp"
#include "rnic_emu/device/device.hpp"
#include "tests/rnic_emu/support/script.hpp"

namespace spindrift::rnic {
namespace {

using test::FrameBytes;
using wire::Frame;
using wire::PacketKind;

/// All of a 64-bit address space, since the requests name Linux's addresses.
class SparseMemory final : public HostMemory {
public:
    std::map<std::uint64_t, std::byte> bytes;

    std::size_t gather(std::span<const Transfer> transfers) override {
        for (const Transfer& transfer : transfers) {
            transfer.fill_from(read(transfer.address, transfer.length).data());
        }
        return transfers.size();
    }

    std::size_t scatter(std::span<const Transfer> transfers) override {
        for (const Transfer& transfer : transfers) {
            for (std::uint32_t i = 0; i < transfer.length; ++i) {
                bytes[transfer.address + i] = transfer.frame[i];
            }
        }
        return transfers.size();
    }

    FrameBytes read(std::uint64_t address, std::uint32_t length) {
        FrameBytes data(length);
        std::ranges::generate(data, [&] { return bytes[address++]; });
        return data;
    }
};

PacketKind kind_of(const Frame& frame) {
    return wire::traits(frame.bth().opcode).kind;
}

/// What must be the same in Linux's response and ours.
using Essence = std::tuple<std::uint32_t, wire::Opcode, std::uint32_t, std::uint32_t>;

Essence essence(const Frame& response) {
    const bool is_ack = kind_of(response) == PacketKind::acknowledge;
    return {response.bth().psn().value(), response.bth().opcode, response.payload_length(),
            is_ack ? response.extension<wire::Aeth>().msn() : 0};
}

/// One QP, set up from the first request that Linux's got.
class Replay {
public:
    Replay(const Frame& first, std::uint32_t mtu)
        : device_({.ack_every = 1000},
                  {.mac = first.ethernet().destination,
                   .addresses = {{first.destination(), 8}},
                   .vlan = first.has_vlan() ? std::optional{first.vlan_tag().vlan()} : std::nullopt,
                   .neighbours = {{first.source(), first.ethernet().source}}},
                  {}, pool_),
          pd_(*device_.allocate_pd(memory_)),
          cq_(*device_.create_cq(1024)),
          qpn_(*device_.create_qp(
              {.pd = pd_, .send_cq = cq_, .receive_cq = cq_, .qpn = first.bth().destination_qpn()})),
          receive_key_(*device_.register_memory(
              {.pd = pd_, .length = 1 << 20, .access = Access::local_write, .key = 0xfffff00})) {
        device_.modify_qp(qpn_, {.state = QpState::init, .access = Access::all});
        device_.modify_qp(qpn_, {.state = QpState::ready_to_receive,
                                 .path = Path{first.source()},
                                 .path_mtu = mtu,
                                 .remote_qpn = 17,
                                 .receive_psn = first.bth().psn(),
                                 .responder_resources = 16,
                                 .rnr_timer_code = 1});
    }

    void feed(const FrameBytes& bytes, const Frame& request) {
        const bool is_new = request.bth().psn() == device_.query_qp(qpn_)->expected_psn;
        if (is_new) {
            prepare_for(request);
        }
        Packet packet = pool_.allocate(static_cast<std::uint32_t>(bytes.size()));
        std::ranges::copy(bytes, packet.data());
        device_.receive({}, 0, {&packet, 1});
        if (is_new && request.payload_length() > 0) {
            ASSERT_EQ(memory_.read(cursor_, request.payload_length()),
                      FrameBytes(request.payload(), request.payload() + request.payload_length()));
            cursor_ += request.payload_length();
        }
        while (device_.transmit({}, 0, {&packet, 1}) == 1) {
            Frame response{};
            packet.parse(response);
            const bool has_aeth = wire::traits(response.bth().opcode).aeth;
            EXPECT_TRUE(!has_aeth || wire::is_ack(response.extension<wire::Aeth>().syndrome()));
            responses.insert(essence(response));
            pool_.release(packet);
        }
    }

    std::set<Essence> responses;

private:
    /// Posts the receive or registers the key that the request counts on, and spoils where its data belongs.
    void prepare_for(const Frame& request) {
        const wire::OpcodeTraits traits = wire::traits(request.bth().opcode);
        if (traits.first && traits.kind != PacketKind::send) {
            // A RETH and an AtomicETH begin alike.
            const auto& reth = request.extension<wire::Reth>();
            device_.register_memory(
                {.pd = pd_, .length = UINT64_MAX, .access = Access::all, .key = reth.rkey.get()});
            cursor_ = reth.address.get();
        }
        if (traits.kind == PacketKind::send ? traits.first : traits.immediate) {
            const Sge sge{0, 1 << 20, receive_key_};
            device_.post_receive(qpn_, {.sges = {&sge, 1}});
            cursor_ = traits.kind == PacketKind::send ? 0 : cursor_;
        }
        for (std::uint32_t i = 0; i < request.payload_length(); ++i) {
            memory_.bytes[cursor_ + i] = ~request.payload()[i];
        }
    }

    HeapPool pool_;
    SparseMemory memory_;
    Device device_;
    PdId pd_;
    CqId cq_;
    Qpn qpn_;
    Key receive_key_;
    std::uint64_t cursor_ = 0;
};

class SoftRoceCapture : public testing::TestWithParam<const char*> {};

TEST_P(SoftRoceCapture, OurResponderPlacesTheDataAndAcknowledgesEveryPsnThatLinuxDid) {
    const auto path = test::test_data(std::string{"captures/"} + GetParam() + ".pcap");
    if (!path) {
        GTEST_SKIP() << "SPINDRIFT_TEST_DATA is not set";
    }
    std::vector<FrameBytes> capture = test::read_capture(*path);
    std::erase_if(capture, [](FrameBytes& bytes) {
        const Frame frame = test::parsed(bytes);
        return !frame.is_roce || !wire::is_rc(frame.bth().opcode);
    });
    std::uint32_t mtu = 1024;
    for (FrameBytes& bytes : capture) {
        const Frame frame = test::parsed(bytes);
        mtu = wire::traits(frame.bth().opcode).last ? mtu : frame.payload_length();
    }

    std::map<std::pair<wire::IpAddress, Qpn>, Replay> responders;
    std::size_t answers = 0;
    for (FrameBytes& bytes : capture) {
        const Frame frame = test::parsed(bytes);
        if (!wire::traits(frame.bth().opcode).is_response()) {
            const std::pair qp{frame.destination(), frame.bth().destination_qpn()};
            responders.try_emplace(qp, frame, mtu).first->second.feed(bytes, frame);
            continue;
        }
        ++answers;
        EXPECT_TRUE(std::ranges::any_of(responders,
                                        [&](const auto& responder) {
                                            return responder.first.first == frame.source() &&
                                                   responder.second.responses.contains(essence(frame));
                                        }))
            << "Linux answered PSN " << frame.bth().psn().value();
    }
    EXPECT_GT(answers, 0);
}

INSTANTIATE_TEST_SUITE_P(LossFree, SoftRoceCapture,
                         testing::Values("soft-roce/atomic_cswap", "soft-roce/atomic_fadd",
                                         "soft-roce/rc_pingpong", "soft-roce/rc_pingpong_ipv6",
                                         "soft-roce/read_bw", "soft-roce/rping_cm", "soft-roce/rping_cm_ipv6",
                                         "soft-roce/send_bw", "soft-roce/vlan100_rping_cm",
                                         "soft-roce/write_bw", "soft-roce/write_cm_tos",
                                         "soft-roce/write_long", "soft-roce/write_mtu4096",
                                         "soft-roce/write_tclass", "public/rxe_atomic",
                                         "public/rxe_cm_write_bw", "public/rxe_nccl_ring",
                                         "public/rxe_read_bw", "public/rxe_rping_cm", "public/rxe_send_bw"));

}  // namespace
}  // namespace spindrift::rnic
