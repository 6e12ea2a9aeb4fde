#include <algorithm>

#include <gtest/gtest.h>

#include "common/core/heap_pool.hpp"

namespace spindrift {
namespace {

TEST(PacketPool, CountsWhatIsOut) {
    HeapPool pool;
    std::vector<Packet> packets;
    for (std::uint32_t length = 1; length <= 300; ++length) {
        packets.push_back(pool.allocate(length));
        ASSERT_EQ(packets.back().length(), length);
    }
    EXPECT_EQ(pool.in_use(), 300);
    pool.release(packets.back());
    packets.pop_back();
    EXPECT_EQ(pool.in_use(), 299);
    pool.release(packets);
    EXPECT_EQ(pool.in_use(), 0);
}

TEST(PacketPool, GivesNullWhenEmptyAndRecovers) {
    HeapPool pool{2000};
    EXPECT_FALSE(pool.allocate(2001));
    pool.flush();
    pool.set_limit(1);
    const Packet only = pool.allocate(64);
    EXPECT_FALSE(pool.allocate(64));
    pool.release(only);
    EXPECT_TRUE(pool.allocate(64));
}

TEST(PacketPool, ACopyOfAnElidedPacketIsElided) {
    HeapPool pool;
    const Packet original = pool.allocate(54);
    std::ranges::fill(original.stored(), std::byte{9});
    original.set_elided_length(54, 4154);
    const Packet copy = pool.copy(original);
    EXPECT_TRUE(copy.is_elided());
    EXPECT_EQ(copy.length(), 4154);
    EXPECT_TRUE(std::ranges::equal(copy.stored(), original.stored()));
}

}  // namespace
}  // namespace spindrift
