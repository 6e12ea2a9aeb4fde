#include "common/driver/virtual/partition.hpp"

#include <numeric>
#include <ranges>

namespace spindrift {
namespace {

/// An engine that had a frame due and gave none is asked again after this, so that time always moves on.
constexpr Duration retry_interval = nanoseconds(1);

/// A node's first frames are fetched before its turn, and any others a little before theirs.
constexpr std::size_t packets_at_once = 256;
constexpr std::size_t packets_ahead = 8;

/// The one whose engine this thread is in.
thread_local Partition* running = nullptr;

/// Of two that are equal, the first that was sent arrives first.
bool arrives_before(const Delivery& a, const Delivery& b) {
    return a.time != b.time ? a.time < b.time : a.port < b.port;
}

template <typename T>
std::span<T> at_least(std::vector<T>& room, std::size_t count) {
    room.resize(std::max(room.size(), count));
    return std::span{room}.first(count);
}

}  // namespace

NodeId Partition::add(NodeId id, Engine* engine, std::uint32_t ports) {
    nodes_.push_back({engine, std::vector<Channel>(ports), Agenda{departure_slot(ports)}, {}, {}, id});
    nodes_.back().is_captured = watcher_ != nullptr;
    return static_cast<NodeId>(nodes_.size() - 1);
}

void Partition::start(Duration window) {
    calendar_.set_window(window_ = window);
    agenda_ = Agenda{nodes_.size()};
    counts_.resize(nodes_.size());
    for (NodeId place = 0; place < nodes_.size(); ++place) {
        Node& node = nodes_[place];
        node.agenda.set(timer_slot, node.engine != nullptr ? Time{} : Time::never());
        for (std::size_t port = 0; port < node.channels.size(); ++port) {
            node.agenda.set(departure_slot(port), node.channels[port].is_connected ? Time{} : Time::never());
        }
        agenda_.set(place, node.agenda.earliest());
    }
}

void Partition::run_window(Time last, std::span<Partition* const> senders) {
    running = this;
    collect_mail(senders);
    plan_visits(last);
    // A window with fewer frames finds its state in the last cache, and fetching costs as much as it saves.
    constexpr std::size_t frames_in_cache = 3000;
    const bool is_beyond_cache = due_.size() * outboxes_.size() > frames_in_cache;
    events = 0;
    latest = {};
    for (std::size_t visit = 0; visit < visits_.size(); ++visit) {
        if (is_beyond_cache) {
            look_ahead(visit);
        }
        Node& node = nodes_[visits_[visit].place];
        cause_ = node.id;
        events += node.last_events = run_node(node, put_in_order(arrivals_of(visit), last), last);
        latest = std::max(latest, now_);
        agenda_.set(visits_[visit].place, node.agenda.earliest());
        if (is_beyond_cache) {
            list_hot(node, last);
        }
    }
}

void Partition::collect_mail(std::span<Partition* const> senders) {
    for (Partition* sender : senders) {
        std::vector<Delivery>& mail = sender->outboxes_[number_].turns[turn_];
        for (const Delivery& each : mail) {
            calendar_.add(each.time, each.packet, {each.node, each.port});
        }
        mail.clear();
    }
    turn_ ^= 1;
    earliest_mail_ = Time::never();
}

/// A counting sort by node, in time that does not depend on the nodes that have nothing to do.
void Partition::plan_visits(Time last) {
    calendar_.take(last, due_);
    visits_.clear();
    if (agenda_.earliest() <= last) {
        agenda_.next();  // Brings a distant time within its horizon.
    }
    // A count is one more than the node's frames, so that a node with none is listed once.
    agenda_.for_each_due(last, [&](NodeId place) {
        visits_.push_back({place});
        counts_[place] = 1;
    });
    for (const Delivery& each : due_) {
        if (counts_[each.node]++ == 0) [[unlikely]] {
            visits_.push_back({each.node});
            ++counts_[each.node];
        }
    }
    std::uint32_t end = 0;
    for (Visit& visit : visits_) {
        visit.end = end += std::exchange(counts_[visit.place], end) - 1;
    }
    const std::span by_node = at_least(by_node_, due_.size());
    for (const Delivery& each : due_) {
        by_node[counts_[each.node]++] = each;
    }
    for (const Visit& visit : visits_) {
        counts_[visit.place] = 0;
    }
}

inline std::span<Delivery> Partition::arrivals_of(std::size_t visit) {
    return {by_node_.data() + (visit > 0 ? visits_[visit - 1].end : 0), by_node_.data() + visits_[visit].end};
}

/// A node with little to do gets only the front of its list.
inline std::span<const std::byte* const> Partition::wanted_lines(std::size_t visit) {
    constexpr std::size_t lines_per_event = 12;
    const Node& node = nodes_[visits_[visit].place];
    const std::size_t expected = std::max<std::size_t>(node.last_events, arrivals_of(visit).size()) + 2;
    return node.hot.lines().first(std::min(node.hot.lines().size(), expected * lines_per_event));
}

/// Each step fetches what the next one reads.
inline void Partition::look_ahead(std::size_t visit) {
    fetcher_.finish();
    if (visit + 3 < visits_.size()) {
        prefetch(nodes_[visits_[visit + 3].place]);
    }
    if (visit + 2 < visits_.size()) {
        fetcher_.add_lines_of(std::as_bytes(wanted_lines(visit + 2)));
        fetcher_.add_lines_of(std::as_bytes(nodes_[visits_[visit + 2].place].waiting.lines()));
        fetcher_.add_lines_of(std::as_bytes(arrivals_of(visit + 2)));
    }
    if (visit + 1 < visits_.size()) {
        fetcher_.add(wanted_lines(visit + 1));
        fetcher_.add(nodes_[visits_[visit + 1].place].waiting.lines());
        for (const Delivery& each : arrivals_of(visit + 1) | std::views::take(packets_at_once)) {
            fetcher_.add(HeapPool::lines_of(each.packet));
        }
    }
    fetcher_.spread_over(std::max<std::size_t>(nodes_[visits_[visit].place].last_events, 1));
}

/// A comparison sort would mispredict several branches for each frame. With a bin of time for each, few are
/// left out of place.
inline std::span<const Delivery> Partition::put_in_order(std::span<Delivery> arrivals, Time last) {
    constexpr std::size_t few = 6;
    constexpr std::uint32_t crowd = 64;
    std::uint32_t fullest = 0;
    if (arrivals.size() > few) {
        const auto span = static_cast<std::uint64_t>(window_.ticks);
        const auto shift = std::bit_width(span / arrivals.size() / 2);
        const auto bin_of = [&](const Delivery& each) {
            return (each.time.ticks + span - last.ticks) >> shift;
        };
        bins_.assign((span >> shift) + 1, 0);
        for (const Delivery& each : arrivals) {
            fullest = std::max(fullest, ++bins_[bin_of(each)]);
        }
        std::exclusive_scan(bins_.begin(), bins_.end(), bins_.begin(), 0U);
        const std::span sorted = at_least(in_order_, arrivals.size());
        for (const Delivery& each : arrivals) {
            sorted[bins_[bin_of(each)]++] = each;
        }
        arrivals = sorted;
    }
    if (fullest > crowd) [[unlikely]] {
        std::ranges::stable_sort(arrivals, arrives_before);
    }
    for (std::size_t next = 1; next < arrivals.size(); ++next) {
        for (std::size_t at = next; at > 0 && arrives_before(arrivals[at], arrivals[at - 1]); --at) {
            std::swap(arrivals[at], arrivals[at - 1]);
        }
    }
    return arrivals;
}

/// At one instant frames arrive first, then timers run, and frames leave.
[[gnu::always_inline]] inline std::uint32_t Partition::run_node(Node& node,
                                                                std::span<const Delivery> arrivals,
                                                                Time last) {
    Engine& engine = *node.engine;
    for (std::uint32_t count = 0;; ++count) {
        fetcher_.step();
        const Time next = node.agenda.earliest();
        if (!arrivals.empty() && arrivals.front().time <= next) {
            const Delivery& arrival = arrivals.front();
            if (arrivals.size() > packets_ahead) {
                HeapPool::prefetch(arrivals[packets_ahead].packet);
            }
            arrivals = arrivals.subspan(1);
            now_ = arrival.time;
            if (node.is_captured) [[unlikely]] {
                sight(node, arrival);
            }
            std::array frame{arrival.packet};
            engine.receive(now_, arrival.port, frame);
        } else if (next > last) {
            return count;
        } else if (now_ = next; node.agenda.next() == timer_slot) {
            engine.advance(next);
        } else {
            serve(node, static_cast<PortId>(node.agenda.next() - departure_slot(0)));
        }
        settle(node);
    }
}

void Partition::sight(const Node& node, const Delivery& arrival) {
    if (watcher_ != nullptr) {
        watcher_->on_arrival(now_, {node.id, arrival.port}, arrival.packet);
    }
    if (node.channels[arrival.port].is_captured) {
        sightings.push_back({now_, {node.id, arrival.port}, pool.copy(arrival.packet)});
    }
}

/// At the end of its turn, while it is all in the cache.
void Partition::list_hot(Node& node, Time last) const {
    constexpr std::uint32_t visits_per_list = 64;
    if (++node.visits % visits_per_list == 4) [[unlikely]] {
        node.hot.clear();
        node.agenda.list_hot(node.hot);
        node.hot.add_elements(node.channels);
        node.engine->list_hot(node.hot);
    }
    node.waiting.clear();
    if (node.channels.size() > 1) {
        node.agenda.for_each_due(last + window_, [&](Agenda::Slot slot) {
            if (slot != timer_slot) {
                node.engine->list_waiting(static_cast<PortId>(slot - departure_slot(0)), node.waiting);
            }
        });
    }
}

/// Sends a frame if one may leave, so a port that is free needs no event, and nor does one with no more.
[[gnu::always_inline]] inline void Partition::serve(Node& node, PortId port) {
    Engine& engine = *node.engine;
    Channel& channel = node.channels[port];
    Time due = std::max(engine.next_departure(port), channel.shaper.free_at());
    if (due <= now_) {
        std::array<Packet, 1> room{};
        if (engine.transmit(now_, port, room) == 1) {
            channel.shaper.send(now_, room[0].length());
            if (watcher_ != nullptr) [[unlikely]] {
                watcher_->on_departure(now_, channel.shaper.free_at(), {node.id, port}, room[0]);
            }
            launch(channel, room[0]);
        }
        due = std::max(engine.next_departure(port), channel.shaper.free_at());
        due = due > now_ ? due : now_ + retry_interval;
    }
    node.agenda.set(departure_slot(port), due);
}

[[gnu::always_inline]] inline void Partition::launch(Channel& channel, Packet packet) {
    const Time arrival = channel.shaper.free_at() + channel.delay;
    if (!channel.faults) [[likely]] {
        post(channel, arrival, packet);
        return;
    }
    channel.faults->push(now_, {&packet, 1}, arrival - now_);
    for (Time due; (due = channel.faults->next_departure()) != Time::never();) {
        channel.faults->pull(due, {&packet, 1});
        post(channel, due, packet);
    }
}

[[gnu::always_inline]] inline void Partition::post(const Channel& channel, Time arrival, Packet packet) {
    if (channel.partition == number_) {
        calendar_.add(arrival, packet, channel.to);
    } else {
        outboxes_[channel.partition].turns[turn_].emplace_back().set(arrival, packet, channel.to);
        earliest_mail_ = std::min(earliest_mail_, arrival);
    }
}

/// Follows every call into an engine.
[[gnu::always_inline]] inline void Partition::settle(Node& node) {
    node.engine->take_woken_ports([&](PortId port) {
        if (port < node.channels.size() && node.channels[port].is_connected) {
            serve(node, port);
        }
    });
    node.agenda.set(timer_slot, std::max(node.engine->next_deadline(), now_));
    if (watcher_ != nullptr) [[unlikely]] {
        watcher_->on_settled(now_, node.id);
    }
}

void Partition::run_job(NodeId place, Time now, std::size_t cause, const Driver::Job& job) {
    running = this;
    now_ = now;
    cause_ = cause;
    Node& node = nodes_[place];
    job(now);
    settle(node);
    agenda_.set(place, node.agenda.earliest());
}

void Partition::defer(NodeId node, const Driver::Job& job) {
    running->deferred.push_back({running->now_, running->cause_, node, job});
}

void Partition::close() {
    const auto release = [&](std::vector<Delivery>& deliveries) {
        for (const Delivery& each : std::exchange(deliveries, {})) {
            pool.release(each.packet);
        }
    };
    for (Outbox& outbox : outboxes_) {
        std::ranges::for_each(outbox.turns, release);
    }
    while (calendar_.earliest() != Time::never()) {
        calendar_.take(Time::never(), due_);
        release(due_);
    }
    pool.flush();
}

}  // namespace spindrift
