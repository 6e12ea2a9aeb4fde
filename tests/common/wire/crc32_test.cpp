#include "common/wire/crc32.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include <gtest/gtest.h>

#include "common/core/random.hpp"
#include "common/wire/icrc_fours.hpp"

namespace spindrift::wire {
namespace {

constexpr std::size_t longest = 4096 + 256;
constexpr std::size_t alignments = 64;

std::vector<std::byte> random_bytes(std::size_t count, std::uint64_t seed) {
    Random random{seed};
    std::vector<std::byte> bytes(count);
    std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random.next()); });
    return bytes;
}

TEST(Crc32, TheLibraryGivesTheStandardCheckValue) {
    EXPECT_EQ(~library_crc32.update(crc_start, reinterpret_cast<const std::byte*>("123456789"), 9),
              0xcbf43926);
}

TEST(Crc32, TheWidestThatTheCpuHasIsChosen) {
    EXPECT_STREQ(crc32.name, native_crc32s().empty() ? library_crc32.name : native_crc32s().back().name);
}

class FoldingCrc32 : public testing::TestWithParam<std::size_t> {
protected:
    void SetUp() override {
        if (GetParam() >= native_crc32s().size()) {
            GTEST_SKIP() << "this CPU has no such instructions";
        }
        folding = &native_crc32s()[GetParam()];
    }

public:
    const Crc32* folding = nullptr;
};

INSTANTIATE_TEST_SUITE_P(Widths, FoldingCrc32, testing::Values(0, 1));

TEST_P(FoldingCrc32, MatchesTheLibraryAtEveryLengthAndAlignment) {
    const auto data = random_bytes(longest + alignments, 1);
    const auto mask = random_bytes(Crc32::mask_length, 2);
    for (std::size_t length = 0; length <= longest; ++length) {
        for (std::size_t offset = 0; offset < alignments; ++offset) {
            const auto state = static_cast<CrcState>(mix(length * alignments + offset));
            const std::byte* at = &data[offset];
            ASSERT_EQ(folding->update(state, at, length), library_crc32.update(state, at, length))
                << length << " bytes at " << offset;
            if (length >= 48) {
                ASSERT_EQ(folding->masked(mask.data(), at, length),
                          library_crc32.masked(mask.data(), at, length))
                    << length << " masked bytes at " << offset;
            }
        }
    }
}

TEST(Crc32, FourAtOnceAreWhatTheLibraryGivesForEach) {
    const auto data = random_bytes(longest, 5);
    const auto mask = random_bytes(Crc32::mask_length, 6);
    std::array<const std::byte*, 9> inputs{};
    std::ranges::generate(inputs, [next = data.data()]() mutable { return next += 401; });
    std::size_t compared = 0;
    for (std::size_t length = 48; length <= Crc32::short_length + 16; ++length) {
        std::array<CrcState, inputs.size()> crcs{};
        const std::size_t count = masked_by_fours(mask.data(), inputs, 3, length, crcs.data());
        for (std::size_t index = 0; index < count; ++index, ++compared) {
            ASSERT_EQ(crcs[index], library_crc32.masked(mask.data(), inputs[index] + 3, length))
                << length << " bytes";
        }
    }
    EXPECT_EQ(compared > 0, std::string_view{crc32.name} == "vpclmulqdq-512");
}

TEST_P(FoldingCrc32, CopiesExactlyItsBytesAtEveryLengthAndAlignment) {
    const auto data = random_bytes(longest + alignments, 3);
    const auto background = random_bytes(longest + 2 * alignments, 4);
    for (std::size_t length = 0; length <= longest; ++length) {
        for (std::size_t from = 0; from < alignments; ++from) {
            // Over any 64 lengths in a row, every pair of alignments occurs.
            const std::size_t to = (from + length + length / alignments) % alignments;
            auto expected = background;
            auto copied = background;
            ASSERT_EQ(folding->copy(7, &copied[to], &data[from], length),
                      library_crc32.copy(7, &expected[to], &data[from], length));
            ASSERT_EQ(std::memcmp(copied.data(), expected.data(), copied.size()), 0)
                << length << " bytes from " << from << " to " << to;
        }
    }
}

}  // namespace
}  // namespace spindrift::wire
