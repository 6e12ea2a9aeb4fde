// Seeded random bytes in a program's own rings, doorbells and commands. Most of them spoil something that was
// valid, so that they get past the first check.
#include <algorithm>
#include <cstring>
#include <random>

#include "tests/verbs/raw_session.hpp"

namespace spindrift::test {
namespace {

using namespace verbs;
using rnic::Access;
using rnic::QpState;

constexpr std::uint32_t depth = 8;
constexpr std::uint32_t sges = 2;
constexpr std::uint32_t cq_depth = 256;

struct Tally {
    unsigned successes = 0;
    unsigned failures = 0;
    unsigned accepted = 0;
    unsigned refused = 0;
};

class Noise {
public:
    Noise(std::uint64_t seed, Tally& tally) : random_(seed), tally_(tally) {
        pd_ = session_.get(AllocatePd{}).handle;
        key_ = session_.get(RegisterMemory{pd_, Access::all, arena_address(), arena.size(), 0}).handle;
        channel_ = session_.get(CreateChannel{}, {&channel_end_, 1}).handle;
        os::Descriptor memory;
        cq_ = session_.get(CreateCq{1, cq_depth, channel_}, {&memory, 1}).handle;
        completions_ = map(memory, RingShape::of_completions(cq_depth));
        srq_ = session_.get(CreateSrq{2, pd_, depth, sges}, {&memory, 1}).handle;
        shared_receives_ = map(memory, RingShape::of_receives(depth, sges));
        for (std::size_t index = 0; index < qps_.size(); ++index) {
            qps_[index] = create_qp(index >= 4, index % 2 == 1);
        }
        for (std::size_t index = 0; index < qps_.size(); ++index) {
            qps_[index].peer = qps_[index ^ 1].qpn;
            restart(qps_[index]);
        }
        for (Handle& id : cm_ids_) {
            const auto is_datagram = static_cast<std::uint8_t>(below(2));
            id = session_.get(CmCall{.is_datagram = is_datagram, .channel = channel_}).handle;
        }
    }

    void run() {
        for (int step = 0; step < 200; ++step) {
            const Qp& qp = qps_[below(qps_.size())];
            post_receive(qp);
            post_send(qp);
            if (below(16) == 0) {
                const os::Mapping& memory =
                    below(4) == 0 ? session_.doorbells : mappings_[below(mappings_.size())];
                scribble({memory.data(), memory.length()}, below(4) == 0 ? memory.length() : 8);
            }
            if (below(8) == 0) {
                restart(qp);
            }
            give_command(qp);
            take_completions();
        }
        // This all but surely ends the session.
        std::vector<std::byte> message(sizeof(RequestHeader) + below(2000));
        scribble(message, message.size());
        const RequestHeader header{.code = below(std::tuple_size_v<Commands> + 2)};
        std::memcpy(message.data(), &header, below(4) == 0 ? 0 : sizeof header);
        os::send_message(session_.socket.get(), message);
    }

private:
    struct Qp {
        Handle handle = 0;
        rnic::Qpn qpn = 0;
        rnic::Qpn peer = 0;
        bool is_datagram = false;
        bool has_srq = false;
        Ring sends;
        Ring receives;
    };

    /// All that it registers, since the RNIC would otherwise be told to spoil this program.
    static inline std::array<std::byte, 16384> arena;
    static std::uint64_t arena_address() { return reinterpret_cast<std::uintptr_t>(arena.data()); }

    std::uint32_t below(std::size_t end) { return static_cast<std::uint32_t>(random_() % end); }

    void scribble(std::span<std::byte> bytes, std::size_t count) {
        for (; count > 0; --count) {
            const std::array<std::uint32_t, 4> values{0, 255, below(8), below(256)};
            bytes[below(bytes.size())] = static_cast<std::byte>(values[below(values.size())]);
        }
    }

    template <typename T>
    T spoilt(T value, unsigned one_in = 8) {
        scribble(std::as_writable_bytes(std::span{&value, 1}),
                 below(one_in) == 0 ? 1 + below(sizeof value / 4 + 1) : 0);
        return value;
    }

    Ring map(const os::Descriptor& memory, RingShape shape, std::size_t more = 0) {
        return {REQUIRE(mappings_.emplace_back(memory, shape.bytes() + more).data()), shape};
    }

    CreateQp qp_command(bool is_datagram, bool has_srq) {
        return {3,
                pd_,
                cq_,
                cq_,
                has_srq ? srq_ : no_handle,
                depth,
                depth,
                sges,
                sges,
                64,
                is_datagram ? rnic::Service::unreliable_datagram
                            : static_cast<rnic::Service>(has_srq ? 2 * below(2) : 0)};
    }

    Qp create_qp(bool is_datagram, bool has_srq) {
        const CreateQp command = qp_command(is_datagram, has_srq);
        os::Descriptor memory;
        const auto [handle, qpn] = session_.get(command, {&memory, 1});
        const Ring sends = map(memory, command.send_shape(), command.receive_shape().bytes());
        const Ring receives{mappings_.back().data() + command.send_shape().bytes(), command.receive_shape()};
        return {handle, qpn, 0, is_datagram, has_srq, sends, receives};
    }

    template <typename Command>
    void give(const Command& command) {
        const int error = session_.error_of(command);
        REQUIRE(error != ENODEV);
        ++(error == 0 ? tally_.accepted : tally_.refused);
    }

    void restart(const Qp& qp) {
        using enum ModifyQp::Part;
        const auto move = [&](QpState state, int connected, int datagram) {
            ModifyQp command =
                spoilt(ModifyQp{.qp = qp.handle,
                                .given = static_cast<std::uint8_t>(qp.is_datagram ? datagram : connected),
                                .state = state,
                                .access = Access::all,
                                .rnr_timer_code = 1,
                                .path = {session_.address},
                                .path_mtu = 256,
                                .responder_resources = 2,
                                .ack_timeout_code = 4,
                                .retry_count = 1,
                                .rnr_retry_count = 1,
                                .initiator_depth = 2},
                       16);
            // As on hardware, a QP that is connected to a stranger's can disturb that one over the wire.
            command.remote_qpn = qp.peer;
            give(command);
        };
        move(QpState::reset, 0, 0);
        move(QpState::init, with_access, with_queue_key);
        move(QpState::ready_to_receive, with_receiving | with_rnr_timer, 0);
        move(QpState::ready_to_send, with_send_psn | with_retries, with_send_psn);
    }

    template <typename Slot>
    void post(const Ring& ring, std::uint32_t bell, const Slot& slot, std::uint32_t length) {
        RingHeader& header = ring.header();
        if (header.produced - header.consumed == depth && below(16) != 0) {
            return;
        }
        Slot& place = ring.at<Slot>(header.produced) = spoilt(slot);
        const auto list = spoilt(std::array<rnic::Sge, sges>{{{0, length, key_}, {4096, length, key_}}}, 16);
        std::memcpy(reinterpret_cast<std::byte*>(&place + 1), list.data(), sizeof list);
        ++header.produced;
        reinterpret_cast<Doorbells*>(session_.doorbells.data())->ring(bell);
    }

    void post_receive(const Qp& qp) {
        post(qp.has_srq ? shared_receives_ : qp.receives, qp.has_srq ? caps::queue_pairs + srq_ : qp.handle,
             ReceiveSlot{0, sges}, 2048);
    }

    void post_send(const Qp& qp) {
        SendSlot slot{.datagram_qpn = qp.peer,
                      .count = 1,
                      .flags = static_cast<std::uint8_t>(below(below(16) == 0 ? 256 : 32))};
        if (qp.is_datagram) {
            slot.datagram_path = {session_.address};
        } else {
            slot.key = key_;
            slot.operation = static_cast<rnic::Operation>(below(32) == 0 ? below(256) : below(5));
        }
        if (slot.operation >= rnic::Operation::read && below(8) != 0) {
            slot.flags &= flag::signalled | flag::fenced;
        }
        post(qp.sends, qp.handle, slot, slot.operation > rnic::Operation::read ? 8 : below(1024));
    }

    void give_cm_call() {
        const auto port = static_cast<std::uint16_t>(1 + below(2));
        // The ids of requests come behind its own.
        const Handle id = cm_ids_[0] + below(cm_ids_.size() + 2);
        if (below(32) == 0) {
            give(Destroy{Kind::cm_id, id});
        }
        give(spoilt(CmCall{.verb = static_cast<CmCall::Verb>(below(11)),
                           .id = id,
                           .channel = channel_,
                           .route = {{session_.address, session_.address}, 256, port, port}}));
    }

    void give_command(const Qp& qp) {
        RegisterMemory region =
            spoilt(RegisterMemory{.pd = pd_, .access = Access::all, .replaced = below(2) * key_}, 2);
        region.address = arena_address();
        region.length = std::min<std::uint64_t>(arena.size() - region.length, arena.size());
        switch (below(40)) {
            case 0:
                return give(region);
            case 1:
                return give(spoilt(CreateCq{4, depth, channel_}, 1));
            case 2:
                return give(spoilt(ResizeCq{below(4), cq_depth}, 1));
            case 3:
                return give(spoilt(CreateSrq{5, pd_, depth, sges}, 1));
            case 4:
                return give(spoilt(qp_command(qp.is_datagram, qp.has_srq), 1));
            case 5:
                return give(spoilt(Destroy{static_cast<Kind>(below(8)), below(8)}));
            case 6:
                return give(spoilt(ArmSrq{srq_, below(depth)}));
            case 7:
                return give(spoilt(QuerySrq{srq_}));
            case 8:
                return give(spoilt(QueryQp{qp.handle}));
            case 9:
                return give(spoilt(FindSource{{session_.address}}, 1));
            default:
                return give_cm_call();
        }
    }

    void take_completions() {
        RingHeader& header = completions_.header();
        for (; consumed_ != header.produced && header.produced - consumed_ <= cq_depth; ++consumed_) {
            ++(completions_.at<CompletionSlot>(consumed_).status == rnic::Status::success ? tally_.successes
                                                                                          : tally_.failures);
        }
        header.consumed = consumed_;
        header.arming = static_cast<Arming>(below(4));
    }

    std::mt19937_64 random_;
    Tally& tally_;
    RawSession session_;
    std::vector<os::Mapping> mappings_;
    os::Descriptor channel_end_;
    Handle pd_ = 0;
    Handle channel_ = 0;
    Handle cq_ = 0;
    Handle srq_ = 0;
    rnic::Key key_ = 0;
    Ring completions_;
    Ring shared_receives_;
    std::uint32_t consumed_ = 0;
    std::array<Qp, 6> qps_;
    std::array<Handle, 4> cm_ids_{};
};

}  // namespace

/// Takes the first seed, and how many.
void make_noise(const Numbers& numbers) {
    Tally tally;
    for (std::uint64_t seed = numbers.at(0); seed < numbers[0] + numbers.at(1); ++seed) {
        std::printf("seed %s\n", std::to_string(seed).c_str());
        Noise{seed, tally}.run();
    }
    std::printf("requests: %u succeeded, %u failed; commands: %u accepted, %u refused\n", tally.successes,
                tally.failures, tally.accepted, tally.refused);
    REQUIRE(std::min({tally.successes, tally.failures, tally.accepted, tally.refused}) > numbers[1]);
}

}  // namespace spindrift::test
