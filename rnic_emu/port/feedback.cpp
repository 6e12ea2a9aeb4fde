#include "rnic_emu/port/feedback.hpp"

namespace spindrift::rnic {
namespace {

using congestion::Lost;
using wire::PacketKind;
using wire::ReceiptEth;
using Side = Flight::Side;

/// A peer with receipts sends one before each ACK, so this many cannot all have been lost.
constexpr std::uint8_t first_patience = 16;
/// While its port is paused. The newest says all that has arrived.
constexpr std::uint32_t max_owed_receipts = 1024;

std::uint32_t psns_of(const QueuePair& qp, const wire::Frame& request) {
    return request.bth().opcode == wire::Opcode::read_request
               ? qp.packets_for(request.extension<wire::Reth>().length.get())
               : 1;
}

}  // namespace

Feedback::Feedback(const Settings& settings, std::span<const TrafficClass> classes, std::uint64_t seed,
                   Transport& transport, congestion::Regulator& regulator)
    : transport_(transport), regulator_(regulator) {
    for (const Profile& profile : settings.profiles(classes)) {
        auto source =
            std::ranges::find(sources_, profile.entropy, [](const auto& each) { return each.first; });
        if (source == sources_.end() && profile.sprays()) {
            source = sources_.emplace(
                source, profile.entropy,
                profile.entropy->make(settings.schemes, {derive_seed(seed, profile.entropy->name)}));
        }
        profile.enter(use_of_dscp_, static_cast<std::uint8_t>(uses_.size()));
        uses_.push_back({profile.needs_receipts(), profile.control->needs.telemetry, profile.is_trimmed,
                         profile.ack_dscp.value_or(QpAttributes::own_dscp),
                         profile.is_trimmed ? settings.receipt_timeout.value_or(settings.ack_timeout)
                                            : settings.ack_timeout,
                         profile.sprays() ? source->second.get() : nullptr});
    }
}

void Feedback::attach(QueuePair& qp, const wire::RoceAddressing& path,
                      std::optional<bool> peer_has_receipts) {
    const Use& use = use_of(path.traffic_class);
    qp.attributes.ack_dscp = use.ack_dscp;
    if (use.needs_receipts && peer_has_receipts == false) {
        ++transport_.counters.receipts_declined;
    } else if (use.needs_receipts) {
        flows_.resize(std::max<std::size_t>(flows_.size(), qp.slot() + 1));
        flows_[qp.slot()] = {path.source_port, path.traffic_class, path.hop_limit, first_patience};
        qp.attributes.receipts = Receipts::offered;
    }
    regulator_.attach(transport_.now, qp, path.traffic_class);
    if (use.needs_receipts && peer_has_receipts == true) {
        agree(qp);
    }
}

void Feedback::agree(QueuePair& qp) {
    if (qp.attributes.has_receipts()) [[likely]] {
        return;
    }
    const Use& use = use_of(qp);
    qp.attributes.receipts = use.needs_telemetry ? Receipts::with_telemetry : Receipts::agreed;
    qp.flight = std::make_unique<Flight>();
    qp.flight->timeout = use.timeout;
    // A go-back-N receiver would discard what comes out of order, and what follows a trimmed packet.
    if (qp.attributes.resends_selectively()) {
        qp.flight->is_trimmed = use.is_trimmed;
        qp.attributes.sprays = use.entropy != nullptr;
    }
    if (qp.attributes.sprays) {
        use.entropy->start(qp.slot());
    }
    regulator_.attach(transport_.now, qp, flows_[qp.slot()].traffic_class);
}

void Feedback::on_sent(QueuePair& qp, Packet packet, bool is_resend) {
    namespace bit = wire::bth_bit;
    const wire::Frame frame = qp.path.view(packet.data(), packet.length());
    const wire::OpcodeTraits traits = wire::traits(frame.bth().opcode);
    if (qp.attributes.receipts == Receipts::offered && flows_[qp.slot()].patience > 0 &&
        !traits.is_response()) {
        wire::set_bits(frame.bth(), bit::wants_receipt);
    } else if (qp.attributes.has_receipts() && traits.kind != PacketKind::acknowledge) {
        const bool carries_data =
            traits.kind <= PacketKind::write || traits.kind == PacketKind::read_response;
        const std::uint32_t telemetry_length = carries_data ? qp.attributes.telemetry_length() : 0;
        wire::set_bits(frame.bth(), bit::wants_receipt | (is_resend ? bit::is_resend : 0) |
                                        (qp.attributes.resends_selectively() ? bit::may_trim : 0) |
                                        (telemetry_length > 0 ? bit::has_telemetry : 0));
        if (telemetry_length > 0) {
            wire::store(frame.payload(), wire::Telemetry{});
        }
        if (qp.attributes.sprays) {
            const entropy::Value value = use_of(qp).entropy->next(qp.slot()) % entropy::max_values;
            frame.udp().source_port.set(flows_[qp.slot()].source_port ^ value);
        }
        Flight& flight = *qp.flight;
        const Psn psn = frame.bth().psn();
        const auto is_earlier_attempt = [&](const Flight::Entry& entry) { return entry.psn == psn; };
        // A requester that has gone back has forgotten its flight.
        if (is_resend && !traits.is_response() && qp.attributes.resends_selectively() &&
            flight.take(Side::requests, is_earlier_attempt)) {
            note_silent_loss(qp);
        }
        flight.add(
            traits.is_response() ? Side::responses : Side::requests,
            {psn, psns_of(qp, frame), frame.payload_length() - telemetry_length, is_resend, transport_.now});
        if (!traits.is_response()) {
            const bool was_waiting = qp.requester.awaits_answer();
            qp.requester.awaits_receipt = true;
            if (!was_waiting) {
                transport_.restart_ack_timer(qp);
            }
        }
        if (qp.attributes.ack_timeout > Duration{}) {
            flight.timeout = std::min(flight.timeout, qp.attributes.ack_timeout);
        }
    }
    regulator_.on_sent(transport_.now, qp, packet.length(), is_resend);
}

void Feedback::on_lost(QueuePair& qp, Lost::Cause cause) {
    if (cause == Lost::Cause::timeout) {
        note_silent_loss(qp);
    }
    // Where switches trim, the receipts have told of it.
    if (cause == Lost::Cause::timeout || !qp.flight || !qp.flight->is_trimmed) {
        regulator_.on_lost(qp, {transport_.now, cause});
    }
}

void Feedback::on_arrival(QueuePair& qp, const Arrival& arrival) {
    const wire::Bth& bth = arrival.frame.bth();
    const bool wants_receipt = wire::has_bit(bth, wire::bth_bit::wants_receipt);
    if (wants_receipt && qp.state != QpState::error) {
        agree(qp);
        owe_receipt(qp, arrival.frame, ReceiptEth::of(bth),
                    Arrival::telemetry_in(qp, arrival.packet, arrival.frame));
    }
    if (arrival.traits.is_response()) {
        on_acknowledged(qp);
    } else if (qp.flight && arrival.traits.kind >= PacketKind::read_request &&
               wire::has_bit(bth, wire::bth_bit::is_resend)) {
        on_asked_again(qp, arrival);
    }
}

void Feedback::owe_receipt(QueuePair& qp, const wire::Frame& frame, ReceiptEth header,
                           const wire::Telemetry* telemetry) {
    if (frame.ecn() == wire::Ecn::ce) {
        header.flags |= ReceiptEth::marked;
    }
    header.hop_limit = frame.hop_limit();
    header.complete_before.set(
        (header.has(ReceiptEth::response) ? Psn{qp.requester.acknowledged} : qp.responder.expected_psn)
            .value());
    RingQueue<Flight::Receipt>& owed = qp.flight->owed;
    if (owed.size() == max_owed_receipts) {
        owed.drop_front();
    }
    owed.push_back({frame.bth().psn(), header, frame.udp().source_port,
                    telemetry != nullptr ? std::optional{*telemetry} : std::nullopt});
    qp.responder.owes_receipt = true;
}

void Feedback::on_acknowledged(QueuePair& qp) {
    if (!qp.flight) {
        std::uint8_t& patience = flows_[qp.slot()].patience;
        if (patience > 0) {
            transport_.counters.receipts_declined += --patience == 0 ? 1 : 0;
        }
        return;
    }
    const std::uint64_t bytes = qp.flight->take_before(Side::requests, Psn{qp.requester.acknowledged});
    qp.requester.awaits_receipt = qp.flight->has_requests();
    if (bytes > 0) {
        regulator_.on_acked(qp, {transport_.now, bytes});
    } else {
        regulator_.follow(transport_.now, qp);
    }
}

/// The responses that it names are lost, and under go-back-N all others are of no use.
void Feedback::on_asked_again(QueuePair& qp, const Arrival& request) {
    const std::uint32_t count = psns_of(qp, request.frame);
    const auto is_void = [&](const Flight::Entry& entry) {
        return !qp.attributes.resends_selectively() ||
               static_cast<std::uint32_t>(entry.psn - request.psn) < count;
    };
    std::uint32_t bytes = 0;
    while (const auto entry = qp.flight->take(Side::responses, is_void)) {
        bytes = std::max(bytes, entry->payload);
    }
    if (bytes > 0) {
        note_silent_loss(qp);
        regulator_.on_lost(qp, {.now = transport_.now, .cause = Lost::Cause::nak, .bytes = bytes});
    }
}

void Feedback::on_trimmed(QueuePair& qp, const wire::Frame& frame) {
    ++transport_.counters.trimmed_packets;
    agree(qp);
    const auto header = frame.extension<ReceiptEth>();
    owe_receipt(qp, frame, header, nullptr);
    // Only a request can make a responder send a response again.
    const Psn psn = frame.bth().psn();
    if (header.has(ReceiptEth::response) && qp.attributes.resends_selectively() &&
        psn - Psn{qp.requester.acknowledged} >= 0 && qp.sequence_of(psn) < qp.requester.next) {
        qp.flight->is_trimmed = true;
        // The request that caused it has arrived, whatever became of its receipt.
        qp.flight->take(Side::requests, [&](const Flight::Entry& entry) { return entry.psn == psn; });
        if (!qp.flight->looks_after(psn)) {
            qp.flight->lost.push_back({psn});
        }
        note_life(qp);
        regulator_.follow(transport_.now, qp);
    }
}

void Feedback::on_receipt(QueuePair& qp, Packet packet, const wire::Frame& frame) {
    agree(qp);
    const Time now = transport_.now;
    const auto header = frame.extension<ReceiptEth>();
    const Side side = header.has(ReceiptEth::response) ? Side::responses : Side::requests;
    const bool is_trimmed = header.has(ReceiptEth::trimmed);
    Flight& flight = *qp.flight;
    const std::optional<Flight::Entry> sent = flight.take(side, [&](const Flight::Entry& entry) {
        return entry.psn == frame.bth().psn() && entry.is_resend == header.has(ReceiptEth::resend);
    });
    const std::uint64_t earlier_bytes = flight.take_before(side, Psn{header.complete_before.get()});
    const std::optional<Duration> rtt = sent ? std::optional{now - sent->sent_at} : std::nullopt;
    const Flow& flow = flows_[qp.slot()];
    if (qp.attributes.sprays) {
        const bool is_congested =
            header.has(ReceiptEth::marked) || (is_trimmed && !header.has(ReceiptEth::at_last_hop));
        use_of(qp).entropy->on_receipt(
            qp.slot(), now, (frame.udp().source_port.get() ^ flow.source_port) % entropy::max_values,
            is_congested);
    }
    qp.requester.awaits_receipt = flight.has_requests();
    // A probe that is only confirmed has got nothing done.
    if (sent && side == Side::requests && (is_trimmed || !sent->is_resend)) {
        note_life(qp);
    }
    if (!is_trimmed) {
        const bool ends_round = sent && sent->sent_at >= flight.round_began;
        flight.round_began = ends_round ? now : flight.round_began;
        regulator_.on_acked(
            qp, {.now = now,
                 .bytes = earlier_bytes + (sent ? sent->payload : 0),
                 .rtt = rtt,
                 .is_marked = header.has(ReceiptEth::marked),
                 .ends_round = ends_round,
                 .hops = static_cast<std::uint8_t>(std::max(flow.hop_limit - header.hop_limit, 0)),
                 .telemetry = Arrival::telemetry_in(qp, packet, frame)});
    } else if (sent && qp.attributes.resends_selectively()) {
        flight.is_trimmed = true;
        if (side == Side::requests) {
            flight.lost.push_back(*sent);
        }
        regulator_.on_lost(qp, {.now = now, .cause = Lost::Cause::trim, .bytes = sent->payload, .rtt = rtt});
    } else {
        regulator_.follow(now, qp);
    }
}

void Feedback::expire(QueuePair& qp) {
    const Time now = transport_.now;
    Flight& flight = *qp.flight;
    const auto is_due = [&](const Flight::Entry& entry) { return entry.sent_at + flight.timeout <= now; };
    for (const Side side : {Side::requests, Side::responses}) {
        while (const auto entry = flight.take_oldest(side, is_due)) {
            if (side == Side::requests && entry->psn - Psn{qp.requester.acknowledged} < 0) {
                continue;  // Only its receipt was lost.
            }
            if (side == Side::requests && !qp.attributes.resends_selectively()) {
                qp.requester.awaited = qp.requester.next;  // The ACK timeout will see to it.
                continue;
            }
            if (entry->sent_at >= flight.last_timeout) {
                transport_.count_timeout(qp, flight.timeout);
            }
            if (side == Side::requests) {
                flight.lost.push_back(*entry);
            }
            note_silent_loss(qp);
            regulator_.on_lost(qp, {.now = now,
                                    .cause = Lost::Cause::timeout,
                                    .bytes = entry->payload,
                                    .is_early = flight.timeout < qp.attributes.ack_timeout});
        }
    }
    qp.requester.awaits_receipt = flight.has_requests();
    regulator_.follow(now, qp);
}

void Feedback::note_silent_loss(const QueuePair& qp) const {
    if (qp.attributes.sprays) {
        use_of(qp).entropy->on_timeout(qp.slot(), transport_.now);
    }
}

void Feedback::note_life(QueuePair& qp) {
    if (qp.requester.phase != RequesterState::Phase::rnr_waiting) {
        transport_.restart_ack_timer(qp);
    }
}

Counts Feedback::scheme_counts() const {
    Counts counts;
    for (const auto& [kind, source] : sources_) {
        merge_counts(counts, source->counts());
    }
    return counts;
}

}  // namespace spindrift::rnic
