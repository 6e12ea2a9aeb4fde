#include "switch/balance/balancer.hpp"

#include <gmock/gmock.h>

#include "switch/balance/plugin.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using namespace switching;

/// Numbers the packets of each call from `First`, so that calls, parts and order all show.
template <PortId First>
struct Counting {
    static constexpr std::string_view name = First == 10 ? "tens" : "twenties";

    explicit Counting(const SchemeSetup& /*setup*/) {}

    void choose(Time /*now*/, PortId /*ingress*/, std::span<Transit> transits) {
        PortId number = First;
        for (Transit& transit : transits) {
            transit.egress = number++;
        }
    }
};

TEST(Balancer, CallsEachClasssSchemeOnceWithItsPacketsInOrder) {
    Settings settings = bridge_of(1);
    HeapPool pool;
    const auto shard = make_shard(settings, 0, pool);
    Context context{settings, 0, pool};
    Egress egress{settings, {}, context, *shard};
    settings.load_balancer = "twenties";
    settings.class_balancers = {{8, "tens"}, {9, "tens"}, {10, "twenties"}};
    scheme::enlist<Counting<10>>();
    scheme::enlist<Counting<20>>();
    Balancer balancer{{settings, context, egress}};

    std::vector<FrameBytes> frames;
    for (const std::uint8_t dscp : std::array<std::uint8_t, 5>{8, 0, 9, 10, 8}) {
        frames.push_back(roce_frame({.traffic_class = wire::traffic_class(dscp, wire::Ecn::ect0)}));
    }
    std::vector<Transit> transits;
    transits.reserve(frames.size());
    for (FrameBytes& frame : frames) {
        transits.push_back({.frame = parsed(frame)});
    }
    balancer.choose(Time{}, 0, transits);

    std::vector<PortId> chosen;
    for (const FrameBytes& frame : frames) {
        const auto is_it = [&](const Transit& transit) { return transit.frame.data == frame.data(); };
        chosen.push_back(std::ranges::find_if(transits, is_it)->egress);
    }
    EXPECT_EQ(chosen, (std::vector<PortId>{10, 20, 11, 21, 12}));
}

struct Impostor : Counting<10> {
    static constexpr std::string_view name = "impostor";
    static constexpr wire::PathTag::Kind tag_kind{2};

    using Counting::Counting;
};

TEST(Balancer, CannotTakeTheNameOrTheTagOfAnother) {
    scheme::Registry<BalancerKind>& registry = balancers();
    const std::size_t count = registry.names().size();
    EXPECT_THAT([] { scheme::enlist<Ecmp>(); },
                testing::ThrowsMessage<scheme::Conflict>(R"(the load balancer "ecmp" exists already)"));
    EXPECT_THAT([] { scheme::enlist<Impostor>(); },
                testing::ThrowsMessage<scheme::Conflict>(
                    R"(the load balancer "impostor" wants path tag 2, which the load balancer "gemma" has)"));
    EXPECT_EQ(registry.names().size(), count);
}

}  // namespace
}  // namespace spindrift::test
