// The library's side of each object. The struct that the program sees comes first in it.
#pragma once

#include <atomic>

#include "rnic_emu/verbs/library/context.hpp"

namespace spindrift::rnic::verbs {

inline ibv_mtu mtu_code(std::uint32_t bytes) {
    return static_cast<ibv_mtu>(std::countr_zero(bytes) - 7);
}
inline ibv_gid gid_of(const wire::IpAddress& address) {
    return std::bit_cast<ibv_gid>(address);
}
inline wire::IpAddress address_of(const ibv_gid& gid) {
    return std::bit_cast<wire::IpAddress>(gid);
}

const char* name_of(ibv_qp_state state);

struct Pd : ibv_pd {
    /// The RNIC does not know of these.
    std::atomic<int> address_handles = 0;
};

/// To the RNIC it is a protection domain.
struct Xrcd : ibv_xrcd {
    Handle handle;
};

struct Ah : ibv_ah {
    PathFields path{};
};

/// An errno value.
int read_path(Context& context, const ibv_ah_attr& attributes, PathFields& path);
/// Gives `error` back, and says so if it means that there is no route.
int explain_route(int error, const PathFields& path);
/// The index of one of the port's addresses.
std::optional<std::uint8_t> gid_index_of(const Context& context, const wire::IpAddress& address);

struct CompletionChannel : ibv_comp_channel {
    Handle handle;
    EventReader reader;
};

struct Cq : ibv_cq_ex {
    static Cq& of(ibv_cq* cq) { return *static_cast<Cq*>(reinterpret_cast<ibv_cq_ex*>(cq)); }

    /// Removes the completions of a QP that has been reset or destroyed.
    void purge(Qpn qpn);

    std::mutex lock;
    os::Mapping memory;
    Ring ring;
    std::uint32_t empty_polls = 0;
    /// For the extended poll.
    ibv_wc current{};
    std::int64_t current_time_ns = 0;
    Cookie cookie = 0;
    EventCount events;
};

/// Where a program puts its work requests.
struct WorkRing {
    /// With the lock held. After a fork, another process may have posted last.
    void begin() {
        if (const std::uint32_t published = ring.header().produced.load(std::memory_order_relaxed);
            published != produced) [[unlikely]] {
            produced = published;
            seen_freed = *freed;
        }
    }

    bool is_full() {
        const auto is_at_capacity = [&] {
            return static_cast<std::uint16_t>(produced - seen_freed) >= ring.capacity();
        };
        if (is_at_capacity()) {
            seen_freed = freed->load(std::memory_order_acquire);
        }
        return is_at_capacity();
    }

    /// For a QP that is new or has been reset.
    void empty() { *freed = seen_freed = produced = ring.header().produced.load(); }

    void publish(const Context& context, std::uint32_t bell) const {
        ring.header().produced.store(produced, std::memory_order_release);
        context.ring(bell);
    }

    std::mutex lock;
    Ring ring;
    std::uint32_t sges = 0;
    std::uint32_t produced = 0;
    /// As on a NIC, a QP's slot is free once its completion or a later one has been polled.
    std::atomic<std::uint32_t>* freed = nullptr;
    std::uint32_t seen_freed = 0;
};

struct Srq : ibv_srq {
    os::Mapping memory;
    WorkRing receives;
    /// Only for XRC.
    std::optional<std::uint32_t> number;
    Cookie cookie = 0;
    EventCount events;
};

struct Qp : ibv_qp_ex {
    static Qp& of(ibv_qp* qp) { return *static_cast<Qp*>(reinterpret_cast<ibv_qp_ex*>(qp)); }
    bool is_datagram() const { return qp_base.qp_type == IBV_QPT_UD; }

    /// The requests between `ibv_wr_start` and `ibv_wr_complete`.
    struct Batch {
        std::uint32_t first = 0;
        int error = 0;
        SendSlot* last = nullptr;
    };

    os::Mapping memory;
    WorkRing sends;
    WorkRing receives;
    ibv_qp_cap cap{};
    bool signals_all = false;
    bool is_extended = false;
    Batch batch;
    /// All that it has been given, for queries.
    ibv_qp_attr attributes{};
    /// The multicast addresses that it is attached to.
    std::set<wire::IpAddress> groups;
    Cookie cookie = 0;
    EventCount events;
};

int bind_window(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* details);
void install_work_requests(Qp& qp);
void purge_completions(const ibv_qp& qp);

}  // namespace spindrift::rnic::verbs
