#include "apps/graph/rank.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "common/config/value.hpp"

namespace spindrift::apps::graph {

Future Rank::receive(RankId from, std::optional<Tag> tag, std::string_view what) {
    auto oldest = unexpected_.end();
    // Each turn looks at the oldest arrival of one source and tag.
    for (auto each = unexpected_.lower_bound({from == any_rank ? 0 : from, tag});
         each != unexpected_.end() && (from == any_rank || each->first.first == from);
         each = unexpected_.upper_bound(each->first)) {
        if ((!tag || each->first.second == tag) &&
            (oldest == unexpected_.end() || each->second < oldest->second)) {
            oldest = each;
        }
        if (tag && from != any_rank) {
            break;
        }
    }
    if (oldest != unexpected_.end()) {
        unexpected_.erase(oldest);
        return {};
    }
    return receives_.emplace(Key{from, tag}, Receive{count_++, what, Future::pending()})->second.matched;
}

void Rank::on_arrival(RankId from, Tag tag) {
    auto oldest = receives_.end();
    for (const Key& key : {Key{from, tag}, Key{from, {}}, Key{any_rank, tag}, Key{any_rank, {}}}) {
        const auto first = receives_.lower_bound(key);
        if (first != receives_.end() && first->first == key &&
            (oldest == receives_.end() || first->second.number < oldest->second.number)) {
            oldest = first;
        }
    }
    if (oldest == receives_.end()) {
        unexpected_.emplace(Key{from, tag}, count_++);
    } else {
        complete(oldest->second.matched);
        receives_.erase(oldest);
    }
}

std::optional<Rank::Wait> Rank::oldest_wait() const {
    const auto oldest =
        std::ranges::min_element(receives_, {}, [](const auto& each) { return each.second.number; });
    if (oldest == receives_.end()) {
        return std::nullopt;
    }
    const RankId from = oldest->first.first;
    std::string sentence = fmt::format("rank {} waits at {}", id_, config::quote(oldest->second.what));
    if (from == signaller) {
        return Wait{std::nullopt, std::move(sentence)};
    }
    sentence +=
        from == any_rank ? " for a message from any rank" : fmt::format(" for a message from rank {}", from);
    return Wait{from, std::move(sentence)};
}

Future spend(Rank& rank, Activity activity, std::string_view name, Future work) {
    const Time begin = rank.time();
    co_await work;
    rank.record({name, activity, false, begin, rank.time()});
}

}  // namespace spindrift::apps::graph
