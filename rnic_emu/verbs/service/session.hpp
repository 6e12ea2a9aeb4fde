// One opened device, and all that has been made on it by the process that opened it and by its forked
// children.
#pragma once

#include <memory>

#include "rnic_emu/verbs/service/cm_ids.hpp"

namespace spindrift::rnic::verbs {

class Session;

/// What all programs of one RNIC share.
struct Rnic {
    Device& device;
    Description description;
    const ServerSettings& settings;
    CmIds cm_ids{device, settings.is_host};
    /// Each enters and leaves by itself.
    std::vector<Session*> sessions;
    /// By the number of a scenario's workload. The first is for all other programs.
    std::map<std::uint32_t, Usage> usages{{0, {}}};
};

class Session : public std::enable_shared_from_this<Session> {
public:
    /// `rnic` must outlive it.
    Session(Rnic& rnic, const Queues::Owner& owner, os::Mapping doorbells, Channel notices);
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session();

    Secret secret() const { return secret_; }
    Queues& queues() { return queues_; }
    /// False if the program has let a channel overflow.
    bool flush_channels();
    void notify(Notice::What what) { notices_.send(Notice{what}); }

    template <typename Command, typename Reply>
    Outcome run(const Command& command, Reply& reply, Process process) {
        Outcome outcome = perform(command, reply, process);
        if constexpr (requires { reply.handle; }) {
            if (const std::optional<Kind> kind = kind_made_by(command);
                kind && outcome.error == std::errc{}) {
                makers_[{*kind, reply.handle}] = process;
            }
        }
        return outcome;
    }

    /// For when neither the process nor a child that inherited its objects is left to use them.
    void destroy_objects_of(Process process);

private:
    template <typename Command>
    static std::optional<Kind> kind_made_by(const Command& /*command*/) {
        return Command::makes;
    }
    static std::optional<Kind> kind_made_by(const RegisterMemory& command);
    static std::optional<Kind> kind_made_by(const CmCall& command);

    Outcome perform(const RegisterMemory& command, Created& reply, Process process);
    Outcome perform(const InheritMemory& command, InheritMemory::Reply& reply, Process process);
    Outcome perform(const CreateQp& command, CreateQp::Reply& reply, Process process);
    Outcome perform(const FindSource& command, wire::IpAddress& reply, Process process);
    Outcome perform(const ModifyQp& command, Nothing& reply, Process process);
    Outcome perform(const CmCall& command, Created& reply, Process process);
    Outcome perform(const Destroy& command, Nothing& reply, Process process);
    template <typename Command, typename Reply>
    Outcome perform(const Command& command, Reply& reply, Process /*process*/) {
        return queues_.run(command, reply);
    }

    Rnic& rnic_;
    Secret secret_;
    Channel notices_;
    Queues queues_;
    /// In the order in which they can be destroyed.
    std::map<std::pair<Kind, Handle>, Process, std::greater<>> makers_;
};

}  // namespace spindrift::rnic::verbs
