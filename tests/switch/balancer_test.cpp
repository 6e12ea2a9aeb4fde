#include "switch/balance/balancer.hpp"

#include "examples/round_robin.hpp"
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
    BalancerOf<Counting<10>, Counting<20>> balancer{{settings, context, egress}};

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

TEST(Balancer, TheExampleSendsRequestsOverTheLivePathsInTurn) {
    Settings settings = bridge_of(1);
    HeapPool pool;
    const auto shard = make_shard(settings, 0, pool);
    Context context{settings, 0, pool};
    Egress egress{settings, {}, context, *shard};
    settings.load_balancer = "round-robin";
    BalancerOf<Ecmp, RoundRobin> balancer{{settings, context, egress}};
    const Paths paths{.all = {4, 5, 6}, .live = {4, 6}};
    FrameBytes request = roce_frame({});
    std::vector<Transit> transits(3, {.frame = parsed(request), .paths = &paths});

    balancer.choose(Time{}, 0, transits);

    EXPECT_EQ((std::array{transits[0].egress, transits[1].egress, transits[2].egress}),
              (std::array<PortId, 3>{4, 6, 4}));
}

}  // namespace
}  // namespace spindrift::test
