// Palos through the device's API. Its figures in whole fabrics are in tests/system/test_palos.py.
#include <gmock/gmock.h>

#include "apps/host/policy.hpp"
#include "tests/rnic_emu/support/pair.hpp"

namespace spindrift::apps::workload {
namespace {

using testing::HasSubstr;
using testing::Optional;

test::NodeOptions options_for(const std::string& scheduler) {
    test::NodeOptions options{.rate = gbps(10)};
    options.rnic.ack_timeout = milliseconds(10);
    options.rnic.scheduler = scheduler;
    options.rnic.tenants = {{"one", 1}, {"three", 3}};
    return options;
}

constexpr TenantId one{1};
constexpr TenantId three{2};

struct Rig : test::Pair {
    explicit Rig(const std::string& scheduler = "palos") : Pair(options_for(scheduler)) {}

    Qpn open(const Share& share) {
        const Qpn local = a.create_qp();
        const Qpn remote = b.create_qp();
        a.connect(local, remote, {.mtu = 1024});
        b.connect(remote, local, {.mtu = 1024});
        EXPECT_EQ(a.device.set_share(local, share), std::nullopt);
        return local;
    }

    void write(Qpn qpn, std::uint32_t length, std::uint64_t id = 0) {
        a.qpn = qpn;
        a.post({.id = id, .operation = Operation::write, .rkey = b.key}, {a.sge(0, length)});
    }

    /// With more to send than any test has time for.
    Qpn backlogged(const Share& share, std::uint32_t length = 65536) {
        const Qpn qpn = open(share);
        for (int i = 0; i < 256; ++i) {
            write(qpn, length);
        }
        return qpn;
    }

    /// What each gets in the next millisecond, as a share of the link's payload.
    std::vector<double> shares(const std::vector<Qpn>& qpns) {
        constexpr double link_bytes = 1.25e6 * 1024 / (1024 + 82);
        const auto bytes = [&](Qpn qpn) {
            return static_cast<double>(a.device.query_qp(qpn)->acknowledged_bytes);
        };
        std::vector<double> gains(qpns.size());
        std::ranges::transform(qpns, gains.begin(), bytes);
        link.run_for(milliseconds(1));
        std::ranges::transform(qpns, gains, gains.begin(),
                               [&](Qpn qpn, double before) { return (bytes(qpn) - before) / link_bytes; });
        return gains;
    }
};

auto are_near(const std::vector<double>& expected) {
    return testing::Pointwise(testing::DoubleNear(0.015), expected);
}

TEST(Palos, QueuedQpsCanBeReweightedMovedAndDestroyed) {
    Rig rig;
    const Qpn x = rig.backlogged({one});
    const Qpn y = rig.backlogged({three});
    const Qpn z = rig.backlogged({.tenant = three, .weight = 2});
    EXPECT_THAT(rig.shares({x, y, z}), are_near({0.25, 0.25, 0.5}));

    ASSERT_EQ(rig.a.device.set_share(y, {.tenant = three, .weight = 4}), std::nullopt);
    EXPECT_THAT(rig.shares({x, y, z}), are_near({0.25, 0.5, 0.25}));

    ASSERT_EQ(rig.a.device.set_share(y, {one}), std::nullopt);
    EXPECT_THAT(rig.shares({x, y, z}), are_near({0.125, 0.125, 0.75}));

    ASSERT_EQ(rig.a.device.destroy_qp(z), std::errc{});
    EXPECT_THAT(rig.shares({x, y}), are_near({0.5, 0.5}));

    // It takes the destroyed QP's slot, and nothing else of it.
    const Qpn heir = rig.backlogged({.tenant = one, .weight = 2});
    EXPECT_THAT(rig.shares({x, y, heir}), are_near({0.25, 0.25, 0.5}));

    ASSERT_EQ(rig.a.device.modify_qp(x, {.state = QpState::reset}), std::errc{});
    ASSERT_EQ(rig.a.device.modify_qp(y, {.state = QpState::error}), std::errc{});
    EXPECT_THAT(rig.shares({heir}), are_near({1}));
}

TEST(Palos, SharesHoldAfterRandomChurn) {
    Rig rig;
    Random random{1};
    const auto any_share = [&] {
        return Share{static_cast<TenantId>(random.below(3)), random.chance(0.5),
                     static_cast<std::int32_t>(1 + random.below(max_weight))};
    };
    std::vector<Qpn> qpns(8);
    std::ranges::generate(qpns, [&] { return rig.backlogged(any_share()); });
    for (int step = 0; step < 1000; ++step) {
        Qpn& qpn = qpns[random.below(qpns.size())];
        if (random.chance(0.3)) {
            ASSERT_EQ(rig.a.device.destroy_qp(qpn), std::errc{});
            qpn = rig.backlogged(any_share(), random.chance(0.5) ? 64 : 65536);
        } else {
            ASSERT_EQ(rig.a.device.set_share(qpn, any_share()), std::nullopt);
        }
        const auto limit = random.chance(0.5) ? std::optional{mbps(100)} : std::nullopt;
        ASSERT_EQ(rig.a.device.set_tenant({"one", 1 + step, limit}), std::nullopt);
        rig.link.run_for(nanoseconds(static_cast<std::int64_t>(random.below(5000))));
        rig.a.poll();
    }
    for (const Qpn qpn : qpns) {
        ASSERT_EQ(rig.a.device.destroy_qp(qpn), std::errc{});
    }
    ASSERT_EQ(rig.a.device.set_tenant({"one", 1}), std::nullopt);

    const std::vector<Qpn> last{rig.backlogged({one}), rig.backlogged({three})};
    rig.link.run_for(milliseconds(1));
    EXPECT_THAT(rig.shares(last), are_near({0.25, 0.75}));
}

TEST(Palos, ARefusalLeavesThePolicyAsItWas) {
    Rig rig;
    Device& device = rig.a.device;
    const Qpn x = rig.backlogged({.tenant = one, .label = name_code("x")});
    const Qpn y = rig.backlogged({three});
    const auto apply = [&](const PolicyChange& change) { return apply_policy(device, {}, change); };

    for (const std::int32_t weight : {0, -1, 1001, INT32_MAX}) {
        const auto is_refused = Optional(HasSubstr("from 1 to 1000, found " + std::to_string(weight)));
        EXPECT_THAT(device.set_tenant({"one", weight, gbps(1)}), is_refused);
        EXPECT_THAT(device.set_tenant({"new", weight}), is_refused);
        EXPECT_THAT(device.set_share(x, {.tenant = three, .weight = weight}), is_refused);
        EXPECT_THAT(apply({.tenant = "one", .weight = weight}), is_refused);
        EXPECT_THAT(apply({.workload = "x", .weight = weight, .is_latency_sensitive = true}), is_refused);
    }
    EXPECT_THAT(apply({.workload = "x", .weight = (std::int64_t{1} << 32) + 1}),
                Optional(HasSubstr("found 4294967297")));
    EXPECT_THAT(device.set_tenant({"one", 9, Rate{1000}}), Optional(HasSubstr("at least 1Mbps")));
    EXPECT_THAT(device.set_share(x, {TenantId{3}}), Optional(HasSubstr("no tenant number 3")));
    EXPECT_THAT(device.set_share(0xabcdef, {}), Optional(HasSubstr("there is no QP")));
    EXPECT_THAT(apply({.tenant = "two", .weight = 2}), Optional(HasSubstr("has default, one, three")));
    EXPECT_THAT(apply({.workload = "z", .weight = 2}), Optional(HasSubstr("neither runs nor serves")));
    EXPECT_THAT(apply({.workload = "x", .weight = 2, .rate_limit = gbps(1)}),
                Optional(HasSubstr("not a workload")));

    EXPECT_EQ(device.tenants().all().size(), 3);
    const Share share = device.query_qp(x)->share;
    EXPECT_TRUE(share.tenant == one && share.weight == 1 && !share.is_latency_sensitive);
    EXPECT_THAT(rig.shares({x, y}), are_near({0.25, 0.75}));

    EXPECT_EQ(apply({.tenant = "one", .weight = 9}), std::nullopt);
    EXPECT_THAT(rig.shares({x, y}), are_near({0.75, 0.25}));
}

TEST(Palos, ChangesOnlyTheOrderAmongQps) {
    struct Seen {
        std::vector<Qpn> order;
        std::map<Qpn, std::vector<test::FrameBytes>> frames;
        std::map<Qpn, std::vector<std::tuple<std::uint64_t, Status, std::uint32_t>>> completions;
    };
    const auto run = [](const std::string& scheduler) {
        Rig rig{scheduler};
        Seen seen;
        std::vector<test::FrameBytes> captured;
        rig.link.capture = &captured;
        for (const Share& share : {Share{one}, Share{three, false, 5}, Share{three, true}}) {
            const Qpn qpn = rig.open(share);
            for (const std::uint32_t length : {0, 1, 64, 1024, 1025, 1500, 3, 65536, 64, 4097}) {
                rig.write(qpn, length, length);
            }
        }
        rig.settle();
        for (test::FrameBytes& bytes : captured) {
            // Ethernet, IPv4 and UDP come before the BTH, whose first word holds the opcode.
            constexpr std::size_t bth = 14 + 20 + 8;
            if (static_cast<wire::Opcode>(bytes[bth]) != wire::Opcode::acknowledge) {
                seen.order.push_back(wire::load<wire::Be32>(&bytes[bth + 4]).get() & 0xffffff);
                seen.frames[seen.order.back()].push_back(std::move(bytes));
            }
        }
        for (const Completion& done : rig.a.poll()) {
            seen.completions[done.qpn].emplace_back(done.id, done.status, done.length);
        }
        return seen;
    };
    const Seen baseline = run("round-robin");
    const Seen palos = run("palos");

    EXPECT_NE(palos.order, baseline.order);
    EXPECT_EQ(palos.frames.size(), 3);
    EXPECT_TRUE(palos.frames == baseline.frames);
    EXPECT_THAT(palos.completions, testing::Each(testing::Pair(testing::_, testing::SizeIs(10))));
    EXPECT_EQ(palos.completions.size(), 3);
    EXPECT_EQ(palos.completions, baseline.completions);
}

}  // namespace
}  // namespace spindrift::apps::workload
