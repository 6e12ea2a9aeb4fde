// One program's queues: it moves requests from their rings to the device, and completions back. Whatever the
// rings hold is copied before it is checked, and can fail only that program's own queue.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "common/os/shared_memory.hpp"
#include "rnic_emu/verbs/service/channel.hpp"
#include "rnic_emu/verbs/service/server.hpp"
#include "rnic_emu/verbs/service/windows.hpp"

namespace spindrift::rnic::verbs {

/// As hardware does, it makes the packets ECN-capable.
Path path_of(const PathFields& fields);

/// A command's result, beside its reply.
struct Outcome {
    std::errc error{};
    std::array<os::Descriptor, os::max_passed_descriptors> passed;
};

class Queues {
public:
    /// Who has opened the device, and on which terms.
    struct Owner {
        Share share;
        Qpn first_qpn;
        Usage& usage;
        const FailureLog& log;
    };

    /// `doorbells` maps a `Doorbells`.
    Queues(Device& device, const Owner& owner, os::Mapping doorbells, Channel& notices);
    Queues(const Queues&) = delete;
    Queues& operator=(const Queues&) = delete;
    ~Queues();

    void take_requests();
    void deliver();
    bool has_requests() const { return doorbells().have_rung(); }
    bool has_news() const { return device_.has_completions(device_cq_) || !events_.empty(); }
    /// Brings its `Usage` up to date with what peers have done.
    void count_usage();

    Process add_process(pid_t pid) { return memory_.add(pid); }
    bool stand_by(Process process, std::uint32_t fork) { return regions_.stand_by(process, fork); }
    void end_process(Process process);
    std::optional<Qpn> qpn_of(Handle qp);

    Outcome run(const AllocatePd& command, Created& reply);
    Outcome run(const RegisterMemory& command, Created& reply, Process process);
    Outcome run(const InheritMemory& command, InheritMemory::Reply& reply, Process process);
    Outcome run(const AllocateWindow& command, Created& reply);
    Outcome run(const CreateChannel& command, Created& reply);
    Outcome run(const CreateCq& command, Created& reply);
    Outcome run(const ResizeCq& command, Nothing& reply);
    Outcome run(const CreateSrq& command, CreateSrq::Reply& reply);
    Outcome run(const CreateQp& command, CreateQp::Reply& reply, Process process);
    Outcome run(const AttachQp& command, Nothing& reply);
    Outcome run(const Destroy& command, Nothing& reply);
    Outcome run(const ArmSrq& command, Nothing& reply);
    Outcome run(const QuerySrq& command, SrqStatus& reply);
    Outcome run(const ModifyQp& command, const PeerExtensions& peer);
    Outcome run(const QueryQp& command, QueryQp::Reply& reply);

    std::shared_ptr<Channel> channel(Handle handle) const;
    /// False if a channel has overflowed.
    bool flush_channels();

private:
    /// A request that brings data, and the region for it: a private one, if there are several.
    struct Target {
        std::uint64_t id;
        Key key;
    };

    struct WorkRing {
        Ring ring;
        std::uint32_t sges = 0;
        std::uint32_t taken = 0;
        std::uint32_t retired = 0;
        /// Of those that have yet to complete.
        std::deque<Target> targets;

        void retire_up_to(std::uint32_t count) {
            ring.header().consumed.store(retired = count, std::memory_order_release);
        }
    };

    struct Cq {
        os::Mapping memory;
        Ring ring;
        std::shared_ptr<Channel> channel;
        Cookie cookie = 0;
        std::uint32_t produced = 0;
        std::uint32_t seen_consumed = 0;
        std::uint32_t users = 0;
        bool is_overrun = false;
        /// The least arming that its unpublished completions satisfy; `off` if it has none.
        Arming wakes = Arming::off;
    };

    struct Srq {
        os::Mapping memory;
        WorkRing receives;
        SrqId id{};
        Cookie cookie = 0;
        /// Only for XRC.
        Cq* cq = nullptr;
        PdId pd{};
        bool is_broken = false;
    };

    struct Qp {
        os::Mapping memory;
        WorkRing sends;
        WorkRing receives;
        Cq* send_cq = nullptr;
        Cq* receive_cq = nullptr;
        Srq* srq = nullptr;
        Cookie cookie = 0;
        Handle handle = 0;
        Qpn qpn = 0;
        /// Of the region over its send ring.
        Key inline_key = 0;
        std::uint32_t inline_bytes = 0;
        PdId pd{};
        Service service{};
        /// Set while it is connected to another RNIC: the first PSN that it expected.
        std::optional<Psn> first_remote_psn;
        /// Its next request acts on a window, and so waits for the earlier ones.
        bool is_stalled = false;
        bool is_failure_logged = false;
        /// Its rings made no sense, and are ignored until it is reset.
        bool is_broken = false;
    };

    /// An SRQ's context in the device has this bit, beside its handle.
    static constexpr std::uint64_t srq_context = std::uint64_t{1} << 32;

    Doorbells& doorbells() const { return *reinterpret_cast<Doorbells*>(doorbells_.data()); }
    void take(Qp& qp);
    void take(Srq& srq);
    template <typename Post>
    bool take_receives(WorkRing& receives, Post post);
    bool take_sends(Qp& qp);
    std::errc post(Qp& qp, std::uint32_t index, const SendSlot& slot);
    void act_on_window(Qp& qp, const SendSlot& slot);
    /// For the request that has just been taken.
    void refuse(Qp& qp, const SendSlot& slot, Status status);
    void log_failure(Qp& qp, std::string_view cause = {});
    void count_usage(const Qp& qp);
    void note_target(WorkRing& work, std::uint64_t id, std::span<const Sge> sges) const;
    Placement take_placement(WorkRing& work, const Completion& completion);
    void hand_over(const Completion& completion);
    void hand_over_receive(Qp& qp, const Completion& completion);
    /// Frees the slots of the receives that QPs have drawn, whether or not those complete.
    void retire_drawn(Srq& srq);
    void push(Cq& cq, const Qp& qp, const Completion& completion, Placement placement = {},
              std::uint8_t flags = 0);
    void publish();

    /// Empty if that is beyond the program's share, or the machine's means.
    os::Mapping map_rings(std::size_t bytes, Outcome& outcome) const;
    void take_back_notices(Cookie cookie);
    std::errc destroy_qp(Handle handle);
    std::errc destroy_srq(Handle handle);
    std::errc destroy_cq(Handle handle);

    Device& device_;
    ProcessMemory memory_;
    Owner owner_;
    Qpn next_qpn_ = owner_.first_qpn;
    os::Mapping doorbells_;
    Channel& notices_;
    /// All completions pass through this one, so that the device's never overruns.
    CqId device_cq_;
    AsyncEvents events_;
    std::size_t ring_bytes_ = 0;
    std::set<Handle> pds_;
    Regions regions_{device_, memory_, doorbells().forks()};
    Windows windows_{device_, regions_};
    std::map<Handle, std::shared_ptr<Channel>> channels_;
    Handle next_channel_ = 0;
    SlotTable<Cq> cqs_{0, caps::completion_queues};
    SlotTable<Srq> srqs_{0, caps::shared_receive_queues};
    std::map<SrqId, Srq*> xrc_srqs_;
    SlotTable<Qp> qps_{0, caps::queue_pairs};
    std::vector<Cq*> unpublished_;
    /// As `ProcessMemory::take_sole_target`, for the completions that are being delivered.
    std::uint32_t sole_target_ = 0;
};

}  // namespace spindrift::rnic::verbs
