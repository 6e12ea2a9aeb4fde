// The verbs service, and two programs in this process that misuse their commands and their shared rings.
// Also checks that each command is answered or hung up on, the guard bytes, and that QPs and descriptors go
// with their program.
#include <filesystem>

#include "apps/host/host.hpp"
#include "common/core/heap_pool.hpp"
#include "common/os/shared_memory.hpp"
#include "rnic_emu/verbs/call.hpp"
#include "rnic_emu/verbs/service/server.hpp"
#include "tests/fuzz/rnic_rig.hpp"
#include "tests/fuzz/target.hpp"

namespace spindrift::fuzz {
namespace {

using namespace rnic;
using namespace rnic::verbs;
using apps::workload::Host;
using apps::workload::make_host;

/// An RNIC whose QPs talk to each other.
class Rnic {
public:
    Rnic(Input& input, PacketPool& pool)
        : pool_(pool),
          host_(make_host({.rnic = draw_rnic_settings(input), .port = test::port_of(0)}, pool,
                          {.min_cm_interval = {}})),
          server_(
              make_server(*host_, host_->device(), {std::make_unique<os::Listener>(path(), socket_type)})) {}

    static std::string path() { return scratch_path("verbs"); }
    Device& device() { return host_->device(); }

    void pass(Duration span) {
        now_ += span;
        for (int round = 0; round < 8; ++round) {
            server_->advance(now_);
            std::array<Packet, max_burst> room{};
            pool_.release(std::span{room}.first(server_->transmit(now_, 0, room)));
            if (server_->next_deadline() > now_) {
                return;
            }
        }
    }

    void set_link(bool up) { server_->set_link(now_, 0, up); }

private:
    PacketPool& pool_;
    std::unique_ptr<Host> host_;
    std::unique_ptr<Engine> server_;
    Time now_;
};

class Program {
public:
    Program(Input& input, Rnic& service)
        : input_(input),
          service_(service),
          socket_(os::connect_to(Rnic::path(), socket_type | SOCK_NONBLOCK)) {
        require(static_cast<bool>(socket_), "the service listens");
        Passed passed;
        if (ask(Open{.weight = 1, .probe_address = address()}, passed)) {
            doorbells_ = {passed[0], sizeof(Doorbells)};
        }
        pd_ = handle_from(AllocatePd{});
        register_memory(0);
        channel_ = handle_from(CreateChannel{});
        add_cq();
    }

    bool is_open() const { return socket_ && doorbells_; }
    /// Its memory stays, since the service may not have noticed yet.
    void hang_up() { socket_ = {}; }

    void act() {
        const std::uint32_t choice = input_.below(16);
        if (qps_.empty() || choice == 15) {
            add_qp_pair();
        } else if (choice < 5) {
            post_send(input_.one_of(qps_));
        } else if (choice < 8) {
            post_receive(!srqs_.empty() && input_.flag() ? input_.one_of(srqs_)
                                                         : input_.one_of(qps_).receives);
        } else if (choice < 10) {
            misuse_ring();
        } else if (choice < 13) {
            call_cm();
        } else {
            command();
        }
    }

    void check_guards() const {
        const auto is_untouched = [](std::span<const std::byte> guard) {
            return std::ranges::count(guard, std::byte{}) == guard_length;
        };
        require(is_untouched(std::span{memory_}.first(guard_length)) &&
                    is_untouched(std::span{memory_}.last(guard_length)),
                "nothing is written outside the regions");
    }

private:
    using Passed = std::array<os::Descriptor, 2>;
    template <typename Command>
    using Answer = std::optional<typename ReplyTo<Command>::Type>;

    static constexpr std::uint32_t guard_length = 512;
    static constexpr std::uint32_t region_length = 4096;
    static constexpr std::uint32_t queue_key = 0x11111111;

    struct Queue {
        Ring ring;
        Handle handle = no_handle;
        std::uint32_t slot_size = 0;
        std::uint32_t bell = 0;
    };

    struct Qp {
        Queue sends;
        Queue receives;
        Qpn qpn = 0;
        bool is_datagram = false;
    };

    static PathFields own_path() { return {.destination = test::address_of(0)}; }
    std::uint64_t address() const { return LocalMemory::address_of(&memory_[guard_length]); }

    /// The RNIC writes wherever a region is, so no region may be elsewhere in this process.
    void confine(RegisterMemory& command) const {
        command.length = std::min<std::uint64_t>(command.length, region_length);
        command.address = std::clamp(command.address, address(), address() + region_length - command.length);
    }

    /// Sends the command, at times scrambled, and leaves in it what was sent. Empty if it is refused.
    template <typename Command>
    Answer<Command> ask_with(Command& command, Passed& passed) {
        Request<Command> request{.command = command};
        if (input_.byte() >= 232) {
            input_.scramble(bytes_of(request.command));
        }
        if constexpr (std::is_same_v<Command, RegisterMemory>) {
            confine(request.command);
        } else if constexpr (std::is_same_v<Command, Open>) {
            request.command.probe_address = address();
        }
        command = request.command;
        verbs::Response<Command> response{.error = ENODEV};
        exchange(bytes_of(request), bytes_of(response), passed);
        return response.error == 0 ? std::optional{response.reply} : std::nullopt;
    }

    template <typename Command>
    Answer<Command> ask(Command command, Passed& passed) {
        return ask_with(command, passed);
    }

    template <typename Command>
    Answer<Command> ask(Command command) {
        Passed passed;
        return ask_with(command, passed);
    }

    template <typename Command>
    Handle handle_from(const Command& command) {
        return ask(command).value_or(Created{no_handle}).handle;
    }

    void exchange(std::span<const std::byte> request, std::span<std::byte> response, Passed& passed) {
        if (os::send_message(socket_.get(), request) < 0) {
            socket_ = {};
            return;
        }
        for (const int wait : {10, 500, 5000, 5000, 5000}) {
            service_.pass(microseconds(wait));
            const ssize_t length = os::receive_message(socket_.get(), response, passed);
            if (length > 0) {
                return;
            }
            if (length == 0 || errno != EAGAIN) {
                socket_ = {};
                return;
            }
        }
        require(false, "the service answers a command, or hangs up");
    }

    std::byte* map(const os::Descriptor& memory, std::size_t length) {
        require(static_cast<bool>(mappings_.emplace_back(memory, length)), "the rings can be mapped");
        return mappings_.back().data();
    }

    void register_memory(Key replaced) {
        const Handle key =
            handle_from(RegisterMemory{pd_, Access::all, address(), region_length, 0, replaced});
        key_ = key != no_handle ? key : key_;
    }

    void add_cq() {
        CreateCq command{++cookie_, input_.pick({16U, 2U}), input_.flag() ? channel_ : no_handle};
        Passed passed;
        if (const auto made = ask_with(command, passed)) {
            const RingShape shape = RingShape::of_completions(command.capacity);
            cqs_.push_back({{map(passed[0], shape.bytes()), shape}, made->handle, shape.slot_size});
        }
    }

    void add_srq() {
        CreateSrq command{++cookie_, pd_, 4, 2};
        Passed passed;
        if (const auto made = ask_with(command, passed)) {
            const RingShape shape = RingShape::of_receives(command.capacity, command.sges);
            srqs_.push_back({{map(passed[0], shape.bytes()), shape},
                             made->handle,
                             shape.slot_size,
                             caps::queue_pairs + made->handle});
        }
    }

    Handle any_of(const std::vector<Queue>& queues) {
        return queues.empty() ? no_handle : input_.one_of(queues).handle;
    }

    void add_qp_pair() {
        const auto service = input_.below<Service>(4);
        const std::size_t first = qps_.size();
        for (int count = 0; count < 2; ++count) {
            CreateQp command{++cookie_, pd_, any_of(cqs_), any_of(cqs_), any_of(srqs_), 4, 4,
                             2,         2,   64,           service};
            if (service == Service::extended_connection) {
                command.receive_cq = command.srq = no_handle;
                command.receives = 0;
            }
            Passed passed;
            if (const auto made = ask_with(command, passed)) {
                const RingShape sends = command.send_shape();
                const RingShape receives = command.receive_shape();
                std::byte* memory = map(passed[0], sends.bytes() + receives.bytes());
                qps_.push_back(
                    {{{memory, sends}, made->handle, sends.slot_size, made->handle},
                     {{memory + sends.bytes(), receives}, made->handle, receives.slot_size, made->handle},
                     made->qpn,
                     command.service == Service::unreliable_datagram});
            }
        }
        for (std::size_t index = first; index < qps_.size(); ++index) {
            connect(qps_[index], qps_[first + qps_.size() - 1 - index].qpn);
        }
    }

    void connect(const Qp& qp, Qpn peer) {
        ModifyQp command{.qp = qp.sends.handle,
                         .access = Access::all,
                         .rnr_timer_code = 1,
                         .queue_key = queue_key,
                         .path = own_path(),
                         .path_mtu = 256,
                         .remote_qpn = peer,
                         .responder_resources = 4,
                         .ack_timeout_code = 10,
                         .retry_count = 3,
                         .rnr_retry_count = 3,
                         .initiator_depth = 4};
        const auto move_to = [&](QpState state, int connected_parts, int datagram_parts) {
            command.state = state;
            command.given = static_cast<std::uint8_t>(qp.is_datagram ? datagram_parts : connected_parts);
            ask(command);
        };
        move_to(QpState::init, ModifyQp::with_access, ModifyQp::with_queue_key);
        move_to(QpState::ready_to_receive, ModifyQp::with_receiving | ModifyQp::with_rnr_timer, 0);
        move_to(QpState::ready_to_send, ModifyQp::with_send_psn | ModifyQp::with_retries,
                ModifyQp::with_send_psn);
    }

    Sge draw_sge(std::uint32_t length) {
        // The keys next to this one are those of the send rings, and of the other program.
        return {input_.mostly<std::uint64_t>(input_.below(region_length / 2) & ~7U), input_.mostly(length),
                input_.rarely() ? input_.near(key_ >> 8) << 8 | input_.byte() : key_};
    }

    template <typename Slot>
    void post(const Queue& queue, const Slot& slot, std::uint32_t length) {
        struct {
            Slot slot;
            std::array<Sge, 2> sges;
        } entry{slot, {draw_sge(length), draw_sge(length)}};
        if (input_.rarely()) {
            input_.scramble(bytes_of(entry));
        }
        std::atomic<std::uint32_t>& produced = queue.ring.header().produced;
        std::memcpy(&queue.ring.at<std::byte>(produced), &entry,
                    std::min<std::size_t>(sizeof entry, queue.slot_size));
        ++produced;
        ring(queue.bell);
    }

    void ring(std::uint32_t bell) const { reinterpret_cast<Doorbells*>(doorbells_.data())->ring(bell); }

    void post_send(const Qp& qp) {
        const auto operation = qp.is_datagram ? Operation::send : input_.below<Operation>(5);
        const bool is_atomic = operation >= Operation::fetch_add;
        const Sge remote = draw_sge(0);
        SendSlot slot{.key = qp.is_datagram ? queue_key : remote.lkey,
                      .datagram_qpn = input_.one_of(qps_).qpn,
                      .count = is_atomic ? std::uint16_t{1} : input_.below<std::uint16_t>(3),
                      .operation = operation,
                      .flags = input_.below<std::uint8_t>(input_.flag() ? 32 : 2),
                      .remote = {remote.address}};
        if (qp.is_datagram) {
            slot.datagram_path = own_path();
        }
        post(qp.sends, slot, is_atomic ? 8 : input_.pick({100U, 700U, 0U}));
    }

    void post_receive(const Queue& queue) { post(queue, ReceiveSlot{.count = 2}, 800); }

    /// Polls and arms a CQ as a program would, or writes any counts at all.
    void misuse_ring() {
        const Qp& qp = input_.one_of(qps_);
        const Queue& cq = cqs_.empty() ? qp.sends : input_.one_of(cqs_);
        if (input_.flag()) {
            cq.ring.header().consumed = cq.ring.header().produced.load();
            cq.ring.header().arming = input_.below<Arming>(4);
            return;
        }
        const Queue& queue =
            *input_.pick({&cq, &qp.sends, &qp.receives, srqs_.empty() ? &cq : &srqs_.back()});
        RingHeader& header = queue.ring.header();
        std::atomic<std::uint32_t>& count =
            *input_.pick({&header.produced, &header.consumed, &header.is_overrun});
        count = input_.near(count);
        ring(input_.rarely() ? input_.below(caps::queue_pairs + caps::shared_receive_queues) : queue.bell);
    }

    /// The service counts its ids from 0, so small numbers name those of requests too.
    void call_cm() {
        using Verb = CmCall::Verb;
        CmCall call{.is_datagram = input_.below(4) == 3,
                    .id = input_.below(6),
                    .channel = channel_,
                    .route = {own_path(), 256, input_.below<std::uint16_t>(3), 1, 10, 3},
                    .offer = {.qpn = input_.one_of(qps_).qpn,
                              .private_length = input_.pick<std::uint8_t>({0, 56, 255})}};
        const std::uint32_t choice = input_.below(14);
        if (choice < 10) {
            call.verb = static_cast<Verb>(choice);
            ask(call);
            return;
        }
        call.id = handle_from(call);
        call.verb = Verb::bind;
        call.route.local_port = choice < 12 ? 1 : 0;
        ask(call);
        call.verb = choice < 12 ? Verb::listen : Verb::connect;
        ask(call);
    }

    void command() {
        const Qp qp = input_.one_of(qps_);
        Passed passed;
        switch (input_.below(12)) {
            case 0:
                add_srq();
                break;
            case 1:
                add_cq();
                break;
            case 2:
                register_memory(input_.flag() ? key_ : 0);
                break;
            case 3:
                ask(ResizeCq{any_of(cqs_), input_.pick({32U, 1U})});
                break;
            case 4:
                ask(ArmSrq{any_of(srqs_), input_.below(6)});
                ask(QuerySrq{any_of(srqs_)});
                break;
            case 5:
                ask(ModifyQp{.qp = qp.sends.handle, .state = input_.pick({QpState::reset, QpState::error})});
                connect(qp, input_.one_of(qps_).qpn);
                break;
            case 6:
                ask(QueryQp{qp.sends.handle});
                ask(FindSource{own_path()});
                ask(Describe{});
                break;
            case 7: {  // Too short for `RegisterMemory` or `Open`.
                std::array<std::uint32_t, 6> words{input_.mostly(protocol_version), input_.below(18),
                                                   input_.byte()};
                std::array<std::byte, 1024> response{};
                exchange(bytes_of(words).first(1 + input_.below(sizeof words)), response, passed);
                break;
            }
            default:
                ask(Destroy{input_.below<Kind>(8), input_.rarely() ? key_ : input_.below(6)});
        }
    }

    Input& input_;
    Rnic& service_;
    std::vector<std::byte> memory_ = [] {
        std::vector<std::byte> bytes(region_length + 2 * guard_length);
        std::fill_n(&bytes[guard_length], region_length, std::byte{0x5a});
        return bytes;
    }();
    os::Descriptor socket_;
    os::Mapping doorbells_;
    std::vector<os::Mapping> mappings_;
    Handle pd_ = no_handle;
    Handle channel_ = no_handle;
    Key key_ = 0;
    Cookie cookie_ = 0;
    std::vector<Queue> cqs_;
    std::vector<Queue> srqs_;
    std::vector<Qp> qps_;
};

std::ptrdiff_t open_descriptors() {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
}

void run_programs(Input& input, Rnic& service) {
    constexpr std::size_t most_programs = 8;
    std::vector<std::unique_ptr<Program>> programs;
    std::array<Program*, 2> running{};
    while (!input.empty() && programs.size() < most_programs) {
        Program*& program = running[input.rarely() ? 1 : 0];
        if (program == nullptr || !program->is_open()) {
            program = programs.emplace_back(std::make_unique<Program>(input, service)).get();
        } else if (const std::uint8_t choice = input.byte(); choice == 255) {
            program->hang_up();
        } else if (choice >= 252) {
            service.set_link(input.flag());
        } else if (choice % 4 == 3) {
            service.pass(input.span());
        } else {
            program->act();
        }
    }
    std::ranges::for_each(programs, &Program::hang_up);
    service.pass(milliseconds(10));
    service.pass(milliseconds(10));
    require(service.device().qpns().empty(), "a program's QPs go with it");
    std::ranges::for_each(programs, &Program::check_guards);
}

}  // namespace

std::vector<std::string> seeds() {
    return random_seeds();
}

void run(Input& input) {
    const std::ptrdiff_t descriptors = open_descriptors();
    HeapPool pool{4608};
    {
        Rnic service{input, pool};
        run_programs(input, service);
    }
    require(pool.in_use() == 0, "every packet is returned");
    require(open_descriptors() == descriptors, "every descriptor is closed");
}

}  // namespace spindrift::fuzz
