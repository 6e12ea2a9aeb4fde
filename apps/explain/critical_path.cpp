#include "apps/explain/critical_path.hpp"

namespace spindrift::apps::explain {
namespace {

using workload::Journal;
using workload::RankRecord;
using Kind = Journal::Step::Kind;

/// The nth arrival with one tag from one rank is that rank's nth such deed.
std::size_t deed_that_came(const RankRecord& receiver, std::size_t place, const Journal& senders) {
    const Journal::Step& step = receiver.journal.steps[place];
    auto earlier =
        std::ranges::count_if(std::span{receiver.journal.steps}.first(place), [&](const auto& each) {
            return each.kind == step.kind && each.other == step.other && each.tag == step.tag;
        });
    const auto is_it = [&](const Journal::Deed& deed) {
        return deed.to == receiver.rank && deed.tag == step.tag &&
               deed.is_signal == (step.kind == Kind::signalled) && earlier-- == 0;
    };
    return std::ranges::find_if(senders.deeds, is_it) - senders.deeds.begin();
}

Message message_of(const WorkloadReport& job, const RankRecord& sender, std::size_t index,
                   const Topology& topology) {
    const Journal::Deed& deed = sender.journal.deeds[index];
    Message message{*topology.find_host(sender.host),
                    *topology.find_host(job.ranks[deed.to].host),
                    rnic::name_code(job.totals.name),
                    deed.bytes,
                    deed.begin,
                    deed.end};
    for (const Journal::Deed& later : std::span{sender.journal.deeds}.subspan(index + 1)) {
        if (later.begin > deed.end) {
            break;
        }
        if (later.end == deed.end && later.to == deed.to && later.bytes > 0) {
            message.followers.push_back(later.bytes);
        }
    }
    return message;
}

}  // namespace

std::vector<ChainLink> critical_path(const WorkloadReport& job, const Topology& topology) {
    const RankRecord* rank = &*std::ranges::max_element(
        job.ranks, {}, [](const RankRecord& each) { return each.journal.steps.back().at; });
    std::vector<ChainLink> chain;
    for (std::size_t place = rank->journal.steps.size() - 1; place > 0;) {
        const Journal::Step& step = rank->journal.steps[place];
        std::size_t index = step.other;
        if (step.kind == Kind::arrived || step.kind == Kind::signalled) {
            index = deed_that_came(*rank, place, job.ranks[step.other].journal);
            rank = &job.ranks[step.other];
        }
        const Journal::Deed& deed = rank->journal.deeds.at(index);
        if (step.kind == Kind::arrived || step.kind == Kind::acknowledged) {
            // Two QPs can swap messages that have one tag, and the chain must still go back in time.
            if (deed.begin >= step.at) {
                break;
            }
            chain.push_back({message_of(job, *rank, index, topology), step.at, deed.is_over_nvlink});
        }
        place = deed.step;
    }
    std::ranges::reverse(chain);
    return chain;
}

}  // namespace spindrift::apps::explain
