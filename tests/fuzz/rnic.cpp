// Two connected RNICs that post work, on a link that loses, changes, repeats and invents their packets.
// Also checks that each RC request completes once and in order, the guard bytes around the region, and that
// every packet is returned.
#include "tests/fuzz/rnic_rig.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/rnic_emu/support/pair.hpp"

namespace spindrift::fuzz {
namespace {

using namespace rnic;

constexpr std::uint32_t memory_size = 8192;
/// At each end of the memory, and outside the region.
constexpr std::uint32_t guard_length = 256;
constexpr std::uint32_t queue_key = 0x11111111;

/// A node with an RC QP and a datagram QP. A request's id counts those that its queue took before it.
class Side {
public:
    explicit Side(test::Node& own) : node(own), original_(own.memory.bytes) {
        Device& device = node.device;
        device.deregister_memory(node.key);
        node.key =
            *device.register_memory({node.pd, guard_length, memory_size - 2 * guard_length, Access::all});
        datagram_qpn = *device.create_qp({.pd = node.pd,
                                          .send_cq = node.cq,
                                          .receive_cq = node.cq,
                                          .service = Service::unreliable_datagram});
        device.modify_qp(datagram_qpn, {.state = QpState::init, .queue_key = queue_key});
        device.modify_qp(datagram_qpn, {.state = QpState::ready_to_receive});
        require(device.modify_qp(datagram_qpn, {.state = QpState::ready_to_send, .send_psn = Psn{}}) ==
                    std::errc{},
                "the datagram QP is ready");
    }

    /// Mostly inside the region.
    Sge draw_sge(Input& input, std::uint32_t length) const {
        const std::uint32_t room = memory_size - 2 * guard_length - length;
        return node.sge(input.rarely() ? input.below(memory_size) : guard_length + (input.below(room) & ~7U),
                        length);
    }

    void post_send(Input& input, const Side& peer) {
        const auto operation =
            input.pick({Operation::write, Operation::send, Operation::read, Operation::write, Operation::read,
                        Operation::fetch_add, Operation::compare_swap});
        const bool is_atomic = operation >= Operation::fetch_add;
        const std::uint32_t length = is_atomic ? 8 : input.below(3000);
        const std::uint32_t head = is_atomic || input.flag() ? length : length / 3;
        const std::array sges{draw_sge(input, head), draw_sge(input, length - head)};
        const std::uint8_t flags = input.byte();
        const SendRequest request{
            .id = posted_[0],
            .operation = operation,
            .sges = std::span{sges}.first(head == length ? 1 : 2),
            .remote_address = peer.draw_sge(input, length).address,
            .rkey = peer.node.key,
            .immediate = operation <= Operation::write && flags % 4 == 1 ? std::optional{7U} : std::nullopt,
            .fenced = flags % 8 == 2};
        posted_[0] += node.device.post_send(node.qpn, request) == std::errc{} ? 1 : 0;
    }

    void post_receive(Input& input) {
        const std::array sges{draw_sge(input, input.pick({3000U, 100U})), draw_sge(input, 300)};
        posted_[1] += node.device.post_receive(node.qpn, {posted_[1], sges}) == std::errc{} ? 1 : 0;
        node.device.post_receive(datagram_qpn, {0, std::span{sges}.first(1)});
    }

    void poll() {
        for (const Completion& completion : node.poll()) {
            const std::size_t queue = completion.operation < Operation::receive ? 0 : 1;
            require(completion.qpn != node.qpn || completion.id == completed_[queue]++,
                    "requests complete once, and in order");
        }
    }

    void flush() {
        node.device.modify_qp(node.qpn, {.state = QpState::error});
        poll();
        require(completed_ == posted_, "a failed QP completes every request");
    }

    void reset() {
        flush();
        node.device.modify_qp(node.qpn, {.state = QpState::reset});
        node.device.modify_qp(node.qpn, {.state = QpState::init, .access = Access::all});
    }

    void check_guards() const {
        const std::span<const std::byte> now = node.memory.bytes;
        require(std::ranges::equal(now.first(guard_length), std::span{original_}.first(guard_length)) &&
                    std::ranges::equal(now.last(guard_length), std::span{original_}.last(guard_length)),
                "nothing is written outside the region");
    }

    test::Node& node;
    Qpn datagram_qpn = 0;
    /// What its peer has sent it.
    History heard;
    /// The newest PSN that its peer has answered.
    std::uint32_t answered_psn = 0;

private:
    std::vector<std::byte> original_;
    /// Sends, and receives.
    std::array<std::uint64_t, 2> posted_{};
    std::array<std::uint64_t, 2> completed_{};
};

test::NodeOptions draw_options(Input& input) {
    return {.rnic = draw_rnic_settings(input),
            .ipv6 = input.flag(),
            .vlan = input.rarely() ? std::optional<std::uint16_t>{10} : std::nullopt,
            .rate = input.pick<std::optional<Rate>>({gbps(10), std::nullopt}),
            .knows_peer = !input.rarely(),
            .memory_size = memory_size};
}

class Run {
public:
    explicit Run(Input& input)
        : input_(input), pair_(draw_options(input)), sides_{Side{pair_.a}, Side{pair_.b}} {
        connect();
        pair_.link.filter = [this](int from, const wire::Frame& frame) {
            return carry(sides_[1 - from], frame);
        };
    }

    void step() {
        const std::uint32_t choice = input_.below(16);
        const std::uint32_t index = input_.below(2);
        Side& side = sides_[index];
        if (choice < 4) {
            side.post_send(input_, sides_[1 - index]);
        } else if (choice < 6) {
            side.post_receive(input_);
        } else if (choice < 10) {
            run_briefly(pair_.link, input_.span() * 16);
        } else if (choice < 15) {
            inject(side);
        } else {
            upset(side);
        }
        side.poll();
    }

    void finish() {
        run_briefly(pair_.link, milliseconds(10), 200);
        for (Side& side : sides_) {
            side.flush();
            side.check_guards();
            side.node.device.destroy_qp(side.node.qpn);
        }
        // Pauses end, and so do the questions for a neighbour.
        run_briefly(pair_.link, seconds(60), 100'000);
        require(pair_.pool.in_use() == 0, "idle RNICs hold no packet");
    }

private:
    void connect() {
        const Psn psn{input_.pick({100U, Psn::mask - 10})};
        pair_.connect({.send_psn = psn,
                       .receive_psn = psn,
                       .retry_count = input_.pick<std::uint8_t>({7, 7, 1}),
                       .rnr_retry_count = input_.pick<std::uint8_t>({7, 2}),
                       .reads = input_.pick<std::uint8_t>({4, 1, 16})});
        sides_[0].answered_psn = sides_[1].answered_psn = psn.value() - 1;
    }

    bool carry(Side& to, const wire::Frame& frame) {
        if (!frame.is_roce) {
            return !input_.rarely();
        }
        const std::span bytes{frame.data, frame.datagram_end};
        require(is_sound(bytes), "an RNIC sends sound frames");
        to.heard.add(bytes);
        const std::uint8_t fate = input_.byte();
        if (fate >= 250) {
            damage(input_, bytes);
        } else if (fate >= 244) {
            frame.set_traffic_class(frame.traffic_class() | 3);
        } else if (fate % 8 == 7) {
            return false;
        } else if (traits(frame.bth().opcode).is_response()) {
            to.answered_psn = frame.bth().psn().value();
        }
        return true;
    }

    FrameBytes forge_for(const Side& side) {
        const test::Node& node = side.node;
        Headers headers = headers_between(1 - node.index, node.index, node.options.ipv6);
        headers.vlan = node.options.vlan;
        const std::uint32_t choice = input_.below(8);
        if (choice < 2) {
            return side.heard.recall(input_);
        }
        if (choice == 7) {
            return input_.flag() ? forge_other(input_, headers)
                                 : forge_roce(input_, headers, {.qpn = side.datagram_qpn, .key = queue_key});
        }
        return forge_roce(input_, headers,
                          {.qpn = node.qpn,
                           .request_psn = node.device.query_qp(node.qpn)->expected_psn.value(),
                           .response_psn = side.answered_psn + 1,
                           .key = node.key,
                           .memory_size = memory_size});
    }

    void inject(Side& side) {
        std::vector<Packet> burst(1 + input_.below(3));
        std::ranges::generate(
            burst, [&] { return to_fenced_packet(pair_.pool, at_times_damaged(input_, forge_for(side))); });
        side.node.device.receive(pair_.link.now(), 0, burst);
    }

    void upset(Side& side) {
        const std::uint32_t choice = input_.below(6);
        if (choice == 5) {
            // With a QP in so high a slot, the RNIC prefetches by what unchecked frames say.
            test::Node& node = side.node;
            node.device.create_qp({node.pd, node.cq, node.cq, 1, 1, 1, 0, 1000});
        } else if (choice == 4) {
            Device& device = side.node.device;
            const auto limit = input_.pick<std::optional<Rate>>({std::nullopt, mbps(100)});
            device.set_time(pair_.link.now());
            device.set_tenant({std::string{default_tenant_name}, 1 + input_.byte(), limit});
            device.set_share(side.node.qpn, {.is_latency_sensitive = input_.flag()});
        } else if (choice == 0) {
            side.node.memory.hole_begin = input_.below(memory_size);
            side.node.memory.hole_end = side.node.memory.hole_begin + input_.byte();
        } else if (choice == 1) {
            side.node.device.set_link(pair_.link.now(), 0, input_.flag());
        } else {
            std::ranges::for_each(sides_, &Side::reset);
            connect();
        }
    }

    Input& input_;
    test::Pair pair_;
    std::array<Side, 2> sides_;
};

}  // namespace

std::vector<std::string> seeds() {
    return random_seeds();
}

void run(Input& input) {
    Run steps{input};
    while (!input.empty()) {
        steps.step();
    }
    steps.finish();
}

}  // namespace spindrift::fuzz
