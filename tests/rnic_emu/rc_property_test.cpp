// RC's promise under a hostile link: every message once, in order and intact. A seed replays any failure.
#include <utility>

#include <gtest/gtest.h>

#include "rnic_emu/recovery/schemes/fasr/fasr.hpp"
#include "rnic_emu/recovery/schemes/irn.hpp"
#include "rnic_emu/recovery/schemes/nic_sr.hpp"
#include "tests/rnic_emu/support/pair.hpp"

namespace spindrift::rnic {
namespace {

constexpr std::uint64_t counter_address = 0;
constexpr std::size_t messages_each_way = 40;

struct Sizes {
    std::uint32_t mtu;
    std::uint32_t most_packets;  ///< Of one message.
};

/// One direction's messages, and what they must do. Each has memory of its own on both nodes.
class Traffic {
public:
    Traffic(test::Node& from, test::Node& to, Random& random, Sizes sizes, std::uint64_t& free_address)
        : from_(from), to_(to), counter_(wire::load<std::uint64_t>(&to.memory.bytes[counter_address])) {
        for (std::uint64_t id = 0; id < messages_each_way; ++id) {
            messages_.push_back(draw(id, random, sizes, free_address));
        }
    }

    /// Receives come late and one at a time, so that senders meet RNR.
    void post_some(Random& random) {
        if (next_send_ < messages_.size() && random.chance(0.5)) {
            const Message& message = messages_[next_send_++];
            from_.post(message.request, message.local);
        }
        if (next_receive_ < messages_.size() && random.chance(0.5)) {
            if (const Message& message = messages_[next_receive_++]; message.takes_receive()) {
                to_.post_receive(message.request.id, message.remote);
            }
        }
    }

    void on_sent(const Completion& completion) {
        while (!messages_.at(sent_).request.signalled && completion.status == Status::success) {
            ++sent_;
        }
        const Message& message = messages_.at(sent_++);
        ASSERT_EQ(completion.status, Status::success);
        ASSERT_EQ(completion.id, message.request.id);
        ASSERT_EQ(completion.operation, message.request.operation);
        check_data(message);
    }

    void on_received(const Completion& completion) {
        while (!messages_.at(received_).takes_receive()) {
            check_placed(messages_[received_++]);
        }
        const Message& message = messages_.at(received_++);
        ASSERT_EQ(completion.status, Status::success);
        ASSERT_EQ(completion.id, message.request.id);
        ASSERT_EQ(completion.length, message.data.size());
        ASSERT_EQ(completion.has_immediate ? std::optional{completion.immediate} : std::nullopt,
                  message.request.immediate);
        check_data(message);
    }

    /// A program may poll a message's last byte instead of a completion.
    void check_last_bytes() {
        for (Message& message : std::span{messages_}.first(next_send_)) {
            if (message.last_byte != nullptr && *message.last_byte == message.data.back()) {
                message.last_byte = nullptr;
                check_data(message);
            }
        }
    }

    bool is_done() const { return sent_ == messages_.size() && received_ == messages_.size(); }

    /// Makes `from` and `to`, copies of the memories from before, what the memories must now be.
    void apply(std::vector<std::byte>& from, std::vector<std::byte>& to) const {
        for (const Message& message : messages_) {
            auto next = message.data.begin();
            for (const Sge& sge : message.fetches() ? message.local : message.remote) {
                std::copy_n(next, sge.length, (message.fetches() ? from : to).data() + sge.address);
                next += sge.length;
            }
        }
        wire::store(&to[counter_address], counter_);
    }

private:
    struct Message {
        SendRequest request;
        std::vector<Sge> local;
        std::vector<Sge> remote;
        std::vector<std::byte> data;
        /// Until it has changed, unless it was right from the start.
        const std::byte* last_byte = nullptr;

        bool fetches() const { return request.operation >= Operation::read; }
        bool takes_receive() const { return request.operation == Operation::send || request.immediate; }
    };

    static std::vector<Sge> scatter(const test::Node& node, std::uint32_t length, std::size_t pieces,
                                    Random& random, std::uint64_t& free_address) {
        std::vector<Sge> sges;
        for (; pieces > 0; --pieces) {
            const auto piece = pieces == 1 ? length : static_cast<std::uint32_t>(random.below(length + 1));
            sges.push_back(node.sge(free_address, piece));
            free_address += piece + random.below(5);
            length -= piece;
        }
        return sges;
    }

    static std::vector<std::byte> gather(test::Node& node, const std::vector<Sge>& sges) {
        std::vector<std::byte> data;
        for (const Sge& sge : sges) {
            std::ranges::copy(node.bytes(sge.address, sge.length), std::back_inserter(data));
        }
        return data;
    }

    Message draw(std::uint64_t id, Random& random, Sizes sizes, std::uint64_t& free_address) {
        // The last is a signalled SEND, so that both sides can tell when all is done.
        const bool is_last = id + 1 == messages_each_way;
        const auto operation = is_last ? Operation::send : static_cast<Operation>(random.below(5));
        const bool is_atomic = operation > Operation::read;
        const std::array<std::uint64_t, 4> lengths{
            0, random.below(64), sizes.mtu * random.below(4),
            random.below(std::uint64_t{sizes.mtu} * sizes.most_packets)};
        const auto length = static_cast<std::uint32_t>(is_atomic ? 8 : lengths[random.below(4)]);

        Message message{.request = {.id = id,
                                    .operation = operation,
                                    .rkey = to_.key,
                                    .signalled = is_last || random.chance(0.7),
                                    .fenced = random.chance(0.1)},
                        .local = scatter(from_, length, 1 + random.below(4), random, free_address),
                        .remote = scatter(to_, length, operation == Operation::send ? 1 + random.below(4) : 1,
                                          random, free_address)};
        message.request.remote_address = is_atomic ? counter_address : message.remote[0].address;
        if (!message.fetches() && random.chance(0.4)) {
            message.request.immediate = static_cast<std::uint32_t>(random.next());
        }
        message.data = message.fetches() ? gather(to_, message.remote) : gather(from_, message.local);
        if (is_atomic) {
            // One that ran twice, or out of turn, would change what the later ones find.
            wire::store(message.data.data(), counter_);
            message.request.swap_or_add = random.next();
            message.request.compare = counter_ + random.below(2);
            if (operation == Operation::fetch_add) {
                counter_ += message.request.swap_or_add;
            } else if (message.request.compare == counter_) {
                counter_ = message.request.swap_or_add;
            }
        }
        const Sge& last = (message.fetches() ? message.local : message.remote).back();
        if (last.length > 0) {
            const std::byte& byte =
                (message.fetches() ? from_ : to_).memory.bytes[last.address + last.length - 1];
            message.last_byte = byte != message.data.back() ? &byte : nullptr;
        }
        return message;
    }

    void check_data(const Message& message) {
        ASSERT_TRUE((message.fetches() ? gather(from_, message.local) : gather(to_, message.remote)) ==
                    message.data)
            << "message " << message.request.id;
    }

    void check_placed(const Message& message) {
        if (!message.fetches()) {
            check_data(message);
        }
    }

    test::Node& from_;
    test::Node& to_;
    std::uint64_t counter_;
    std::vector<Message> messages_;
    std::size_t next_send_ = 0;
    std::size_t next_receive_ = 0;
    std::size_t sent_ = 0;
    std::size_t received_ = 0;
};

template <typename T>
T pick(Random& random, std::initializer_list<T> choices) {
    return std::data(choices)[random.below(choices.size())];
}

Settings draw_settings(Random& random, const std::string& recovery) {
    using namespace recovery;
    Settings settings{.ack_every = pick<std::uint32_t>(random, {1, 3, 16, 1000}),
                      .window = pick<std::uint32_t>(random, {0, 0, 1, 5, 32}),
                      .ack_timeout = microseconds(50),
                      .recovery = recovery,
                      .round_trip = microseconds(2),
                      .reorder_packets = pick<std::uint32_t>(random, {0, 4, 8192, 8192, 8192})};
    const auto pool = [&] { return pick<std::optional<std::uint32_t>>(random, {0, 1, 3, {}, {}}); };
    settings.schemes.of<NicSr::Settings>() = {pick<std::uint32_t>(random, {64, 4096})};
    settings.schemes.of<Irn::Settings>() = {
        pick(random, {Irn::Place::chip, Irn::Place::host}), {}, microseconds(15), microseconds(30)};
    settings.schemes.of<Fasr::Settings>() = {
        pool(), pool(), {}, pick(random, {microseconds(1), milliseconds(10)})};
    return settings;
}

void choose_schemes(Settings& settings, std::uint64_t seed) {
    settings.scheduler = seed % 3 == 0 ? "palos" : "round-robin";
    if (seed % 4 == 1) {
        const std::vector<std::string>& controls = congestion::kinds().names();
        settings.congestion_control = controls[seed / 4 % controls.size()];
        settings.entropy = seed % 8 == 1 ? "reps" : "fixed";
    }
    // A limit that binds, so that the QP is also held back and released.
    settings.tenants = {{"default", 1, seed % 9 == 0 ? std::optional{gbps(10)} : std::nullopt}};
}

void run(std::uint64_t seed, const std::string& recovery, Counters& total) {
    Random random{seed};
    const auto mtu = pick<std::uint32_t>(random, {256, 256, 512, 1024, 2048, 4096});
    const Sizes sizes{mtu, mtu == 256 && random.chance(0.4) ? 150U : 6U};
    Settings settings = draw_settings(random, recovery);
    choose_schemes(settings, seed);
    test::Pair pair{{.rnic = settings,
                     .ipv6 = random.chance(0.3),
                     .vlan = random.chance(0.3) ? std::optional<std::uint16_t>{7} : std::nullopt,
                     .rate = random.chance(0.5) ? std::optional{gbps(25)} : std::nullopt,
                     .memory_size = messages_each_way * 2 * (mtu * sizes.most_packets + 128)},
                    seed};
    const auto near_wrap = [&] {
        return Psn{random.chance(0.5) ? 0xffffff - random.below(60) : random.next()};
    };
    pair.connect({.send_psn = near_wrap(),
                  .receive_psn = near_wrap(),
                  .mtu = mtu,
                  .reads = pick<std::uint8_t>(random, {1, 2, 16})});
    const auto rate = [&] { return pick(random, {0.0, 0.01, 0.05}); };
    const test::Impairments impairments{.loss = rate(),
                                        .duplication = rate(),
                                        .reordering = rate(),
                                        .corruption = rate(),
                                        .burst_loss = rate() / 10};

    auto expected_a = pair.a.memory.bytes;
    auto expected_b = pair.b.memory.bytes;
    std::uint64_t free_address = 8;
    Traffic forward{pair.a, pair.b, random, sizes, free_address};
    Traffic backward{pair.b, pair.a, random, sizes, free_address};
    const auto check_completions = [&] {
        for (const Completion& done : pair.a.poll()) {
            done.operation >= Operation::receive ? backward.on_received(done) : forward.on_sent(done);
        }
        for (const Completion& done : pair.b.poll()) {
            done.operation >= Operation::receive ? forward.on_received(done) : backward.on_sent(done);
        }
        if (recovery != "nic-sr") {
            forward.check_last_bytes();
            backward.check_last_bytes();
        }
        return testing::Test::HasFailure() || (forward.is_done() && backward.is_done());
    };
    std::uint64_t last_thirds = 0;
    std::uint64_t steps = 0;
    Time clean_until;
    for (const Time limit = Time{} + seconds(1); !check_completions() && pair.link.now() < limit;) {
        // Every third timeout gets a clean link, or bad luck alone would at times use up a QP's retries.
        const std::uint64_t thirds =
            pair.a.device.counters().timeouts / 3 + pair.b.device.counters().timeouts / 3;
        if (std::exchange(last_thirds, thirds) != thirds) {
            clean_until = pair.link.now() + microseconds(300);
        }
        pair.link.impairments = pair.link.now() < clean_until ? test::Impairments{} : impairments;
        if (seed % 6 == 0) {
            const auto step = static_cast<std::int32_t>(++steps % 64);
            pair.a.device.set_share(pair.a.qpn, {.is_latency_sensitive = step < 32, .weight = step + 1});
        }
        forward.post_some(random);
        backward.post_some(random);
        pair.link.run_until(check_completions, nanoseconds(pick<std::int64_t>(random, {0, 100, 3000})));
    }
    ASSERT_TRUE(forward.is_done() && backward.is_done());

    // Stragglers must change nothing, and no byte outside the messages may have changed.
    pair.settle();
    forward.apply(expected_a, expected_b);
    backward.apply(expected_b, expected_a);
    ASSERT_TRUE(pair.a.memory.bytes == expected_a && pair.b.memory.bytes == expected_b);
    ASSERT_TRUE(pair.a.poll().empty() && pair.b.poll().empty());
    ASSERT_EQ(pair.a.device.counters().qp_errors + pair.b.device.counters().qp_errors, 0);
    ASSERT_EQ(pair.a.device.counters().recovery_gaps_open + pair.b.device.counters().recovery_gaps_open, 0);
    ASSERT_EQ(pair.pool.in_use(), 0);
    merge_counters(total, pair.a.device.counters());
}

class RcProperty : public testing::TestWithParam<std::string> {};

TEST_P(RcProperty, EveryMessageArrivesOnceInOrderAndIntact) {
    const char* wanted = std::getenv("SPINDRIFT_SEEDS");
    const std::uint64_t seeds = wanted != nullptr ? std::stoull(wanted) : 500;
    Counters total;
    for (std::uint64_t seed = 1; seed <= seeds && !HasFailure(); ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        run(seed, GetParam(), total);
    }
    // The runs are worth something only if they met every kind of trouble.
    for (const std::uint64_t count :
         {total.timeouts, total.naks_received, total.rnr_naks_received, total.duplicate_packets,
          total.out_of_sequence_packets, total.icrc_errors}) {
        EXPECT_GT(count, seeds / 2);
    }
    EXPECT_EQ(total.reorder_peak_bytes > 0, GetParam() != "gbn");
    EXPECT_EQ(total.recovery_pool_exhausted > seeds / 2, GetParam() == "fasr");
}

INSTANTIATE_TEST_SUITE_P(EveryScheme, RcProperty, testing::Values("gbn", "nic-sr", "irn", "fasr"));

}  // namespace
}  // namespace spindrift::rnic
