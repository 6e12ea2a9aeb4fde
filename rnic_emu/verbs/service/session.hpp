// One opened device of one program: its socket, and all that it has made through that.
#pragma once

#include "rnic_emu/verbs/service/cm_ids.hpp"

namespace spindrift::rnic::verbs {

class Session {
public:
    /// The references must outlive it.
    Session(os::Descriptor socket, Device& device, CmIds& cm_ids, const Description& description);
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session();

    int socket() const { return socket_.get(); }
    pid_t pid() const { return pid_; }

    /// Answers one command. False if the program has gone, or does not keep to the protocol.
    bool serve();
    /// False if the program has let a channel overflow.
    bool flush_channels();
    void notify(Notice::What what) {
        if (queues_) {
            notices_.send(Notice{what});
        }
    }

    void take_requests() {
        if (queues_) {
            queues_->take_requests();
        }
    }
    void deliver() {
        if (queues_) {
            queues_->deliver();
        }
    }

private:
    template <typename Command>
    bool answer(std::span<const std::byte> message);

    Outcome run(const Describe& command, Description& reply);
    Outcome run(const Open& command, Open::Reply& reply);
    Outcome run(const FindSource& command, wire::IpAddress& reply);
    Outcome run(const CmCall& command, Created& reply);
    Outcome run(const Destroy& command, Nothing& reply);
    template <typename Command, typename Reply>
    Outcome run(const Command& command, Reply& reply) {
        return queues_->run(command, reply);
    }

    os::Descriptor socket_;
    pid_t pid_;
    Device& device_;
    CmIds& cm_ids_;
    const Description& description_;
    Channel notices_;
    /// From `Open` on.
    std::optional<Queues> queues_;
};

}  // namespace spindrift::rnic::verbs
