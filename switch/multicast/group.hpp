// One group at one switch: its branches, whose turn it is to send, and what their feedback adds up to.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "common/core/time.hpp"
#include "common/wire/group_message.hpp"
#include "switch/multicast/gaps.hpp"

namespace spindrift::switching::multicast {

using wire::Psn;
using wire::Syndrome;

/// See `Stations`.
using StationId = std::uint16_t;
inline constexpr StationId no_station = UINT16_MAX;

/// A member below this switch, or a link to the next switch of the tree.
struct [[gnu::packed]] Branch {
    /// A member's `va`. For a link, the sequence at which it last stopped being the source.
    std::uint64_t base;
    std::uint32_t rkey;
    /// 0 for a link.
    std::uint32_t qpn : 24;
    /// The syndrome of a NAK for `expected` that no resend has answered yet, or 0.
    std::uint32_t nak : 8;
    /// The low bits of the first sequence that it has not acknowledged.
    std::uint32_t expected : 24;
    std::uint32_t cnps : 8;
    /// A member's packets in its earlier turns. It has not received those, so its PSNs lag by as many.
    std::uint32_t sent : 24;
    /// The source's timeouts since its last feedback.
    std::uint32_t silences : 8;
    StationId station;

    bool is_member() const { return qpn != 0; }
};
static_assert(sizeof(Branch) == 26);

/// An acknowledgement, in the PSNs of the branch that it goes to.
struct Answer {
    Syndrome syndrome;
    Psn psn;
    std::optional<wire::SackEth> report;
};

/// A member below another switch, which a new tree would have to reach.
struct FarMember {
    wire::IpAddress address;
    bool is_reached = false;
};

/// All of a group but its branches and far members.
struct GroupState {
    wire::IpAddress address{};
    wire::IpAddress leader{};
    std::uint64_t token = 0;
    Time last_used;
    /// No resend before then counts as a timeout.
    Time next_timeout;
    /// Every receiver has acknowledged all before it.
    Sequence acknowledged = 0;
    /// What `acknowledged` was before a rewind, until a receiver shows that it has started again.
    Sequence settled = 0;
    /// One past the newest packet.
    Sequence end = 0;
    /// Where the source's turn began.
    Sequence turn = 0;
    /// A READ or an atomic, which is refused when all before it has been acknowledged.
    Sequence refused = UINT64_MAX;
    std::uint64_t cnp_epoch = 0;
    /// When a claim may be sent again; and a graft, or a report of a cut.
    Time claim_at;
    Time mend_at;
    /// Of the claim, or of the new tree.
    std::uint32_t attempts = 0;
    /// As in `wire::TreeRecord`. The switch that has the turn has the highest.
    std::uint32_t version = 0;
    /// In the packets between switches. Each new tree has its own, so what is left of an old one is ignored.
    wire::Qpn link_qpn = wire::group_qpn;
    Psn first_psn;
    /// The receivers that expect `acknowledged`.
    std::uint16_t laggards = 0;
    StationId source = no_station;
    /// Towards the leader, or a declared group's first member. The first turn is theirs.
    StationId root = no_station;
    /// The branch for which a claim is on its way.
    StationId claimant = no_station;
    StationId most_congested = no_station;
    /// The NAK for `acknowledged` that the source has had since it last resent that packet, or 0.
    std::uint8_t released_nak = 0;
    bool is_mid_message = false;
    /// Its packets are marked, as only those of a QP that takes reports are.
    bool is_source_selective = false;
    bool is_declared = false;
    bool is_claim_denied = false;
    /// Not all branches of a new tree may be there yet, so feedback adds up to nothing.
    bool is_mending = false;
};

class Group : public GroupState {
public:
    /// What becomes of a request.
    struct Admission {
        enum class Fate : std::uint8_t {
            replicate,
            duplicate,  ///< Every receiver has it.
            busy,       ///< It is another branch's turn.
            unclaimed,  ///< Nobody seems to be sending, but only the switch that has the turn knows.
            refused,    ///< It is a READ or an atomic, or follows one, or nobody is there to receive it.
        };

        Fate fate;
        std::optional<Answer> answer;
        Sequence sequence = 0;
        bool is_new_source = false;
        /// It is the oldest packet again, and no NAK asked for it.
        bool is_timeout = false;
    };

    explicit Group(const GroupState& state) : GroupState(state) {}
    Group(const wire::IpAddress& group_address, Psn psn);

    Branch* find(StationId station);
    /// Only until it `has_begun`, or while it is mending.
    void add(Branch branch);
    /// What the source may now be told.
    std::optional<Answer> remove(StationId station);
    bool has_begun() const { return end != first_sequence(); }

    bool is_between_messages() const { return (acknowledged == end || settled == end) && !is_mid_message; }
    /// It is building a tree in order to get the turn.
    bool is_seizing() const { return is_mending && source == no_station; }
    /// The link towards the switch that has the turn. Null if this one has it.
    Branch* link_to_turn();
    /// Without a branch the turn is here, and free.
    void hand_over(StationId to);
    /// Gives what the source has to hear, so that it resends what the old tree lost.
    std::optional<Answer> finish_mending();
    wire::Qpn qpn_from(const Branch& branch) const { return branch.is_member() ? wire::group_qpn : link_qpn; }
    wire::Qpn qpn_to(const Branch& branch) const { return branch.is_member() ? branch.qpn : link_qpn; }

    /// Whether this can only be a sender that has started again from the first PSN, if it is no resend.
    bool is_restart(const Branch& from, Psn psn) const;
    /// Keeps the branches, and forgets all that they have sent and acknowledged.
    void start_over();

    Admission admit(Branch& from, Psn psn, wire::OpcodeTraits traits, wire::Attempt attempt,
                    bool ends_silence);

    /// Whether this receiver still lacks an admitted packet. If so, it counts as sent there.
    bool takes(Branch& branch, Sequence sequence) const {
        const Sequence expected = expected_by(branch);
        if (sequence == expected && !is_fatal(branch.nak)) {
            branch.nak = 0;
        }
        return sequence >= expected;
    }
    /// Whether it has reported this packet, although it has not acknowledged it.
    bool has_reported(const Branch& branch, Sequence sequence) const {
        return reports_ && reports_->gaps.has_arrived(index_of(branch), sequence);
    }
    static Psn psn_at(const Branch& receiver, Sequence sequence) { return Psn{sequence} - receiver.sent; }

    /// Takes a receiver's ACK or NAK, and gives what the source may now be told.
    std::optional<Answer> acknowledge(Branch& from, Psn psn, Syndrome syndrome, const wire::SackEth* report);
    /// What one answer had no room for.
    std::optional<Answer> next_report() { return reports_ ? merge_reports(false) : std::nullopt; }
    /// For a source that repeats a packet which every receiver has.
    std::optional<Answer> repeat_report() { return reports_ ? merge_reports(true) : std::nullopt; }

    std::size_t memory() const {
        return sizeof *this + branches.capacity() * sizeof(Branch) +
               far_members.capacity() * sizeof(FarMember) + (reports_ ? reports_->gaps.memory() : 0);
    }

    /// Counts a receiver's CNP. True if none has sent more of late.
    bool is_most_congested(Branch& from, std::uint64_t epoch);

    static bool is_fatal(std::uint8_t nak) {
        return nak > static_cast<std::uint8_t>(Syndrome::sequence_error);
    }

    /// In the order of their stations.
    std::vector<Branch> branches;
    /// Empty unless it knows them all: at the leader's switch, or where the group is declared complete.
    std::vector<FarMember> far_members;

private:
    /// Made at the first report. It may be forgotten at any time.
    struct Reports {
        Gaps gaps;
        /// Every receiver has said which of the packets before it it has; and the source has been told.
        Sequence known = 0;
        Sequence told = 0;
        /// A receiver that has said no more than that.
        StationId slowest = no_station;
    };

    std::size_t index_of(const Branch& branch) const { return &branch - branches.data(); }
    /// Far enough from zero for any PSN to be counted back from it.
    Sequence first_sequence() const { return Psn::mask + Sequence{1} + first_psn.value(); }
    Sequence near(Psn psn) const { return acknowledged + static_cast<Sequence>(psn - Psn{acknowledged}); }
    Sequence expected_by(const Branch& branch) const { return near(Psn{branch.expected}); }
    /// What a branch's own PSNs are ahead of the group's, while it is the source.
    std::uint32_t lead_of(const Branch& branch) const;

    /// Empty if the branch may take its turn.
    std::optional<Admission> judge_rival(const Branch& from, Psn psn);
    void rewind(Sequence sequence);
    /// Finds the slowest receivers, and gives the worst of their NAKs.
    std::uint8_t find_laggards();
    std::optional<Answer> announce();
    std::optional<Answer> release(std::uint8_t nak);
    std::optional<Answer> answer(Syndrome syndrome, Sequence sequence);
    std::optional<Answer> note_progress(Branch& from, Sequence until, std::uint8_t nak);
    /// False if the feedback has to be taken for a plain NAK.
    bool note_report(const Branch& from, Psn psn, Sequence expected, const wire::SackEth* report);
    void find_slowest();
    std::optional<Answer> merge_reports(bool even_without_news);

    std::unique_ptr<Reports> reports_;
};

}  // namespace spindrift::switching::multicast
