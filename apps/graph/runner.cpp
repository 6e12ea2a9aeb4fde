#include "apps/graph/runner.hpp"

#include <fmt/core.h>

namespace spindrift::apps::graph {
namespace {

using namespace workload;

/// A rank that fails tells rank 0, which ends them all.
class Runner final : public Workload, private Rank, private FlowOwner {
public:
    Runner(const Context& context, std::shared_ptr<const JobPlan> plan, RankId rank)
        : Workload(context, plan->verify),
          Rank(rank),
          plan_(std::move(plan)),
          box_(context.box),
          keeps_journal_(context.keeps_journal),
          time_(earliest_post()),
          record_{.rank = rank, .host = plan_->numbers[rank]} {
        for (const LaneUse& use : plan_->lanes[rank]) {
            totals_.messages += use.messages - use.handovers;
            planned_bytes_ += static_cast<double>(use.bytes);
        }
        records_.reserve(totals_.messages);
        set_deadline(lead(time_));
    }

    void advance() override {
        if (phase_ == Phase::planned) {
            phase_ = Phase::connecting;
            const std::vector<LaneUse>& uses = plan_->lanes[id()];
            const auto peers =
                static_cast<std::size_t>(std::ranges::count(uses, Message::own_lane, &LaneUse::lane));
            for (const LaneUse& use : uses) {
                if (use.lane != Message::own_lane) {
                    open_lane(use);
                } else if (peers <= most_spares) {
                    Spares& spares = spares_[use.peer] = {use};
                    for (std::size_t count = 0; count < most_spares / peers; ++count) {
                        add_spare(spares);
                    }
                }
            }
        }
        now() < time_ ? set_deadline(time_) : begin();
    }

    void stop() override {
        if (phase_ < Phase::closing) {
            if (const auto wait = oldest_wait(); wait && has_given_up()) {
                add_error(totals_.errors, wait->sentence + ", and nothing could make progress");
            }
            totals_.is_partial = true;
            end();
        }
    }

    Progress progress() const override {
        Progress progress{totals_.completed + totals_.failed, totals_.messages, completed_bytes_,
                          planned_bytes_};
        // Asking a QP misses the cache, and a large Alltoall has millions that have no part to report.
        for (std::uint32_t slot = 0; long_pieces_ > 0 && slot < lanes_.used_end(); ++slot) {
            if (const Lane* lane = lanes_.find(slot); lane != nullptr && !lane->pieces.empty()) {
                const Flow& flow = *lane->flow;
                progress.acknowledged_bytes += flow.way->acknowledged_bytes(flow) - flow.completed_bytes;
            }
        }
        progress.is_waiting = phase_ == Phase::running && pieces_ == 0 && sleepers_.empty();
        progress.heard = heard_;
        return progress;
    }

private:
    static constexpr std::uint32_t depth = 128;
    /// Of a whole job, for its timeline.
    static constexpr std::size_t most_spans = 1'000'000;
    static constexpr std::size_t most_spares = 64;
    static constexpr std::uint32_t no_row = UINT32_MAX;

    using Step = Journal::Step::Kind;
    enum class Phase : std::uint8_t { planned, connecting, running, closing };
    enum Kind : std::uint8_t { arrived = arrival, signalled, woken, has_failed, must_end };

    /// One WRITE.
    struct Piece {
        std::uint32_t bytes = 0;
        std::uint32_t row = no_row;
        std::optional<Tag> tag;
        bool ends_row = false;
        Future acknowledged;
        std::uint32_t deed = 0;
    };

    struct Sleeper {
        Future woken;
        std::uint32_t deed;
    };

    struct Lane {
        Flow* flow = nullptr;
        bool is_lasting = true;
        /// Those that are not acknowledged. The first `flow->outstanding` are posted.
        RingQueue<Piece> pieces;
        std::uint64_t bytes = 0;
        std::uint64_t completed_bytes = 0;
        Time last_acknowledged;
    };

    /// QPs to one peer that are connected ahead, so that a message with its own QP need not wait for that.
    struct Spares {
        /// Its `messages` are those that have no QP yet.
        LaneUse wanted;
        RingQueue<Lane*> ready;
    };

    /// A row that its port would be sending on an idle fabric, and until when.
    struct Sending {
        std::uint32_t row;
        const Way* way;
        Time until;
    };

    // What the program calls.

    Time time() const override { return time_; }

    std::uint64_t pieces(std::uint64_t bytes, Bytes chunk) const override {
        return std::max<std::uint64_t>((bytes + chunk.count - 1) / chunk.count, 1);
    }

    Future send_piece(Message& message, std::uint64_t bytes) override {
        Lane& lane = lane_for(message);
        if (!message.sent) {
            const Way* way = lane.flow->way;
            busy_until_[way] = std::max(busy_until_[way], time_) + way->time_for(message.bytes);
            message.row = message.is_handed_over ? no_row : begin_row(message, lane);
        } else if (lane.pieces.empty() && message.row != no_row) {
            // It has waited for its data, and not for the fabric.
            records_[message.row].turn += std::max(time_ - lane.last_acknowledged, Duration{});
        }
        message.sent = message.sent.value_or(0) + bytes;
        lane.bytes += bytes;
        const std::uint32_t longest = lane.flow->settings.message_size;
        const auto add = [&](Piece piece) {
            piece.deed = note_deed({.to = message.to,
                                    .tag = piece.tag,
                                    .bytes = piece.bytes,
                                    .is_over_nvlink = lane.flow->way->is_nvlink()});
            lane.pieces.push_back(piece);
            ++pieces_;
            long_pieces_ += is_long(piece) ? 1 : 0;
        };
        for (; bytes > longest; bytes -= longest) {
            add({longest, message.row});
        }
        const Future acknowledged = Future::pending();
        add({static_cast<std::uint32_t>(bytes), message.row, message.tag, message.sent == message.bytes,
             acknowledged});
        post(lane);
        return acknowledged;
    }

    void signal(RankId to, Tag tag) override {
        note_deed({.to = to, .tag = tag, .is_signal = true});
        tell(to, signalled, tag);
    }

    Future sleep_until(Time end) override {
        if (end <= time_) {
            return {};
        }
        mailbox_.take({end, box_, woken});
        return sleepers_.emplace(end, Sleeper{Future::pending(), note_deed({})})->second.woken;
    }

    void record(const Span& span) override {
        if (!span.is_in_background) {
            record_.spent[static_cast<std::size_t>(span.activity)] += span.end - span.begin;
        }
        if (span.end > span.begin && record_.spans.size() < most_spans / plan_->addresses.size()) {
            record_.spans.push_back(span);
        } else if (span.end > span.begin) {
            ++record_.spans_left_out;
        }
    }

    void mark(std::uint32_t number) override { record_.marks.push_back({number, time_}); }

    // What happens to it.

    void on_letter(const Letter& letter) {
        ++heard_;
        if (letter.kind == has_failed && !std::exchange(has_ended_all_, true)) {
            for (RankId rank = 0; rank < plan_->addresses.size(); ++rank) {
                tell(rank, must_end, letter.sender);
            }
        }
        if (phase_ != Phase::running) {
            return;
        }
        if (letter.kind == arrived || letter.kind == signalled) {
            note_step(letter.kind == arrived ? Step::arrived : Step::signalled, letter.sender, letter.tag);
            on_arrival(letter.kind == arrived ? letter.sender : signaller, letter.tag);
        } else if (letter.kind == woken) {
            const Sleeper sleeper = sleepers_.extract(sleepers_.begin()).mapped();
            note_step(Step::woken, sleeper.deed);
            Scheduler::complete(sleeper.woken);
        } else if (letter.kind == must_end) {
            const auto wait = oldest_wait();
            fail(fmt::format("rank {} has failed{}", letter.tag, wait ? ", while " + wait->sentence : ""));
        }
        proceed();
    }

    void on_open(Flow& flow) override { post(*lanes_.find(static_cast<std::uint32_t>(flow.index))); }

    void on_completions(Flow& flow, std::span<const Completion> completions) override {
        Lane& lane = *lanes_.find(static_cast<std::uint32_t>(flow.index));
        completed_bytes_ += flow.completed_bytes - std::exchange(lane.completed_bytes, flow.completed_bytes);
        for (const Completion& completion : completions) {
            if (completion.status != Status::success || phase_ != Phase::running) {
                return;
            }
            const Piece& piece = lane.pieces.front();
            if (piece.ends_row && piece.row != no_row) {
                MessageRecord& row = records_[piece.row];
                row.completion_time = now() - row.posted;
                row.outcome = Outcome::ok;
                count_completed(row.bytes);
            }
            note_step(Step::acknowledged, piece.deed);
            Scheduler::complete(piece.acknowledged);
            lane.bytes -= piece.bytes;
            long_pieces_ -= is_long(piece) ? 1 : 0;
            lane.pieces.drop_front();
            --pieces_;
        }
        lane.last_acknowledged = now();
        if (!lane.is_lasting && lane.pieces.empty()) {
            flow.way->close(flow);
        }
        post(lane);
        proceed();
    }

    void on_closed(Flow& flow) override {
        const auto slot = static_cast<std::uint32_t>(flow.index);
        count_closed(flow);
        if (flow.corrupt_bytes > 0) {
            spoilt_.insert(flow.settings.to);
        }
        for (RingQueue<Piece>& pieces = lanes_.find(slot)->pieces; !pieces.empty(); pieces.drop_front()) {
            if (pieces.front().row != no_row && !flow.error.empty() && !has_given_up()) {
                records_[pieces.front().row].outcome = Outcome::failed;
            }
        }
        lanes_.erase(slot);
        sending_.erase(&flow);
        --open_lanes_;
        if (!flow.error.empty() && phase_ < Phase::closing) {
            tell(0, has_failed, 0);
            fail(flow.error);
        }
        if (phase_ == Phase::closing && open_lanes_ == 0) {
            finish();
        }
    }

    void complete(Result& result, Detail detail) const override {
        result.messages = std::max<std::uint64_t>(result.messages, records_.size());
        result.failed = has_failed_ ? result.messages - result.completed : 0;
        for (MessageRecord& row : result.records) {
            if (spoilt_.contains(row.to)) {
                mark_corrupt({&row, 1});
            }
            row.outcome = has_failed_ && row.outcome == Outcome::unfinished ? Outcome::stuck : row.outcome;
        }
        if (detail == Detail::messages) {
            result.rank = record_;
        }
    }

    // Its own.

    bool is_long(const Piece& piece) const { return piece.bytes > device_.settings().path_mtu; }

    void note_step(Step kind, std::uint32_t other, Tag tag = 0) {
        if (keeps_journal_) [[unlikely]] {
            record_.journal.steps.push_back({kind, now(), other, tag});
            if (kind >= Step::acknowledged) {
                record_.journal.deeds[other].end = now();
            }
        }
    }

    std::uint32_t note_deed(Journal::Deed deed) {
        if (!keeps_journal_) [[likely]] {
            return 0;
        }
        deed.step = static_cast<std::uint32_t>(record_.journal.steps.size() - 1);
        deed.begin = time_;
        record_.journal.deeds.push_back(deed);
        return static_cast<std::uint32_t>(record_.journal.deeds.size() - 1);
    }

    void listen() {
        mailbox_.read(box_, [this](const Letter& letter) { on_letter(letter); });
    }

    void tell(RankId to, Kind kind, Tag tag) {
        const Letter letter{time_, box_, kind, id(), tag};
        to == id() ? mailbox_.take(letter) : mailbox_.send(plan_->addresses[to], letter);
    }

    void begin() {
        phase_ = Phase::running;
        totals_.first_post = time_;
        note_step(Step::began, 0);
        listen();
        program_ = plan_->job.program(*this);
        proceed();
    }

    /// Lets the program go on from what has just happened.
    void proceed() {
        if (phase_ != Phase::running) {
            return;
        }
        time_ = std::max(time_, now());
        run();
        if (!begun_.empty()) {
            share_ports();
        }
        if (program_.is_complete() && pieces_ == 0) {
            totals_.last_completion = std::max(totals_.last_completion, time_);
            end();
        }
    }

    void fail(const std::string& error) {
        add_error(totals_.errors, error);
        has_failed_ = true;
        end();
    }

    void end() {
        phase_ = Phase::closing;
        abandon();
        listen();
        set_deadline(Time::never());
        for (std::uint32_t slot = 0; slot < lanes_.used_end(); ++slot) {
            if (const Lane* lane = lanes_.find(slot)) {
                lane->flow->way->close(*lane->flow);
            }
        }
        if (open_lanes_ == 0) {
            finish();
        }
    }

    Lane& lane_for(const Message& message) {
        if (const auto lasting = lasting_.find({message.to, message.lane}); lasting != lasting_.end()) {
            return *lasting->second;
        }
        if (const auto spares = spares_.find(message.to);
            spares != spares_.end() && !spares->second.ready.empty()) {
            add_spare(spares->second);
            return *spares->second.ready.pop_front();
        }
        return open_lane({.peer = message.to, .lane = message.lane, .messages = 1, .longest = message.bytes});
    }

    void add_spare(Spares& spares) {
        if (spares.wanted.messages > 0) {
            --spares.wanted.messages;
            LaneUse one = spares.wanted;
            one.messages = 1;
            spares.ready.push_back(&open_lane(one));
        }
    }

    Lane& open_lane(const LaneUse& use) {
        const std::uint32_t slot = *lanes_.insert();
        Lane& lane = *lanes_.find(slot);
        lane.is_lasting = use.lane != Message::own_lane;
        const bool has_one_write = use.messages == 1 && use.longest <= device_.settings().path_mtu;
        lane.flow = &open({.to = plan_->addresses[use.peer],
                           .message_size = static_cast<std::uint32_t>(
                               std::clamp<std::uint64_t>(use.longest, 1, max_message_length)),
                           .depth = has_one_write ? 1 : depth,
                           .box = box_,
                           .sender = id(),
                           .may_use_nvlink = true},
                          *this, slot);
        if (lane.is_lasting) {
            lasting_.emplace(std::pair{use.peer, use.lane}, &lane);
        }
        ++open_lanes_;
        return lane;
    }

    /// Its turn comes after what is ahead of it on its QP, and after what its port would still be sending on
    /// an idle fabric.
    std::uint32_t begin_row(const Message& message, const Lane& lane) {
        const Way* way = lane.flow->way;
        const std::uint64_t ahead = lane.pieces.empty() ? 0 : lane.bytes - lane.pieces.front().bytes;
        records_.push_back({.to = plan_->addresses[message.to],
                            .bytes = message.bytes,
                            .is_over_nvlink = way->is_nvlink(),
                            .is_plain = !message.tag,
                            .turn = ahead > 0 ? way->time_for(ahead) : Duration{}});
        return begun_.emplace_back(records_.size() - 1, lane.flow).first;
    }

    /// Only once the program waits is it known what else it has sent at this instant. That also takes its
    /// share of the port from what other QPs are still sending.
    void share_ports() {
        std::erase_if(sending_, [&](const auto& each) { return each.second.until <= time_; });
        for (auto& [earlier_flow, earlier] : sending_) {
            for (const auto& [row, flow] : begun_) {
                if (flow != earlier_flow && flow->way == earlier.way) {
                    const Duration lost =
                        std::min(earlier.until - time_, earlier.way->time_for(records_[row].bytes));
                    records_[earlier.row].turn += lost;
                    earlier.until = earlier.until + lost;
                }
            }
        }
        for (const auto& [row, flow] : std::exchange(begun_, {})) {
            const Time until = busy_until_[flow->way];
            records_[row].turn =
                std::max(records_[row].turn, until - time_ - flow->way->time_for(records_[row].bytes));
            sending_[flow] = {row, flow->way, until};
        }
    }

    void post(Lane& lane) {
        Flow& flow = *lane.flow;
        while (flow.state == Flow::State::open &&
               flow.outstanding < std::min(lane.pieces.size(), flow.settings.depth)) {
            const Piece& piece = lane.pieces[flow.outstanding];
            if (piece.row != no_row && records_[piece.row].posted == Time::never()) {
                records_[piece.row].posted = flow.way->is_nvlink() ? now() : device_.now();
            }
            flow.way->post(flow, 0, piece.bytes, piece.tag);
        }
    }

    std::shared_ptr<const JobPlan> plan_;
    std::uint32_t box_;
    bool keeps_journal_;
    Phase phase_ = Phase::planned;
    /// Of what the program is answering. It never goes back.
    Time time_;
    Future program_;
    std::multimap<Time, Sleeper> sleepers_;

    SlotTable<Lane> lanes_{0, UINT32_MAX};
    std::map<std::pair<RankId, std::uint32_t>, Lane*> lasting_;
    std::map<RankId, Spares> spares_;
    std::size_t open_lanes_ = 0;
    std::uint64_t pieces_ = 0;
    /// Those of several packets.
    std::uint64_t long_pieces_ = 0;
    std::uint64_t completed_bytes_ = 0;
    std::uint64_t heard_ = 0;

    std::map<const Way*, Time> busy_until_;
    std::vector<std::pair<std::uint32_t, const Flow*>> begun_;
    std::map<const Flow*, Sending> sending_;
    double planned_bytes_ = 0;
    RankRecord record_;
    /// The peers that have found wrong bytes.
    std::set<wire::IpAddress> spoilt_;
    bool has_failed_ = false;
    bool has_ended_all_ = false;
};

}  // namespace

std::unique_ptr<Workload> make_runner(const Workload::Context& context, std::shared_ptr<const JobPlan> plan,
                                      RankId rank) {
    return std::make_unique<Runner>(context, std::move(plan), rank);
}

}  // namespace spindrift::apps::graph
