#include "common/config/value.hpp"

#include <gmock/gmock.h>

#include "common/config/text.hpp"
#include "common/core/random.hpp"

namespace spindrift::config {
namespace {

using testing::HasSubstr;

template <typename T>
T read(Scalar scalar) {
    return Format<T>::read({std::move(scalar), "/etc/spindrift"});
}

template <typename T>
std::string refusal(const Scalar& scalar) {
    try {
        read<T>(scalar);
    } catch (const BadValue& bad) {
        return bad.hint;
    }
    ADD_FAILURE() << to_toml(scalar) << " was accepted";
    return "";
}

TEST(ConfigValue, DurationsAreExact) {
    EXPECT_EQ(read<Duration>("1us"), microseconds(1));
    EXPECT_EQ(read<Duration>("0.001ms"), microseconds(1));
    EXPECT_EQ(read<Duration>("1.5 \u00b5s"), nanoseconds(1500));
    EXPECT_EQ(read<Duration>("0.01ns").ticks, 1);
    EXPECT_EQ(read<Duration>("1e-06s"), microseconds(1));
    EXPECT_THAT(refusal<Duration>("1e-300s"), HasSubstr("0.01ns"));
    EXPECT_THAT(refusal<Duration>("1e300s"), HasSubstr("365d"));
    EXPECT_EQ(read<Duration>("2min"), seconds(120));
    EXPECT_EQ(read<Duration>("0"), Duration{});
    EXPECT_THAT(refusal<Duration>("0.001ns"), HasSubstr("0.01ns"));
    EXPECT_THAT(refusal<Duration>(5), HasSubstr("units"));
    EXPECT_THAT(refusal<Duration>("-1s"), HasSubstr("negative"));
}

TEST(ConfigValue, AKilobyteIsAThousandBytes) {
    EXPECT_EQ(read<Bytes>("100KB").count, 100'000);
    EXPECT_EQ(read<Bytes>("100kB").count, 100'000);
    EXPECT_EQ(read<Bytes>("1.5MiB").count, 1'572'864);
    EXPECT_EQ(read<Bytes>(4096).count, 4096);
    EXPECT_THAT(refusal<Bytes>("9M"), HasSubstr("MiB"));
    EXPECT_THAT(refusal<Bytes>("1,000KB"), HasSubstr("comma"));
    EXPECT_THAT(refusal<Bytes>("0.5B"), HasSubstr("multiple"));
}

TEST(ConfigValue, BitsAndBytesAreNeverConfused) {
    EXPECT_EQ(read<Rate>("2.5Gbps"), mbps(2500));
    EXPECT_EQ(read<Rate>("100 gb/s"), gbps(100));
    EXPECT_THAT(refusal<Rate>("100GBps"), HasSubstr("Gbps"));
    EXPECT_THAT(refusal<Rate>("100GB/s"), HasSubstr("Gbps"));
    EXPECT_THAT(refusal<Bytes>("9Mb"), HasSubstr("MB"));
}

TEST(ConfigValue, OverflowIsRefused) {
    EXPECT_THAT(refusal<Duration>("184467440737s"), HasSubstr("365d"));
    EXPECT_THAT(refusal<Bytes>("16777216TiB"), HasSubstr("the most"));
    EXPECT_THAT(refusal<Bytes>(std::string(100, '9')), HasSubstr("the most"));
    EXPECT_THAT(refusal<Rate>("0Gbps"), HasSubstr("the least"));
    EXPECT_THAT(refusal<std::uint8_t>(256), HasSubstr("range"));
    EXPECT_THAT(refusal<std::uint64_t>(-1), HasSubstr("negative"));
}

TEST(ConfigValue, WhatIsWrittenReadsBackTheSame) {
    Random random{1};
    for (int i = 0; i < 10'000; ++i) {
        const std::uint64_t count =
            (random.below(1000) + 1) * std::array{1, 100, 1000, 1024, 1'000'000'000}[i % 5];
        const Duration span{static_cast<std::int64_t>(count)};
        ASSERT_EQ(read<Duration>(Format<Duration>::write(span)), span);
        ASSERT_EQ(read<Bytes>(Format<Bytes>::write({count})), Bytes{count});
        ASSERT_EQ(read<Rate>(Format<Rate>::write({count + 1000})), Rate{count + 1000});
    }
    EXPECT_EQ(spell(mebibytes(9)), "\"9MiB\"");
    EXPECT_EQ(spell(1.0), "1.0");
}

TEST(ConfigValue, APathIsRelativeToItsFile) {
    EXPECT_EQ(read<std::filesystem::path>("./flows.txt"), "/etc/spindrift/flows.txt");
    EXPECT_EQ(read<std::filesystem::path>("/flows.txt"), "/flows.txt");
}

TEST(ConfigValue, TextStaysText) {
    EXPECT_EQ(quote("a\"b\\\x1b[0m\n"), R"("a\"b\\\u001b[0m\u000a")");
    EXPECT_EQ(printable("caf\xe9 caf\u00e9"), "caf\ufffd caf\u00e9");
    EXPECT_THAT(refusal<std::string>("two\nlines"), HasSubstr("control"));
}

}  // namespace
}  // namespace spindrift::config
