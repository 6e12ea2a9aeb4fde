#include "switch/multicast/turns.hpp"

namespace spindrift::switching::multicast {
namespace {

using wire::GroupKind;

constexpr Duration claim_interval = milliseconds(1);
constexpr std::uint32_t max_claims = 16;
/// It covers what the member had sent already, and ends before its RNR wait does.
constexpr Duration refusal_span = microseconds(20);

bool has_other_claimant(Time now, const Group& group, StationId station) {
    return group.claimant != no_station && group.claimant != station && now < group.claim_at;
}

/// Or two members could take the turn from each other for ever, and neither use it.
bool is_about_to_send(Time now, const Group& group) {
    return group.source != no_station && group.turn == group.end && now < group.claim_at;
}

}  // namespace

Turns::Claim Turns::claim_for(Time now, Group& group, StationId member) {
    if (has_other_claimant(now, group, member)) {
        return Claim::denied;
    }
    const bool is_over = group.is_claim_denied || group.attempts > max_claims;
    if (group.claimant != member || (is_over && now >= group.claim_at)) {
        group.claimant = member;
        group.is_claim_denied = false;
        group.attempts = 0;
        group.claim_at = now;
    }
    if (now >= group.claim_at) {
        const bool gives_up = ++group.attempts > max_claims;
        group.claim_at = now + (gives_up ? refusal_span : claim_interval);
        if (!gives_up) {
            frames_.tell_switch(now, group.link_to_turn()->station, group, GroupKind::claim);
        }
    }
    if (group.is_claim_denied) {
        return Claim::denied;
    }
    return group.attempts > max_claims ? Claim::unanswered : Claim::pending;
}

void Turns::receive(Time now, Group& group, StationId from, const GroupMessage& message) {
    const std::uint32_t version = message.tree.version.get();
    if (message.kind == GroupKind::claim) {
        on_claim(now, group, from, version);
        return;
    }
    if (group.link_to_turn() != group.find(from)) {
        return;
    }
    const Branch* claimant = group.find(group.claimant);
    if (message.kind == GroupKind::grant) {
        // A switch that is new to the tree may never have heard the last ACKs.
        group.settled = version > group.version ? message.tree.end.get() : group.settled;
        if (version > group.version && group.is_between_messages()) {
            group.version = version;
            group.is_mending = false;
            give(now, group, group.claimant);
        }
    } else if (claimant != nullptr && claimant->is_member()) {
        group.is_claim_denied = true;
        group.claim_at = now + refusal_span;
    } else if (claimant != nullptr) {
        frames_.tell_switch(now, std::exchange(group.claimant, no_station), group, GroupKind::deny);
    }
}

void Turns::on_claim(Time now, Group& group, StationId from, std::uint32_t version) {
    const Branch* onward = group.link_to_turn();
    if (onward != nullptr && onward->station == from) {
        // Each takes the other to have the turn, so a grant was lost. A newer version says that it was
        // theirs.
        group.version = std::max(group.version, version + 1);
        frames_.tell_switch(now, from, group, GroupKind::grant);
    } else if (onward != nullptr && !has_other_claimant(now, group, from)) {
        group.claimant = from;
        group.claim_at = now + claim_interval;
        frames_.tell_switch(now, onward->station, group, GroupKind::claim);
    } else if (onward == nullptr && group.is_between_messages() && !group.is_mending &&
               !is_about_to_send(now, group)) {
        group.version = std::max(group.version, version) + 1;
        give(now, group, from);
    } else {
        frames_.tell_switch(now, from, group, GroupKind::deny);
    }
}

void Turns::give(Time now, Group& group, StationId to) {
    context_.counters.multicast_source_switches += group.has_begun() ? 1 : 0;
    group.hand_over(to);
    if (const Branch* branch = group.find(to); branch != nullptr && !branch->is_member()) {
        frames_.tell_switch(now, to, group, GroupKind::grant);
    }
}

}  // namespace spindrift::switching::multicast
