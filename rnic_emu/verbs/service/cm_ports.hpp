// Which CM id has which port and address, and where a listener is expected back.
#pragma once

#include <map>
#include <set>

#include "common/wire/cm.hpp"
#include "rnic_emu/verbs/protocol.hpp"

namespace spindrift::rnic::verbs {

struct Binding {
    bool is_datagram = false;
    /// 0 if it has none.
    std::uint16_t port = 0;
    /// An unspecified one stands for all of its IP version, or of both.
    wire::IpAddress address{};
    bool has_both_versions = false;

    std::uint64_t service_at(std::uint16_t number) const {
        return is_datagram ? wire::datagram_service_id(number) : wire::ip_service_id(number);
    }
    std::uint64_t service() const { return service_at(port); }
    bool covers(const wire::IpAddress& other) const;
};

class CmPorts {
public:
    /// It chooses only ports that no other lane does.
    CmPorts(std::size_t lane, std::size_t lane_count) : lane_(lane), lane_count_(lane_count) {}

    /// Chooses the port if that is 0. False if it is taken.
    bool bind(Handle id, Binding& binding);
    void unbind(Handle id, const Binding& binding);
    std::optional<Handle> find(std::uint64_t service, const wire::IpAddress& address) const;

    // perftest's server closes its listener when it has accepted one connection. It listens again a second or
    // more later, and its client does not wait for that.
    void note_closed_listener(Time now, const Binding& binding);
    void note_accepted(std::uint16_t port, const wire::IpAddress& peer) { accepted_.emplace(port, peer); }
    void forget_accepted(std::uint16_t port, const wire::IpAddress& peer) {
        accepted_.erase(accepted_.find({port, peer}));
    }
    /// On every port, from now on.
    void expect_listeners() { expects_listeners_ = true; }
    /// Until when a request that has found no listener waits for one.
    Time patience_for(Time now, std::uint64_t service, const wire::IpAddress& peer,
                      const wire::IpAddress& address) const;

private:
    struct Holder {
        Handle id;
        Binding binding;
    };

    struct Vacancy {
        Time until;
        Binding binding;
    };

    /// By their service ids, since each port space has its own ports.
    std::multimap<std::uint64_t, Holder> holders_;
    std::map<std::uint64_t, Vacancy> vacancies_;
    std::multiset<std::pair<std::uint16_t, wire::IpAddress>> accepted_;
    std::size_t lane_;
    std::size_t lane_count_;
    std::uint16_t next_port_ = 0;
    bool expects_listeners_ = false;
};

}  // namespace spindrift::rnic::verbs
