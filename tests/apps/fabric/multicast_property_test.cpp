// Ordinary QPs in a group, over real switches and lossy links. A seed replays any failure.
#include <gtest/gtest.h>

#include "common/driver/virtual/virtual_driver.hpp"
#include "rnic_emu/group/groups.hpp"
#include "tests/apps/fabric/sharded_switch.hpp"
#include "tests/support/frames.hpp"

namespace spindrift::test {
namespace {

using namespace rnic;

constexpr Rate rate = gbps(10);
constexpr std::uint32_t slot_size = 4096;
constexpr std::uint32_t message_count = 40;
constexpr NodeId spines = 2;
/// Every registration is over by then.
constexpr Duration first_post = milliseconds(100);

/// A device whose client acts after every call, as a host's does.
class Member final : public Engine {
public:
    Member(const Settings& settings, const PortSettings& port, PacketPool& pool, std::uint64_t seed)
        : Engine(1), device(settings, port, {}, pool, {.seed = seed, .min_cm_interval = {}}) {}

    void receive(Time now, PortId port, std::span<Packet> burst) override {
        device.receive(now, port, burst);
        poll();
    }
    std::size_t transmit(Time now, PortId port, std::span<Packet> room) override {
        return device.transmit(now, port, room);
    }
    Time next_departure(PortId port) const override { return device.next_departure(port); }
    void advance(Time now) override {
        device.advance(now);
        poll();
    }
    Time next_deadline() const override { return std::min(device.next_deadline(), groups.next_deadline()); }
    void set_link(Time /*now*/, PortId /*port*/, bool /*up*/) override {}
    void set_rate(PortId /*port*/, std::optional<Rate> /*rate*/) override {}

    void poll() {
        groups.poll();
        for (std::array<Completion, 1> room{}; device.poll_cq(cq, room) > 0;) {
            on_completion(room[0]);
        }
        wake(0);
    }

    LocalMemory local;
    Device device;
    Groups groups{device};
    GroupChannel events;
    GroupId group = 0;
    /// A slot for each message.
    std::vector<std::byte> memory = std::vector<std::byte>(std::size_t{slot_size} * message_count);
    std::uint64_t base = LocalMemory::address_of(memory.data());
    PdId pd = *device.allocate_pd(local);
    CqId cq = *device.create_cq(1024);
    Key key = *device.register_memory({pd, base, memory.size(), Access::all});
    Qpn qpn = *device.create_qp({pd, cq, cq});
    std::function<void(const Completion&)> on_completion;
    /// The messages that it has been told of, and how many receives it has posted.
    std::vector<std::uint32_t> received;
    std::uint32_t receives = 0;
};

struct Message {
    std::size_t source;
    Operation operation;
    bool has_immediate;
    FrameBytes bytes;

    bool is_announced() const { return operation == Operation::send || has_immediate; }
};

/// In a `race`, members post without regard to each other. A `cut` takes a spine's links away in
/// mid-transfer.
struct Trouble {
    bool race = false;
    bool cut = false;
    /// Every leaf then knows all members, where otherwise only the leader's does.
    bool is_declared = false;
};

class Trial {
public:
    Trial(std::uint64_t seed, Trouble trouble)
        : seed_(seed), trouble_(trouble), random_(seed), driver_(make_virtual_driver(2048)) {
        build();
        draw_messages();
    }

    ~Trial() {
        driver_->stop();
        members_.clear();
        switches_.clear();
        EXPECT_EQ(driver_->close(), 0) << "packets leaked";
    }

    switching::Counters run() {
        driver_->start();
        enrol();
        driver_->run_until(Time{} + first_post);
        post_turn();
        EXPECT_TRUE(run_until([&] { return completed_ == message_count || testing::Test::HasFailure(); }))
            << "stuck after " << completed_ << " messages";
        for (std::size_t index = 0; index < members_.size(); ++index) {
            std::vector<std::uint32_t> expected = announced_to(index);
            if (trouble_.race) {
                expected = first_heard_;
                std::erase_if(expected,
                              [&](std::uint32_t number) { return messages_[number].source == index; });
            }
            EXPECT_EQ(members_[index]->received, expected) << "member " << index;
        }
        switching::Snapshot total;
        std::ranges::for_each(switches_, [&](const auto& each) { total.merge(each->snapshot()); });
        EXPECT_EQ(total.drops.buffer_full, 0);
        return total.counters;
    }

private:
    wire::IpAddress address_of(std::size_t leaf, std::size_t host) const {
        return ip(
            (is_ipv6_ ? "2001:db8:" + std::to_string(leaf) + "::" : "198.18." + std::to_string(leaf) + '.') +
            std::to_string(10 + host));
    }
    std::uint8_t length_of(std::uint8_t in_ipv4) const {
        return static_cast<std::uint8_t>(in_ipv4 + (is_ipv6_ ? 96 : 0));
    }

    std::vector<Fault> draw_faults() {
        const double chance = std::array{0.0, 0.0, 0.003, 0.015}[random_.below(4)];
        return {{.name = "loss", .effect = Loss{chance}},
                {.name = "corrupt", .effect = Corrupt{chance / 4}},
                {.name = "duplicate", .effect = Duplicate{chance / 2}},
                {.name = "delay", .effect = Delay{microseconds(3), chance / 2}}};
    }

    PortId add_port(switching::Settings& settings, switching::PortRole role,
                    const wire::MacAddress& peer) const {
        const std::size_t id = settings.ports.size();
        settings.ports.push_back({.name = std::to_string(id),
                                  .role = role,
                                  .shard = static_cast<switching::ShardId>(id % shards_),
                                  .rate = rate,
                                  .mtu = 1500,
                                  .peer_mac = peer});
        return static_cast<PortId>(id);
    }

    void link(CableEnd a, CableEnd b) {
        cables_.push_back({a, b, rate, nanoseconds(static_cast<std::int64_t>(500 + random_.below(2000))),
                           draw_faults(), draw_faults()});
    }

    /// One switch, or a few leaves below two spines. Switches are the first nodes, and the spines the last of
    /// those.
    void build() {
        const auto leaves = static_cast<NodeId>(1 + random_.below(3));
        std::vector<switching::Settings> settings(leaves > 1 ? leaves + spines : 1);
        Settings rnic{.ack_every = 1U << random_.below(5),
                      .window = random_.chance(0.5) ? 0U : 16U,
                      .ack_timeout = microseconds(300)};
        for (NodeId leaf = 0; leaf < leaves; ++leaf) {
            const std::uint64_t hosts = (leaves > 1 ? 1 : 2) + random_.below(3);
            std::vector<PortId> ups;
            for (NodeId spine = leaves; spine < settings.size(); ++spine) {
                ups.push_back(add_port(settings[leaf], switching::PortRole::fabric,
                                       mac(static_cast<std::uint16_t>(spine))));
                link({leaf, ups.back()}, {spine, add_port(settings[spine], switching::PortRole::fabric,
                                                          mac(static_cast<std::uint16_t>(leaf)))});
            }
            if (!ups.empty()) {
                settings[leaf].routes.push_back({prefix(is_ipv6_ ? "::/0" : "0.0.0.0/0"), ups});
            }
            hosts_of_first_leaf_ = leaf == 0 ? hosts : hosts_of_first_leaf_;
            for (std::size_t host = 0; host < hosts; ++host) {
                const auto node = static_cast<NodeId>(settings.size() + members_.size());
                const wire::IpPrefix own{address_of(leaf, host), length_of(32)};
                const wire::IpAddress gateway = address_of(leaf, 90);
                const PortId port = add_port(settings[leaf], switching::PortRole::host,
                                             mac(static_cast<std::uint16_t>(node)));
                settings[leaf].routes.push_back({own, {port}});
                for (NodeId spine = leaves; spine < settings.size(); ++spine) {
                    settings[spine].routes.push_back({own, {static_cast<PortId>(leaf)}});
                }
                const PortSettings host_port{
                    .mac = mac(static_cast<std::uint16_t>(node)),
                    .addresses = {own},
                    .gateways = {gateway},
                    .rate = rate,
                    .neighbours = {{gateway, mac(static_cast<std::uint16_t>(leaf))}}};
                rnic.recovery = random_.chance(selective_share_) ? "fasr" : "gbn";
                members_.push_back(
                    std::make_unique<Member>(rnic, host_port, driver_->resources(node).pool, random_.next()));
                driver_->add(node, *members_.back());
                link({node, 0}, {leaf, port});
            }
        }
        if (trouble_.cut && leaves > 1) {
            plan_cuts(leaves);
        }
        for (const auto& member : members_) {
            group_.members.push_back({member->device.port().settings().addresses[0].address, member->qpn,
                                      member->base, member->key});
        }
        for (NodeId node = 0; node < settings.size(); ++node) {
            // The first tree goes through the first spine.
            if (trouble_.is_declared && node <= leaves) {
                settings[node].groups.push_back({group_, {}, node < leaves});
            }
            settings[node].mac = mac(static_cast<std::uint16_t>(node));
            settings[node].cepheus.prefixes = {{group_address_, length_of(32)}};
            switches_.push_back(std::make_unique<ShardedSwitch>(settings[node], driver_->resources(node).pool,
                                                                random_.next()));
            driver_->add(node, *switches_.back());
        }
        driver_->connect({seed_, cables_});
    }

    /// Some links of one spine, so that a tree is always left.
    void plan_cuts(NodeId leaves) {
        const std::uint64_t spine = leaves + random_.below(spines);
        for (Cable& cable : cables_) {
            if (cable.b.node == spine && random_.chance(0.7)) {
                const Duration at = first_post + microseconds(static_cast<std::int64_t>(random_.below(100)));
                cable.a_to_b.push_back(
                    {"cut", Down{}, at,
                     random_.chance(0.3) ? std::optional{at + microseconds(30)} : std::nullopt});
            }
        }
    }

    void draw_messages() {
        const std::size_t senders =
            trouble_.cut && !trouble_.is_declared ? hosts_of_first_leaf_ : members_.size();
        std::size_t source = 0;
        while (messages_.size() < message_count) {
            source = random_.chance(0.3) ? random_.below(senders) : source;
            FrameBytes bytes(random_.chance(0.3) ? random_.below(3) : random_.below(slot_size));
            std::ranges::generate(bytes, [&] { return static_cast<std::byte>(1 + random_.below(255)); });
            // In a race nobody knows which receive a SEND would take.
            const bool is_race = trouble_.race;
            messages_.push_back({source, !is_race && random_.chance(0.5) ? Operation::send : Operation::write,
                                 is_race || random_.chance(0.6), bytes});
        }
    }

    void with(std::size_t index, const std::function<void(Member&)>& job) {
        driver_->call(static_cast<NodeId>(switches_.size() + index), [&](Time now) {
            members_[index]->advance(now);
            job(*members_[index]);
        });
    }

    std::errc join(Member& member, const GroupEndpoint& endpoint, bool is_leader) const {
        if (trouble_.is_declared) {
            return member.groups.attach(member.events, endpoint, group_.address, Psn{group_.psn},
                                        member.group);
        }
        return is_leader
                   ? member.groups.create(member.events, endpoint, group_, member.group)
                   : member.groups.expect(member.events, endpoint, group_.members[0].address, member.group);
    }

    void enrol() {
        for (std::size_t index = 0; index < members_.size(); ++index) {
            with(index, [&](Member& member) {
                member.on_completion = [this, index](const Completion& completion) {
                    check(index, completion);
                };
                const GroupEndpoint endpoint{.qpn = member.qpn,
                                             .path_mtu = 256,
                                             .ack_timeout = microseconds(300),
                                             .rnr_timer_code = 3};
                member.device.modify_qp(member.qpn, {.state = QpState::init, .access = Access::all});
                EXPECT_EQ(join(member, endpoint, index == 0), std::errc{});
            });
        }
        if (trouble_.is_declared) {
            return;
        }
        ASSERT_TRUE(run_until([&] { return !members_[0]->events.empty(); }));
        ASSERT_EQ(members_[0]->events.front().kind, GroupEvent::Kind::ready)
            << members_[0]->events.front().explain();
    }

    std::vector<std::uint32_t> announced_to(std::size_t member) const {
        std::vector<std::uint32_t> numbers;
        for (std::uint32_t number = 0; number < message_count; ++number) {
            if (messages_[number].source != member && messages_[number].is_announced()) {
                numbers.push_back(number);
            }
        }
        return numbers;
    }

    /// Receives come late now and then, which brings RNR NAKs.
    void post_receives() {
        for (std::size_t index = 0; index < members_.size(); ++index) {
            const std::vector<std::uint32_t> numbers = announced_to(index);
            Member& member = *members_[index];
            for (; member.receives < numbers.size() && random_.chance(0.4); ++member.receives) {
                const Sge sge{member.base + std::uint64_t{numbers[member.receives]} * slot_size, slot_size,
                              member.key};
                member.device.post_receive(member.qpn, {numbers[member.receives], {&sge, 1}});
            }
        }
    }

    /// The next source begins as soon as it has heard the last message, while others may still lack it.
    void post_turn() {
        if (posted_ == message_count) {
            return;
        }
        const std::size_t source = messages_[posted_].source;
        const std::vector<std::uint32_t>& heard = members_[source]->received;
        if (!trouble_.race && completed_ < posted_ && (heard.empty() || heard.back() + 1 != posted_)) {
            return;
        }
        with(source, [&](Member& member) {
            for (; posted_ < message_count && messages_[posted_].source == source; ++posted_) {
                const Message& message = messages_[posted_];
                const std::uint64_t offset = std::uint64_t{posted_} * slot_size;
                std::ranges::copy(message.bytes, &member.memory[offset]);
                const Sge sge{member.base + offset, static_cast<std::uint32_t>(message.bytes.size()),
                              member.key};
                EXPECT_EQ(member.device.post_send(
                              member.qpn, {posted_,
                                           message.operation,
                                           {&sge, 1},
                                           offset,
                                           0,
                                           message.has_immediate ? std::optional{posted_} : std::nullopt}),
                          std::errc{});
            }
            member.poll();
        });
    }

    bool has(const Member& member, std::uint64_t number) const {
        const FrameBytes& bytes = messages_[number].bytes;
        return std::ranges::equal(bytes, std::span{member.memory}.subspan(number * slot_size, bytes.size()));
    }

    void check(std::size_t index, const Completion& completion) {
        ASSERT_EQ(completion.status, Status::success) << name(completion.status) << " at member " << index;
        const bool is_receive = completion.operation >= Operation::receive;
        const auto number =
            static_cast<std::uint32_t>(is_receive && trouble_.race ? completion.immediate : completion.id);
        const Message& message = messages_[number];
        if (is_receive) {
            EXPECT_TRUE(has(*members_[index], number));
            EXPECT_EQ(completion.length, message.bytes.size());
            EXPECT_EQ(completion.immediate, message.has_immediate ? number : 0);
            members_[index]->received.push_back(number);
            if (std::ranges::count(first_heard_, number) == 0) {
                first_heard_.push_back(number);
            }
            return;
        }
        ++completed_;
        for (std::size_t other = 0; other < members_.size(); ++other) {
            const bool is_told = other == index || !message.is_announced() ||
                                 std::ranges::count(members_[other]->received, completion.id) == 1;
            EXPECT_TRUE(has(*members_[other], completion.id) && is_told)
                << "member " << other << " lacks the completed message " << completion.id;
        }
    }

    bool run_until(const std::function<bool()>& is_done) {
        for (const Time limit = driver_->now() + milliseconds(500); !is_done() && driver_->now() < limit;) {
            driver_->run_until(driver_->now() +
                               microseconds(static_cast<std::int64_t>(1 + random_.below(20))));
            post_receives();
            for (int turn = 0; posted_ > 0 && turn < 3; ++turn) {
                post_turn();
            }
        }
        return is_done();
    }

    std::uint64_t seed_;
    Trouble trouble_;
    Random random_;
    bool is_ipv6_ = random_.chance(0.3);
    std::size_t shards_ = 1 + random_.below(3);
    /// Of the members: none, some or all.
    double selective_share_ = static_cast<double>(random_.below(3)) / 2;
    wire::IpAddress group_address_ = ip(is_ipv6_ ? "2001:db8:ffff::1" : "198.19.0.1");
    /// Within reach of the wrap.
    MulticastGroup group_{.address = group_address_,
                          .psn = Psn::mask - static_cast<std::uint32_t>(random_.below(300))};
    std::unique_ptr<Driver> driver_;
    std::vector<Cable> cables_;
    std::vector<std::unique_ptr<ShardedSwitch>> switches_;
    std::vector<std::unique_ptr<Member>> members_;
    std::vector<Message> messages_;
    std::vector<std::uint32_t> first_heard_;
    std::size_t hosts_of_first_leaf_ = 0;
    std::uint32_t posted_ = 0;
    std::uint32_t completed_ = 0;
};

switching::Counters run_trials(Trouble trouble) {
    const char* wanted = std::getenv("SPINDRIFT_SEEDS");
    switching::Counters total;
    for (std::uint64_t seed = 1;
         seed <= (wanted != nullptr ? std::stoull(wanted) : 300) && !testing::Test::HasFailure(); ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        merge_counters(total, Trial{seed, trouble}.run());
    }
    return total;
}

TEST(MulticastProperty, EveryMemberGetsEveryMessageOnceIntactAndInOrderBeforeItCompletes) {
    const switching::Counters total = run_trials({});
    EXPECT_GT(total.multicast_source_switches, 0);
    EXPECT_GT(total.multicast_resends_filtered, 0);
    EXPECT_GT(total.multicast_naks_sent, 0);
}

TEST(MulticastProperty, MembersThatSendAtOnceAllSucceedAndAreHeardInOneOrder) {
    EXPECT_GT(run_trials({.race = true}).multicast_source_switches, 0);
}

TEST(MulticastProperty, ATransferOutlivesTheLinksOfItsTree) {
    EXPECT_GT(run_trials({.cut = true}).multicast_repairs, 0);
}

TEST(MulticastProperty, AnyMemberOfADeclaredGroupGetsItsTurnAcrossAFailedLink) {
    EXPECT_GT(run_trials({.cut = true, .is_declared = true}).multicast_repairs, 0);
    EXPECT_GT(run_trials({.race = true, .cut = true, .is_declared = true}).multicast_repairs, 0);
    // These have found a turn that nobody used, a storm of NAKs, and a grant that was never taken.
    for (const std::uint64_t seed : {3687, 3875, 5261}) {
        Trial{seed, {.race = true, .cut = true, .is_declared = true}}.run();
    }
}

}  // namespace
}  // namespace spindrift::test
