#include "common/driver/dpdk/lanes.hpp"

#include <cstring>

#include "common/driver/dpdk/ring.hpp"

namespace spindrift::dpdk {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

/// How much of its share a lane may make up for, after the others went on without it.
constexpr Duration longest_credit = milliseconds(10);

/// Without a rate to share, claims only tell the lanes of each other's queues.
constexpr Duration unshaped_claim_interval = microseconds(10);

/// Each store costs every other lane a cache miss.
bool is_worth_telling(Claim old, Claim claim) {
    const std::uint32_t change = std::max(old.weight, claim.weight) - std::min(old.weight, claim.weight);
    return claim.rank != old.rank || change > old.weight / 4;
}

}  // namespace

Lanes::Lanes(const Shape& shape, const std::function<Ring<Packet>*()>& make_ring)
    : shape_(shape), rings_(shape.count * shape.count) {
    std::ranges::generate(rings_, make_ring);
}

Lane::Lane(Lanes& all, LaneId index, Engine& engine, PortId port, PacketPool& pool)
    : all_(all),
      index_(index),
      count_(all.shape_.count),
      engine_(engine),
      sharer_(*engine.sharer()),
      port_(port),
      pool_(pool),
      link_(all.shape_.link),
      backlog_(count_) {
    own_lane_.fill(index);
}

Lane::~Lane() {
    for (std::vector<Packet>& packets : backlog_) {
        pool_.release(packets);
    }
}

void Lane::set_rates(std::optional<Rate> own, std::optional<Rate> speed) {
    link_.speed = speed ? speed : link_.speed;
    shaping_ = link_.shaping(own, all_.shape_.slack);
}

bool Lane::receive(Time now, std::span<Packet> burst) {
    std::size_t moved = burst.size();
    distribute(now, burst, all_.shape_.each_has_queues);
    std::array<Packet, max_burst> room;
    if (backlog_size_ == 0) {
        const std::size_t turned = sharer_.turn_back(room);
        distribute(now, std::span{room}.first(turned), false);
        moved += turned;
    }
    for (std::size_t other = 0; other < count_; ++other) {
        if (const std::size_t count = other != index_ ? all_.ring(other, index_)->pop(room) : 0; count > 0) {
            engine_.receive(now, port_, std::span{room}.first(count));
            moved += count;
        }
    }
    return (backlog_size_ > 0 && empty_backlog()) || moved > 0;
}

void Lane::distribute(Time now, std::span<Packet> burst, bool is_spread) {
    if (burst.empty()) {
        return;
    }
    std::array lanes = own_lane_;
    if (count_ > 1) {
        sharer_.steer(port_, burst, is_spread, lanes);
    }
    const bool stays_whole = std::memcmp(lanes.data(), own_lane_.data(), lanes.size()) == 0;
    std::size_t kept = stays_whole ? burst.size() : 0;
    for (std::size_t at = kept; at < burst.size(); ++at) {
        const Packet packet = burst[at];
        if (lanes[at] == index_) [[likely]] {
            burst[kept++] = packet;
        } else if (lanes[at] != every_lane) {
            pass_on(lanes[at], packet);
        } else {
            for (std::size_t other = 0; other < count_; ++other) {
                pass_on(other, other != index_ ? pool_.copy(packet) : Packet{});
            }
            burst[kept++] = packet;
        }
    }
    if (kept > 0) {
        engine_.receive(now, port_, burst.first(kept));
    }
}

void Lane::pass_on(std::size_t lane, Packet packet) {
    if (packet) {
        backlog_[lane].push_back(packet);
        ++backlog_size_;
    }
}

bool Lane::empty_backlog() {
    const std::size_t before = backlog_size_;
    for (std::size_t lane = 0; lane < count_; ++lane) {
        if (std::vector<Packet>& packets = backlog_[lane]; !packets.empty()) {
            const std::size_t taken = all_.ring(index_, lane)->push(packets);
            packets.erase(packets.begin(), packets.begin() + static_cast<std::ptrdiff_t>(taken));
            backlog_size_ -= taken;
        }
    }
    return backlog_size_ < before;
}

std::size_t Lane::transmit(Time now, std::span<Packet> room) {
    if (index_ != 0) {
        return take_from_engine(now, room);
    }
    // One lane sends all pauses, or a resume could overtake another lane's later pause.
    room[0] = merged_pause();
    std::size_t count = room[0] ? 1 : 0;
    const std::size_t sources = all_.shape_.each_has_queues ? 1 : count_;
    first_source_ = first_source_ + 1 < sources ? first_source_ + 1 : 0;
    for (std::size_t step = 0; step < sources && count < room.size(); ++step) {
        const auto source = static_cast<LaneId>((first_source_ + step) % sources);
        count += source == 0 ? take_from_engine(now, room.subspan(count))
                             : all_.way_out(source)->pop(room.subspan(count));
    }
    return count;
}

std::size_t Lane::take_from_engine(Time now, std::span<Packet> room) {
    const bool is_gated = count_ > 1 && shaping_.rate;
    bool is_in_turn = true;
    if (is_gated || (count_ > 1 && next_claim_ <= now)) {
        next_claim_ = now + unshaped_claim_interval;
        const Claim claim = sharer_.claim(now, port_);
        bid(claim);
        // A lane that does not take its turn, as when it has lost its CPU, must not leave the link idle.
        const Duration patience = look_at_rivals(now) ? shaping_.slack / 2 : Duration{};
        is_in_turn = !is_gated || Time{all_.free_at_.load(relaxed)} + patience <= now;
        room = is_in_turn ? room : room.first(std::min<std::size_t>(room.size(), claim.urgent_frames));
    }
    const std::span sent = room.first(room.empty() ? 0 : engine_.transmit(now, port_, room));
    if (sent.empty()) {
        return 0;
    }
    if (is_gated) {
        pay(now, sent, is_in_turn);
    }
    const wire::PfcFrame* pause = wire::PfcFrame::parse(sent.front().stored());
    if (pause == nullptr) [[likely]] {
        return sent.size();
    }
    note_pause(*pause);
    pool_.release(sent.front());
    std::ranges::copy(sent.subspan(1), sent.begin());
    return sent.size() - 1;
}

void Lane::bid(Claim claim) {
    Lanes::Bid& own = all_.bids_[index_];
    weight_ = claim.weight > 0 ? claim.weight : weight_;
    if (shaping_.rate && claim.weight > 0) {
        const double bytes =
            static_cast<double>(shaping_.rate->bits_per_second) / 8 * longest_credit.seconds();
        const double least = all_.round_.load(relaxed) - (claim_.weight > 0 ? bytes / weight_ : 0);
        if (turn_ < least) {
            own.turn.store(turn_ = least, relaxed);
        }
    }
    if (is_worth_telling(claim_, claim)) {
        own.claim.store(claim_ = {claim.weight, claim.rank}, relaxed);
    }
}

bool Lane::look_at_rivals(Time now) {
    Claim rivals;
    bool must_wait = false;
    for (std::size_t other = 0; other < count_; ++other) {
        const Lanes::Bid& theirs = all_.bids_[other];
        const Claim claim = theirs.claim.load(relaxed);
        if (other == index_ || claim.weight == 0) {
            continue;
        }
        must_wait |= claim.rank == claim_.rank ? theirs.turn.load(relaxed) < turn_ : claim.rank > claim_.rank;
        if (claim.rank >= rivals.rank) {
            const std::uint32_t so_far = claim.rank == rivals.rank ? rivals.weight : 0;
            rivals = {so_far + std::min(claim.weight, UINT32_MAX - so_far), claim.rank};
        }
    }
    if (rivals != rivals_) {
        sharer_.set_rivals(now, port_, rivals_ = rivals);
    }
    return must_wait && claim_.weight > 0;
}

void Lane::pay(Time now, std::span<const Packet> sent, bool is_in_turn) {
    std::uint64_t bytes = 0;
    for (const Packet packet : sent) {
        bytes += wire::link_bytes(packet.length());
    }
    const std::uint64_t cost = shaping_.rate->time_for(bytes).ticks;
    const std::uint64_t slack = shaping_.slack.ticks;
    std::uint64_t free_at = all_.free_at_.load(relaxed);
    while (!all_.free_at_.compare_exchange_weak(free_at, std::max(free_at + slack, now.ticks) - slack + cost,
                                                relaxed)) {
    }
    if (is_in_turn && claim_.weight > 0) {
        all_.round_.store(std::max(all_.round_.load(relaxed), turn_), relaxed);
        all_.bids_[index_].turn.store(turn_ += static_cast<double>(bytes) / weight_, relaxed);
    }
}

void Lane::note_pause(const wire::PfcFrame& frame) {
    Lanes::Pausing own{frame.ethernet.source};
    for (std::size_t priority = 0; priority < wire::priority_count; ++priority) {
        if (frame.names(priority) && frame.quanta[priority].get() != 0) {
            own.priorities |= static_cast<std::uint16_t>(1U << priority);
        }
    }
    all_.pausing_[index_].store(own, relaxed);
    all_.pause_serial_.fetch_add(1, std::memory_order_release);
}

Lanes::Pausing Lane::pausing() const {
    Lanes::Pausing merged;
    for (const auto& lane : std::span{all_.pausing_}.first(count_)) {
        const Lanes::Pausing each = lane.load(relaxed);
        merged.source = each.source != wire::MacAddress{} ? each.source : merged.source;
        merged.priorities |= each.priorities;
    }
    return merged;
}

/// Null unless an engine has sent one since the last.
Packet Lane::merged_pause() {
    const std::uint32_t serial = all_.pause_serial_.load(std::memory_order_acquire);
    const bool is_due = serial != pause_serial_ && link_.pauses == Pauses::software;
    const Packet packet = is_due ? pool_.allocate(sizeof(wire::PfcFrame)) : Packet{};
    if (packet) [[unlikely]] {
        const Lanes::Pausing merged = pausing();
        auto frame = wire::PfcFrame::from(merged.source);
        for (std::size_t priority = 0; priority < wire::priority_count; ++priority) {
            if (((merged.priorities | announced_) >> priority & 1) != 0) {
                frame.pause(priority, (merged.priorities >> priority & 1) != 0 ? 0xffff : 0);
            }
        }
        wire::store(packet.data(), frame);
        pause_serial_ = serial;
        announced_ = merged.priorities;
    }
    return packet;
}

}  // namespace spindrift::dpdk
