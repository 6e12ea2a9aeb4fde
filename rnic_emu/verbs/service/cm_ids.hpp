// The CM ids of all programs on one RNIC: their ports, and their connections in the device's CM.
#pragma once

#include "rnic_emu/verbs/service/queues.hpp"

namespace spindrift::rnic::verbs {

class CmIds {
public:
    explicit CmIds(Device& device) : device_(device) {}

    Outcome run(const Queues& owner, const CmCall& call, Created& reply);
    /// As the kernel does, it takes leave of the peer.
    std::errc destroy(const Queues& owner, Handle handle);
    void destroy_all(const Queues& owner);

    void deliver() {
        while (!events_.empty()) [[unlikely]] {
            on_event(events_.pop_front());
        }
        if (!vacancies_.empty()) [[unlikely]] {
            end_vacancies();
        }
    }

private:
    struct Id {
        const Queues* owner = nullptr;
        std::shared_ptr<Channel> channel;
        bool is_datagram = false;
        /// The one that it holds, if not 0.
        std::uint16_t port = 0;
        bool is_listening = false;
        bool is_disconnecting = false;
        std::optional<ConnectionId> connection;

        std::uint64_t service_at(std::uint16_t number) const {
            return is_datagram ? wire::datagram_service_id(number) : wire::ip_service_id(number);
        }
    };

    /// A port whose listener has just gone. perftest listens there again, and its client does not wait for
    /// that.
    struct Vacancy {
        Time until;
        std::vector<CmEvent> requests;
    };

    void end_vacancies();
    void migrate(Id& id, Handle handle, const std::shared_ptr<Channel>& channel);
    Id* find(const Queues& owner, Handle handle);
    std::optional<Handle> create(const Queues& owner, std::shared_ptr<Channel> channel, bool is_datagram);
    std::errc bind(Id& id, Handle handle, std::uint16_t port);
    std::errc listen(Id& id);
    std::errc connect(Id& id, Handle handle, const CmCall& call);
    std::errc continue_connection(Id& id, const CmCall& call);
    std::errc answer_lookup(Id& id, const CmCall& call);
    void take_leave(ConnectionId connection);
    void drop_connection(Id& id);
    void on_request(const CmEvent& event);
    void on_event(const CmEvent& event);

    Device& device_;
    CmChannel events_;
    std::map<Handle, Id> ids_;
    std::map<const Queues*, std::uint32_t> counts_;
    /// By their service ids, since each port space has its own.
    std::map<std::uint64_t, Handle> ports_;
    std::map<std::uint64_t, Vacancy> vacancies_;
    Time next_vacancy_end_;
    std::map<ConnectionId, Handle> connections_;
    Handle next_handle_ = 0;
    std::uint16_t next_port_ = 0;
};

}  // namespace spindrift::rnic::verbs
