#include "common/wire/frame.hpp"

#include <filesystem>

#include <gtest/gtest.h>

#include "common/core/random.hpp"
#include "common/wire/cm.hpp"
#include "common/wire/icrc.hpp"
#include "common/wire/pfc.hpp"
#include "common/wire/roce_path.hpp"
#include "tests/support/capture_file.hpp"

namespace spindrift::wire {
namespace {

using test::FrameBytes;

ParseError parse(FrameBytes& bytes, Frame& frame) {
    return parse_frame(bytes.data(), static_cast<std::uint32_t>(bytes.size()), frame);
}

FrameBytes write_only(const char* source, const char* destination) {
    const RocePath path{
        {.vlan = 5, .source = *IpAddress::parse(source), .destination = *IpAddress::parse(destination)}};
    FrameBytes bytes(path.frame_length(sizeof(Reth) + 8));
    write_icrc(path.stamp(bytes.data(), Bth::make(Opcode::write_only, 17, Psn{9}, 3), sizeof(Reth) + 8));
    return bytes;
}

TEST(Frame, EveryTruncationIsRefusedWithoutReadingPastTheEnd) {
    for (FrameBytes whole :
         {write_only("192.0.2.1", "192.0.2.2"), write_only("2001:db8::1", "2001:db8::2")}) {
        Frame frame{};
        ASSERT_EQ(parse(whole, frame), ParseError::none);
        EXPECT_EQ(frame.payload_length(), 5);
        for (auto end = whole.begin(); end != whole.end(); ++end) {
            FrameBytes part(whole.begin(), end);
            EXPECT_EQ(parse(part, frame), ParseError::truncated);
        }
    }
}

TEST(Frame, NamesWhatIsWrong) {
    const auto error_after = [](void (*spoil)(const Frame&)) {
        FrameBytes bytes = write_only("192.0.2.1", "192.0.2.2");
        Frame frame{};
        parse(bytes, frame);
        spoil(frame);
        return parse(bytes, frame);
    };
    EXPECT_EQ(error_after([](const Frame& f) { f.ipv4().version_and_length = 0x44; }),
              ParseError::bad_ip_header);
    EXPECT_EQ(error_after([](const Frame& f) { f.ipv4().total_length.set(19); }), ParseError::bad_ip_header);
    EXPECT_EQ(error_after([](const Frame& f) { --f.ipv4().ttl; }), ParseError::bad_ip_checksum);
    EXPECT_EQ(error_after([](const Frame& f) { f.udp().length.set(8); }), ParseError::bad_roce_header);
    EXPECT_EQ(error_after([](const Frame& f) { f.bth().opcode = Opcode::fetch_add; }),
              ParseError::bad_roce_header);
}

TEST(Frame, WhatARouterChangesKeepsBothChecksumsValid) {
    Random random{1};
    FrameBytes bytes = write_only("192.0.2.1", "192.0.2.2");
    Frame frame{};
    parse(bytes, frame);
    for (int i = 0; i < 100'000; ++i) {
        frame.ipv4().set_tos(static_cast<std::uint8_t>(random.next()));
        frame.ipv4().ttl = static_cast<std::uint8_t>(1 + random.below(255));
        frame.ipv4().compute_checksum();
        frame.ipv4().decrement_ttl();
        frame.ipv4().set_tos(static_cast<std::uint8_t>(random.next()));
        ASSERT_EQ(parse(bytes, frame), ParseError::none);
        ASSERT_TRUE(icrc_is_valid(frame));
    }
}

TEST(Frame, TheIcrcCoversIpOptions) {
    FrameBytes bytes = write_only("192.0.2.1", "192.0.2.2");
    bytes.insert(bytes.begin() + 38, 4, std::byte{1});
    auto& ip = view_as<Ipv4Header>(&bytes[18]);
    ip.version_and_length = 0x46;
    ip.total_length.set(static_cast<std::uint16_t>(bytes.size() - 18));
    ip.checksum.set(0);
    ip.checksum = checksum_of(sum_words({&bytes[18], 24}));
    Frame frame{};
    ASSERT_EQ(parse(bytes, frame), ParseError::none);
    write_icrc(frame);
    frame.udp().checksum.set(7);
    EXPECT_TRUE(icrc_is_valid(frame));
    bytes[39] = std::byte{0};
    EXPECT_FALSE(icrc_is_valid(frame));
}

TEST(Psn, WrapsAt24Bits) {
    EXPECT_EQ(Psn{0xffffff} + 2, Psn{1});
    EXPECT_EQ(Psn{1} - Psn{0xffffff}, 2);
    EXPECT_EQ(Psn{0xffffff} - Psn{1}, -2);
    EXPECT_EQ(Psn{0x800000} - Psn{0}, -0x800000);
}

TEST(Aeth, RnrTimerCodesFollowTheStandardsTable) {
    for (const auto& [code, wait] :
         {std::pair{0, 655'360}, {1, 10}, {2, 20}, {3, 30}, {5, 60}, {12, 640}, {31, 491'520}}) {
        EXPECT_EQ(rnr_wait_microseconds(static_cast<std::uint8_t>(code)), wait);
    }
}

class SharedCaptures : public testing::Test {
protected:
    void SetUp() override {
        if (!test::test_data("")) {
            GTEST_SKIP() << "SPINDRIFT_TEST_DATA is not set";
        }
    }

    static std::vector<FrameBytes> read(const std::string& name) {
        return test::read_capture(*test::test_data("captures/" + name + ".pcap"));
    }
};

TEST_F(SharedCaptures, EveryFrameParsesAndEveryIcrcIsValid) {
    std::size_t roce_frames = 0;
    for (const auto& file : std::filesystem::recursive_directory_iterator{*test::test_data("captures")}) {
        for (FrameBytes& bytes : file.path().extension() == ".pcap" ? test::read_capture(file.path())
                                                                    : std::vector<FrameBytes>{}) {
            Frame frame{};
            ASSERT_EQ(parse(bytes, frame), ParseError::none) << file;
            ASSERT_TRUE(!frame.is_roce || icrc_is_valid(frame)) << file;
            roce_frames += frame.is_roce ? 1 : 0;
        }
    }
    EXPECT_GT(roce_frames, 1000);
}

TEST_F(SharedCaptures, OurCnpHasTheTransportHeaderOfAConnectX) {
    FrameBytes bytes = read("public/cx4lx_cnp").at(0);
    Frame frame{};
    parse(bytes, frame);
    const Bth ours = Bth::make_cnp(frame.bth().destination_qpn());
    EXPECT_EQ(std::memcmp(&ours, &frame.bth(), sizeof ours), 0);
    EXPECT_EQ(frame.payload_length(), 0);
}

TEST_F(SharedCaptures, PfcIsToldFromPause) {
    const auto frames = read("public/scapy_pause_pfc");
    EXPECT_EQ(PfcFrame::parse(frames.at(0)), nullptr);
    const PfcFrame* pfc = PfcFrame::parse(frames.at(1));
    ASSERT_NE(pfc, nullptr);
    EXPECT_TRUE(pfc->names(0) && pfc->names(5) && !pfc->names(3));
    EXPECT_EQ(pfc->quanta[5].get(), 0x1234);
}

TEST_F(SharedCaptures, LinuxsCmMessagesAreReadAndWrittenAlike) {
    std::vector<CmMessage> messages;
    for (const char* name : {"soft-roce/rping_cm", "soft-roce/cm_reject"}) {
        for (FrameBytes& bytes : read(name)) {
            Frame frame{};
            parse(bytes, frame);
            if (const auto message = decode_cm(frame)) {
                std::array<std::byte, mad_length> mad{};
                encode(messages.emplace_back(*message), mad);
                // We leave out the request's packet rate and the reply's ACK delay, both only hints.
                const std::size_t hint = 24 + (message->kind == CmKind::request ? 91 : 26);
                mad[hint] = frame.payload()[hint];
                EXPECT_EQ(std::memcmp(mad.data(), frame.payload(), mad.size()), 0)
                    << static_cast<int>(message->kind);
            }
        }
    }
    ASSERT_EQ(messages.size(), 7);
    EXPECT_EQ(messages[0].service_id, ip_service_id(7174));
    EXPECT_EQ(messages[0].starting_psn, Psn{0xe6e6b5});
    EXPECT_EQ(messages[0].path_mtu, 1024);
    EXPECT_EQ(to_string(messages[0].remote_gid), "192.0.2.2");
    EXPECT_EQ(messages[6].reject_reason, RejectReason::invalid_service_id);
}

}  // namespace
}  // namespace spindrift::wire
