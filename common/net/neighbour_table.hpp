// Which MAC each on-link IP address has, and when to ask for it. It knows nothing of ARP's or ND's frames.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "common/core/hot_lines.hpp"
#include "common/core/time.hpp"
#include "common/net/control_frames.hpp"

namespace spindrift {

struct NeighbourEvent {
    enum class Kind : std::uint8_t {
        resolved,     ///< For the first time, or to another `link` than before.
        unreachable,  ///< No request was answered. The next `resolve` starts again.
        evicted,      ///< It made room for another, and is probably still where it was.
    };

    Kind kind = Kind::resolved;
    wire::IpAddress address{};
    LinkAddress link;
};

struct KnownNeighbour {
    wire::IpAddress address{};
    /// Empty while it has not answered.
    std::optional<LinkAddress> link;
    bool is_static = false;
};

/// An entry ages without a timer: it is checked when it is next used. So there is a deadline only while a
/// request is unanswered.
class NeighbourTable {
public:
    /// An answer is trusted for this long. After that it is still used while the neighbour is asked again.
    static constexpr Duration reachable_time = seconds(30);
    /// Requests start fast, because a virtual link often comes up just after its node. All last 3.1 s.
    static constexpr Duration first_retry = milliseconds(10);
    static constexpr Duration slowest_retry = milliseconds(500);
    static constexpr std::uint8_t max_requests = 11;
    /// Keeps a sweep of the subnet from pushing out the neighbours that exist.
    static constexpr std::size_t max_unanswered = 1024;

    /// Both may call back into the table.
    using Ask = std::function<void(Time, const wire::IpAddress&)>;
    using Notify = std::function<void(Time, const NeighbourEvent&)>;

    /// Static entries do not count against `capacity`.
    NeighbourTable(std::size_t capacity, Ask ask, Notify notify);

    /// What is known now. Starts asking if that is nothing, or old. With `max_unanswered` requests open it
    /// starts none and reports nothing, so a caller that waits has its own timeout.
    std::optional<LinkAddress> resolve(Time now, const wire::IpAddress& address);

    /// Asks again although the entry is fresh: for a transport that has stopped hearing from its peer.
    void doubt(Time now, const wire::IpAddress& address);

    /// What is known now, with no side effect.
    std::optional<LinkAddress> find(const wire::IpAddress& address) const;

    /// Never asked for, changed from the wire or evicted. Reports no event.
    void set_static(const wire::IpAddress& address, const LinkAddress& link);

    /// The neighbour was heard. An unknown one is added only if `create`, and never evicts a fresh entry.
    void learn(Time now, const wire::IpAddress& address, const LinkAddress& link, bool create);

    /// Repeats every open request at once, and its retries from the start: for a link that came up.
    void restart_requests(Time now);

    void advance(Time now);
    Time next_deadline() const { return retries_.empty() ? Time::never() : retries_.begin()->first; }
    void list_hot(HotLines& hot) const { hot.add(retries_); }

    std::vector<KnownNeighbour> list() const;
    std::size_t size() const { return learnt_.size() + static_.size(); }

private:
    struct Entry {
        std::optional<LinkAddress> link;
        Time stale_at;
        Time retry_at = Time::never();
        std::uint8_t requests = 0;
    };

    void ask(Time now, const wire::IpAddress& address, Entry& entry);
    void stop_asking(const wire::IpAddress& address, Entry& entry);
    bool make_room(Time now, Time stale_by);

    std::size_t capacity_;
    Ask ask_;
    Notify notify_;
    std::map<wire::IpAddress, LinkAddress> static_;
    std::map<wire::IpAddress, Entry> learnt_;
    std::set<std::pair<Time, wire::IpAddress>> retries_;
    wire::IpAddress eviction_hand_{};
};

}  // namespace spindrift
