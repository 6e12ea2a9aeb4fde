// One process's socket, and the commands that come through it.
#pragma once

#include "rnic_emu/verbs/service/session.hpp"

namespace spindrift::rnic::verbs {

/// Forked children inherit the socket with the objects that were made through it, and keep it open. So those
/// objects last until it is closed, which may be long after its process has ended.
class Connection {
public:
    /// `rnic` must outlive it.
    Connection(os::Descriptor socket, Rnic& rnic);
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    ~Connection();

    int socket() const { return socket_.get(); }
    pid_t pid() const { return pid_; }

    /// Answers one command. False if the socket has been closed, or the program does not keep to the
    /// protocol.
    bool serve();
    /// False if the program has let a channel overflow.
    bool flush_channels() { return !session_ || session_->flush_channels(); }
    void end_process();

private:
    template <typename Command>
    bool answer(std::span<const std::byte> message);

    Outcome run(const Describe& command, Description& reply);
    Outcome run(const ReadCounters& command, Counters& reply);
    Outcome run(const Open& command, Open::Reply& reply);
    Outcome run(const Join& command, Reason& reply);
    Outcome run(const StandBy& command, Nothing& reply);
    template <typename Command, typename Reply>
    Outcome run(const Command& command, Reply& reply) {
        return session_->run(command, reply, process_);
    }
    void enter(std::shared_ptr<Session> session);
    void deliver();

    os::Descriptor socket_;
    /// 0 once the process has ended.
    pid_t pid_;
    Rnic& rnic_;
    /// From `Open`, `Join` or `StandBy` on.
    std::shared_ptr<Session> session_;
    Process process_ = 0;
};

}  // namespace spindrift::rnic::verbs
