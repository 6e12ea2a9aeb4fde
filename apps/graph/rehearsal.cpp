#include "apps/graph/rehearsal.hpp"

#include <deque>

namespace spindrift::apps::graph {
namespace {

class Actor;

struct Stage {
    std::vector<std::unique_ptr<Actor>> actors;
    /// Those that something has come for.
    std::deque<RankId> woken;
    std::uint64_t messages_left = 0;
    bool is_too_long = false;
};

class Actor final : public Rank {
public:
    Actor(RankId id, Stage& stage) : Rank(id), stage_(stage) {}

    void act(const Job& job) {
        is_woken_ = false;
        if (!program_) {
            program_ = job.program(*this);
        }
        run();
        if (has_ended()) {
            places_ = {};
        }
    }

    bool has_ended() const { return program_ && program_->is_complete(); }

    Time time() const override { return {}; }
    std::uint64_t pieces(std::uint64_t /*bytes*/, Bytes /*chunk*/) const override { return 1; }
    Future sleep_until(Time /*end*/) override { return {}; }
    void signal(RankId to, Tag tag) override { stage_.actors[to]->hear(signaller, tag); }

    Future send_piece(Message& message, std::uint64_t bytes) override {
        stage_.is_too_long |= !message.is_handed_over && stage_.messages_left-- == 0;
        if (!message.is_handed_over && stage_.is_too_long) {
            return Future::pending();
        }
        const auto [place, is_new] = places_.emplace(std::pair{message.to, message.lane}, lanes.size());
        LaneUse& use = is_new ? lanes.emplace_back(message.to, message.lane) : lanes[place->second];
        ++use.messages;
        use.handovers += message.is_handed_over ? 1 : 0;
        use.bytes += bytes;
        use.longest = std::max(use.longest, bytes);
        if (message.tag) {
            stage_.actors[message.to]->hear(id(), *message.tag);
        }
        return {};
    }

    std::vector<LaneUse> lanes;

private:
    void hear(RankId from, Tag tag) {
        on_arrival(from, tag);
        if (!std::exchange(is_woken_, true)) {
            stage_.woken.push_back(id());
        }
    }

    Stage& stage_;
    std::optional<Future> program_;
    bool is_woken_ = true;
    std::map<std::pair<RankId, std::uint32_t>, std::uint32_t> places_;
};

/// Follows who waits for whom, from the first that is stuck, since the last is nearest to the cause.
std::string explain_deadlock(const Stage& stage) {
    constexpr std::size_t most_shown = 3;
    const auto stuck = std::ranges::find_if_not(stage.actors, &Actor::has_ended);
    std::deque<std::string> sentences;
    std::vector<bool> is_named(stage.actors.size());
    for (const Actor* actor = stuck != stage.actors.end() ? stuck->get() : nullptr;
         actor != nullptr && !is_named[actor->id()];) {
        is_named[actor->id()] = true;
        const Rank::Wait wait = actor->oldest_wait().value_or(Rank::Wait{});
        actor = wait.from.value_or(any_rank) != any_rank ? stage.actors[*wait.from].get() : nullptr;
        sentences.push_back(wait.sentence);
        if (actor != nullptr && actor->has_ended()) {
            sentences.back() += ", which ends without sending it";
            break;
        }
    }
    std::string text;
    for (std::size_t index = sentences.size() - std::min(sentences.size(), most_shown);
         index < sentences.size(); ++index) {
        text += (text.empty() ? "" : "; ") + sentences[index];
    }
    return text;
}

}  // namespace

Rehearsal rehearse(const Job& job, std::uint64_t most_messages) {
    Stage stage{.messages_left = most_messages};
    for (RankId rank = 0; rank < job.hosts.size(); ++rank) {
        stage.actors.push_back(std::make_unique<Actor>(rank, stage));
        stage.woken.push_back(rank);
    }
    for (; !stage.woken.empty() && !stage.is_too_long; stage.woken.pop_front()) {
        stage.actors[stage.woken.front()]->act(job);
    }
    Rehearsal rehearsal{.deadlock = explain_deadlock(stage), .is_too_long = stage.is_too_long};
    for (const auto& actor : stage.actors) {
        rehearsal.lanes.push_back(std::move(actor->lanes));
    }
    return rehearsal;
}

}  // namespace spindrift::apps::graph
