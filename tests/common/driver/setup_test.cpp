// What is decided before DPDK starts: device strings, the EAL's arguments, and the checks of the host.
#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/driver/dpdk/device.hpp"
#include "common/driver/dpdk/eal.hpp"
#include "common/driver/dpdk/host_checks.hpp"

namespace spindrift::dpdk {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

std::vector<std::string> arguments_for(const Settings& settings, std::string_view device) {
    return eal_arguments(settings, std::array{DeviceSettings{"eth0", DeviceSpec{device}}}, {0, 1},
                         mebibytes(99));
}

TEST(DeviceSpec, KnowsItsDriverAndKeepsItsArguments) {
    EXPECT_EQ(DeviceSpec{"3B:00.0,representor=[0,1]"}.text(), "0000:3b:00.0,representor=[0,1]");
    EXPECT_EQ(DeviceSpec{"3b:00.0,representor=[0,1]"}.get("representor"), "[0,1]");
    EXPECT_EQ(DeviceSpec{"3b:00.0"}.driver(), Pmd::pci);
    EXPECT_EQ(DeviceSpec{"virtio_user0,path=/a"}.driver(), Pmd::virtio_user);
    EXPECT_EQ(DeviceSpec{"net_ring0"}.driver(), Pmd::other);
}

TEST(DeviceSpec, RefusesWhatMemifWouldIgnore) {
    EXPECT_THAT([] { return DeviceSpec{"net_memif0,rol=server"}; },
                ThrowsMessage<std::invalid_argument>(HasSubstr("\"rol\"")));
    EXPECT_THROW(DeviceSpec{"net_memif0,bsize=8K"}, std::invalid_argument);
}

TEST(DeviceSpec, AnAbstractSocketIsNotAPath) {
    EXPECT_THAT(DeviceSpec{"net_memif0,socket=a"}.paths(), testing::IsEmpty());
    EXPECT_EQ(DeviceSpec{"net_memif0,socket=a,socket-abstract=no"}.paths().size(), 1);
}

TEST(DeviceSpec, OnlyAKnownVirtualDeviceTakesSegmentsUnasked) {
    EXPECT_TRUE(takes_segments_by_default(DeviceSpec{"net_memif0"}));
    EXPECT_TRUE(takes_segments_by_default(DeviceSpec{"net_null0"}));
    EXPECT_FALSE(takes_segments_by_default(DeviceSpec{"3b:00.0"}));
    EXPECT_FALSE(takes_segments_by_default(DeviceSpec{"net_af_xdp0,iface=eth0"}));
}

TEST(EalArguments, AVirtualDeviceNeedsNoPrivilegeAndNoFixedCpu) {
    EXPECT_THAT(arguments_for({}, "net_null0"), ElementsAre("spindrift", "--lcores=0@(0,1)", "--no-telemetry",
                                                            "--no-huge", "--no-shconf", "-m100", "--no-pci"));
}

TEST(EalArguments, APciDeviceBringsHugepagesAndIsTheOnlyOneProbed) {
    EXPECT_THAT(arguments_for({}, "3b:00.0"), ElementsAre("spindrift", "--lcores=0@(0,1)", "--no-telemetry",
                                                          "--in-memory", "--allow=0000:3b:00.0"));
}

TEST(EalArguments, TheControlThreadKeepsOffThePollersIfItCan) {
    EXPECT_THAT(arguments_for({.lcores = {1}}, "net_null0"), Contains("--lcores=0@(0)"));
    EXPECT_THAT(arguments_for({.lcores = {0, 1}}, "net_null0"), Contains("--lcores=0@(0,1)"));
}

TEST(EalArguments, OursGiveWayToTheUsers) {
    const auto arguments = arguments_for({.eal_arguments = {"-l", "1", "-m512", "--no-huge"}}, "3b:00.0");
    EXPECT_THAT(arguments, Contains("--no-huge").Times(1));
    EXPECT_THAT(arguments, Not(Contains(testing::AnyOf("--in-memory", "-m100", HasSubstr("--lcores")))));
}

struct ServerSocket : testing::Test {
    ~ServerSocket() override { std::filesystem::remove(path); }

    std::string path = testing::TempDir() + "spindrift-" + std::to_string(getpid()) + ".sock";
    DeviceSpec server{"net_memif0,role=server,socket-abstract=no,socket=" + path};
};

TEST_F(ServerSocket, IsLeftAloneWhileInUseAndRemovedOnceStale) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    const int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    ASSERT_EQ(bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    ASSERT_EQ(listen(listener, 1), 0);

    EXPECT_THAT([&] { check_host(server); }, ThrowsMessage<Error>(HasSubstr("in use")));
    remove_stale_socket(server);
    EXPECT_TRUE(std::filesystem::exists(path));
    EXPECT_EQ(accept(listener, nullptr, nullptr), -1) << "the check must not connect";

    close(listener);
    EXPECT_NO_THROW(check_host(server));
    remove_stale_socket(server);
    EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(ServerSocket, NeverReplacesAnOrdinaryFile) {
    std::ofstream{path} << "precious";
    EXPECT_THAT([&] { check_host(server); }, ThrowsMessage<Error>(HasSubstr("not a socket")));
    remove_stale_socket(server);
    EXPECT_TRUE(std::filesystem::exists(path));
}

}  // namespace
}  // namespace spindrift::dpdk
