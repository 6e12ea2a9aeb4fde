#include "switch/multicast/group.hpp"

#include <algorithm>
#include <utility>

namespace spindrift::switching::multicast {
namespace {

using Fate = Group::Admission::Fate;

/// How long a member that wants its turn is told to wait: 40 us.
constexpr Syndrome wait_for_turn = wire::rnr_nak(4);

/// A receiver that is not ready follows its RNR NAK with a sequence NAK, which must not replace it.
int severity(std::uint8_t nak) {
    if (nak == 0 || Group::is_fatal(nak)) {
        return nak == 0 ? 0 : 3;
    }
    return wire::is_rnr_nak(static_cast<Syndrome>(nak)) ? 2 : 1;
}

auto place_of(std::vector<Branch>& branches, StationId station) {
    return std::ranges::partition_point(branches, [&](const Branch& each) { return each.station < station; });
}

}  // namespace

Group::Group(const wire::IpAddress& group_address, Psn psn)
    : GroupState{.address = group_address, .first_psn = psn} {
    acknowledged = end = turn = first_sequence();
}

Branch* Group::find(StationId station) {
    const auto found = place_of(branches, station);
    return found != branches.end() && found->station == station ? &*found : nullptr;
}

void Group::add(Branch branch) {
    branch.expected = first_psn.value() & Psn::mask;
    reports_.reset();
    branches.reserve(branches.size() + 1);  // Doubling would waste a quarter of the table.
    branches.insert(place_of(branches, branch.station), branch);
}

std::optional<Answer> Group::remove(StationId station) {
    reports_.reset();
    branches.erase(place_of(branches, station));
    for (StationId* role : {&source, &root, &claimant}) {
        *role = *role == station ? no_station : *role;
    }
    return is_mending ? std::nullopt : announce();
}

Branch* Group::link_to_turn() {
    Branch* holder = find(source != no_station || has_begun() ? source : root);
    return holder != nullptr && !holder->is_member() ? holder : nullptr;
}

std::optional<Answer> Group::finish_mending() {
    is_mending = false;
    attempts = released_nak = 0;
    const Sequence before = acknowledged;
    find_laggards();
    if (acknowledged < end) {
        return release(static_cast<std::uint8_t>(Syndrome::sequence_error));
    }
    return acknowledged > before ? answer(Syndrome::ack, acknowledged - 1) : std::nullopt;
}

std::uint32_t Group::lead_of(const Branch& branch) const {
    return branch.is_member() ? static_cast<std::uint32_t>(first_psn.value() + branch.sent - turn) : 0;
}

Group::Admission Group::admit(Branch& from, Psn psn, wire::OpcodeTraits traits, wire::Attempt attempt,
                              bool ends_silence) {
    Admission admission{Fate::replicate};
    if (from.station != source) [[unlikely]] {
        if (const std::optional<Admission> refusal = judge_rival(from, psn)) {
            return *refusal;
        }
        admission.is_new_source = has_begun();
        hand_over(from.station);
    }
    is_source_selective = attempt != wire::Attempt::unmarked;
    const Sequence sequence = admission.sequence = near(psn - lead_of(from));
    if (is_declared && turn == first_sequence() &&
        ((sequence < acknowledged && ends_silence) || sequence == turn)) [[unlikely]] {
        // Its members may have started again, unseen, also when only some had acknowledged the first packet.
        // Only they know whether they have this. A rewind at every resend would pass on each NAK again.
        rewind(sequence);
    } else if (sequence < acknowledged) [[unlikely]] {
        // The ACK that said so was lost, and no receiver will see this packet and answer it.
        return {Fate::duplicate, answer(Syndrome::ack, acknowledged - 1)};
    }
    if (traits.kind != wire::PacketKind::send && traits.kind != wire::PacketKind::write) [[unlikely]] {
        refused = std::min(refused, sequence);
    }
    if (sequence >= refused || laggards == 0 || is_fatal(released_nak)) [[unlikely]] {
        const auto nak = is_fatal(released_nak) ? Syndrome{released_nak} : Syndrome::remote_operational_error;
        return {Fate::refused, sequence == acknowledged
                                   ? answer(sequence == refused ? Syndrome::invalid_request : nak, sequence)
                                   : std::nullopt};
    }
    if (sequence >= end) [[likely]] {
        end = sequence + 1;
        is_mid_message = !traits.last;
    } else if (sequence == acknowledged) {
        admission.is_timeout = released_nak == 0 && attempt != wire::Attempt::repair;
        released_nak = 0;
    }
    return admission;
}

std::optional<Group::Admission> Group::judge_rival(const Branch& from, Psn psn) {
    const Psn next = from.is_member() ? first_psn + from.sent : Psn{end};
    // An earlier source that has missed its last ACK. Its turn could not have ended without one.
    if (from.is_member() ? psn - next < 0 : near(psn) < from.base) {
        return Admission{Fate::duplicate,
                         Answer{Syndrome::ack, (from.is_member() ? next : Psn{from.base}) - 1}};
    }
    const bool is_free = psn - next >= 0 && is_between_messages();
    if (is_free && !is_seizing() && (!from.is_member() || link_to_turn() == nullptr)) {
        return std::nullopt;
    }
    // A NAK acknowledges all before it. So a link gets one only if what it has before it came from here.
    const bool can_wait = psn == next && (from.is_member() || expected_by(from) == end);
    return Admission{is_free ? Fate::unclaimed : Fate::busy,
                     can_wait ? std::optional{Answer{wait_for_turn, psn}} : std::nullopt};
}

void Group::rewind(Sequence sequence) {
    for (Branch& branch : branches) {
        branch.expected = sequence & Psn::mask;
        branch.nak = 0;
    }
    reports_.reset();
    settled = std::max(settled, std::exchange(acknowledged, sequence));
    refused = UINT64_MAX;
    released_nak = 0;
    find_laggards();
}

bool Group::is_restart(const Branch& from, Psn psn) const {
    if (psn != first_psn) {
        return false;
    }
    if (from.station == source) {
        return turn == first_sequence() || acknowledged > turn || from.sent > 0;
    }
    return from.is_member() ? from.sent > 0 : from.base > 0;
}

void Group::start_over() {
    for (Branch& branch : branches) {
        branch.base = branch.is_member() ? branch.base : 0;
        branch.sent = branch.silences = 0;
    }
    source = root = no_station;
    is_mid_message = false;
    rewind(end = turn = first_sequence());
    settled = 0;
}

void Group::hand_over(StationId to) {
    // The packet that caused a rewind was only a duplicate, and an answer to it was lost.
    if (settled == end && acknowledged < end) {
        rewind(end);
    }
    if (Branch* old = find(source)) {
        old->expected = end & Psn::mask;
        if (old->is_member()) {
            old->sent = (old->sent + end - turn) & Psn::mask;
        } else {
            old->base = end;
        }
    }
    reports_.reset();
    source = to;
    claimant = no_station;
    turn = end;
    refused = UINT64_MAX;
    released_nak = 0;
    if (!is_mending) {
        find_laggards();
    }
}

std::optional<Answer> Group::acknowledge(Branch& from, Psn psn, Syndrome syndrome,
                                         const wire::SackEth* report) {
    const bool is_ack = wire::is_ack(syndrome);
    const Sequence until = near(psn + from.sent) + (is_ack ? 1 : 0);
    from.silences = 0;
    if (until < expected_by(from) || until > end) {
        return std::nullopt;
    }
    settled = until < settled ? 0 : settled;
    const auto nak = static_cast<std::uint8_t>(is_ack || until == end ? Syndrome{} : syndrome);
    if (!reports_ && report == nullptr) [[likely]] {
        return note_progress(from, until, nak);
    }
    std::optional<Answer> answer =
        note_progress(from, until, note_report(from, psn, until, report) ? 0 : nak);
    if (answer && !wire::is_ack(answer->syndrome)) {
        return answer;
    }
    const std::optional<Answer> merged = reports_ ? merge_reports(answer.has_value()) : std::nullopt;
    return merged ? merged : answer;
}

std::optional<Answer> Group::note_progress(Branch& from, Sequence until, std::uint8_t nak) {
    if (const Sequence before = expected_by(from); until > before) {
        from.expected = until & Psn::mask;
        from.nak = 0;
        laggards = static_cast<std::uint16_t>(laggards - (before == acknowledged ? 1 : 0));
    }
    if (severity(nak) > severity(from.nak)) {
        from.nak = nak;
    }
    if (laggards == 0) {
        return announce();
    }
    // Released any sooner, it would acknowledge what another branch has lost.
    return until == acknowledged ? release(from.nak) : std::nullopt;
}

std::uint8_t Group::find_laggards() {
    Sequence least = UINT64_MAX;
    std::uint8_t worst = 0;
    laggards = 0;
    for (const Branch& branch : branches) {
        const Sequence expected = expected_by(branch);
        if (branch.station == source || expected > least) {
            continue;
        }
        if (expected < least) {
            least = expected;
            laggards = worst = 0;
        }
        ++laggards;
        worst = severity(branch.nak) > severity(worst) ? branch.nak : worst;
    }
    acknowledged = laggards > 0 ? least : acknowledged;
    return worst;
}

std::optional<Answer> Group::announce() {
    const Sequence before = acknowledged;
    const std::uint8_t nak = find_laggards();
    if (acknowledged == before) {
        return release(nak);
    }
    released_nak = 0;
    if (acknowledged == refused) {
        return answer(Syndrome::invalid_request, refused);
    }
    return nak != 0 ? release(nak) : answer(Syndrome::ack, acknowledged - 1);
}

/// A loss above the fork brings a NAK from every branch, and each would cost the source a retry.
std::optional<Answer> Group::release(std::uint8_t nak) {
    if (severity(nak) <= severity(released_nak)) {
        return std::nullopt;
    }
    released_nak = nak;
    return answer(Syndrome{nak}, acknowledged);
}

std::optional<Answer> Group::answer(Syndrome syndrome, Sequence sequence) {
    const Branch* to = find(source);
    return to != nullptr ? std::optional{Answer{syndrome, Psn{sequence} + lead_of(*to)}} : std::nullopt;
}

bool Group::is_most_congested(Branch& from, std::uint64_t epoch) {
    if (epoch > cnp_epoch) {
        const std::uint64_t halvings = std::min<std::uint64_t>(epoch - cnp_epoch, 8);
        for (Branch& branch : branches) {
            branch.cnps = static_cast<std::uint8_t>(branch.cnps >> halvings);
        }
        cnp_epoch = epoch;
    }
    from.cnps = static_cast<std::uint8_t>(std::min<int>(from.cnps + 1, UINT8_MAX));
    if (const Branch* holder = find(most_congested); holder == nullptr || from.cnps > holder->cnps) {
        most_congested = from.station;
    }
    return most_congested == from.station;
}

}  // namespace spindrift::switching::multicast
