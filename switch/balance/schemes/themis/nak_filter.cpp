#include "switch/balance/schemes/themis/nak_filter.hpp"

#include "common/core/corruption.hpp"
#include "common/wire/selective_ack.hpp"
#include "switch/balance/schemes/themis/sprayer.hpp"
#include "switch/forwarding/router.hpp"

namespace spindrift::switching::themis {
namespace {

using wire::Aeth;
using wire::PacketKind;
using wire::Syndrome;

/// The frame has been checked, so a new ICRC hides nothing.
void set_feedback(Packet packet, const wire::Frame& frame, Syndrome syndrome, Psn psn) {
    Aeth& aeth = frame.extension<Aeth>();
    aeth = Aeth::make(syndrome, aeth.msn());
    frame.bth().set_psn(psn);
    frame.udp().checksum = {};
    if (!packet.is_elided()) {
        wire::write_icrc(frame);
    }
}

void take_sample(FeedbackSample& sample, PortId ingress, const Transit& transit) {
    if (transit.frame.datagram_end <= FeedbackSample::max_length) {
        sample.length = static_cast<std::uint8_t>(transit.frame.datagram_end);
        sample.priority = transit.priority;
        sample.is_elided = transit.packet.is_elided();
        sample.port = ingress;
        // Every buffer has room for it, and a fixed length is a few stores.
        std::memcpy(sample.bytes.data(), transit.frame.data, sample.bytes.size());
    }
}

}  // namespace

NakFilter::NakFilter(const SchemeSetup& setup, const Settings& settings, std::uint64_t sprayed_dscps,
                     Counters& counters)
    : context_(setup.context),
      counters_(counters),
      egress_(setup.egress),
      router_(*setup.router),
      ecmp_(setup),
      settings_(settings),
      tail_timeout_(settings.tail_timeout.value_or(Settings::software_tail_timeout)),
      sprayed_dscps_(sprayed_dscps),
      table_(settings, counters) {}

[[gnu::always_inline]] inline void NakFilter::on_request(Time now, const Transit& transit, Id id) {
    const wire::Bth& bth = transit.frame.bth();
    if (id == QpTable::none || !table_[id].view.has_started()) [[unlikely]] {
        id = start(now, transit.frame);
        if (id == QpTable::none) {
            return;
        }
    }
    Qp& qp = table_[id];
    if (wire::traits(bth.opcode).kind >= PacketKind::read_request) [[unlikely]] {
        qp.has_fetches = true;
    }
    const Time leaves_at = now + egress_.wait_in_queue(transit.egress, transit.priority);
    if (qp.view.on_request(leaves_at, transit.packet.note<Note>().ingress(), bth)) [[unlikely]] {
        ask_sender(now, id);
    } else if (!qp.is_timer_set) [[unlikely]] {
        set_timer(id);
    }
}

/// A request's state is two or three dependent loads away. Taking each step for a whole run overlaps their
/// misses.
[[gnu::always_inline]] inline std::size_t NakFilter::land_requests(Time now,
                                                                   std::span<const Transit> transits) {
    std::array<Qp::Key, max_burst> keys;
    std::array<Id, max_burst> ids;
    const bool can_guess = table_.has_ever_held_one();
    std::size_t count = 0;
    for (; count < transits.size() && is_rc_request(transits[count].frame); ++count) {
        const wire::Frame& frame = transits[count].frame;
        keys[count] = QpTable::request_key(hosts_of(frame, false), frame.bth().destination_qpn());
        table_.guesses().prefetch(keys[count]);
        ids[count] = QpTable::none;
    }
    for (std::size_t index = 0; can_guess && index < count; ++index) {
        table_.prefetch(ids[index] = table_.guesses().of(keys[index]));
    }
    for (std::size_t index = 0; can_guess && index < count; ++index) {
        ids[index] = table_.confirm(keys[index], ids[index]);
        if (ids[index] != QpTable::none) [[likely]] {
            table_[ids[index]].view.prefetch(transits[index].frame.bth().psn());
        }
    }
    for (std::size_t index = 0; index < count; ++index) {
        on_request(now, transits[index], ids[index]);
        egress_.land(transits[index].packet);
    }
    return count;
}

void NakFilter::land(Time now, std::span<Transit> transits) {
    while (!transits.empty()) {
        transits = transits.subspan(land_requests(now, transits));
        if (!transits.empty()) {
            // It ends the run, since CM can remove a QP.
            if (transits.front().frame.is_roce) {
                on_other(now, transits.front(), false);
            }
            egress_.land(transits.front().packet);
            transits = transits.subspan(1);
        }
    }
}

NakFilter::Id NakFilter::start(Time now, const wire::Frame& frame) {
    // An earlier packet of the burst may have added it.
    Id id = find_receiver(frame);
    if (id != QpTable::none && table_[id].view.has_started()) {
        return id;
    }
    id = id != QpTable::none ? id : table_.add(now, hosts_of(frame, false), frame.bth().destination_qpn());
    if (id == QpTable::none) {
        ++counters_.themis_untracked_packets;
        return id;
    }
    const Paths* back = router_.routes().paths_to(frame.source());
    const auto ports = static_cast<std::uint32_t>(back != nullptr ? back->all.size() : 1);
    const std::uint32_t lanes = settings_.paths.value_or(std::clamp(ports, 1U, Settings::max_paths));
    const Psn psn = frame.bth().psn();
    const std::uint32_t shift = settings_.mode == Mode::source_port ? psn.value() % lanes : 0;
    timers_.resize(id + 1);
    table_[id].recovers_alone = !settings_.filter_naks || attempt_of(frame.bth()) != wire::Attempt::unmarked;
    table_[id].view.start(psn, lanes, settings_.window);
    counters_.themis_qp_bytes =
        std::max<std::uint64_t>(counters_.themis_qp_bytes, sizeof(Qp) + table_[id].view.heap_bytes());
    table_.offer(id, shifted_port(frame.udp().source_port.get(), -shift), frame.dscp());
    return id;
}

void NakFilter::on_other(Time now, const Transit& transit, bool is_from_host) {
    const wire::Frame& frame = transit.frame;
    if (frame.bth().destination_qpn() != wire::management_qpn || transit.packet.is_elided() ||
        !is_sprayed(frame)) {
        return;
    }
    if (const auto message = wire::decode_cm(frame); message && wire::icrc_is_valid(frame)) {
        table_.on_cm(now, hosts_of(frame, is_from_host), *message, is_from_host);
    }
}

void NakFilter::prefetch_for_feedback(std::span<const Transit> transits) {
    std::array<Qp::Key, max_burst> keys;
    std::size_t count = 0;
    for (const Transit& transit : transits) {
        if (const wire::Frame& frame = transit.frame;
            frame.is_roce && frame.bth().opcode == wire::Opcode::acknowledge) {
            keys[count] = QpTable::feedback_key(hosts_of(frame, true), frame.bth().destination_qpn());
            table_.guesses().prefetch(keys[count++]);
        }
    }
    for (const Qp::Key key : std::span{keys}.first(count)) {
        prefetch(table_[table_.guesses().of(key)]);
    }
}

std::span<Transit> NakFilter::screen(Time now, PortId ingress, std::span<Transit> transits) {
    if (transits.size() > 1 && table_.is_beyond_cache()) {
        prefetch_for_feedback(transits);
    }
    Transit* kept = transits.data();
    for (Transit& transit : transits) {
        const bool is_of_interest = transit.frame.is_roce && !is_rc_request(transit.frame) &&
                                    !transit.is_last_hop &&
                                    !context_.ports[transit.paths->live.front()].is_host;
        transit.egress = no_port;
        if (is_of_interest && !wire::traits(transit.frame.bth().opcode).is_response()) {
            on_other(now, transit, true);
        } else if (is_of_interest && !on_response(now, ingress, transit)) {
            context_.pool.release(transit.packet);
            continue;
        }
        if (kept != &transit) {
            *kept = transit;
        }
        ++kept;
    }
    return {transits.data(), kept};
}

NakFilter::Id NakFilter::find_or_pair(Time now, const Transit& transit, Psn expected) {
    const wire::Frame& frame = transit.frame;
    const Hosts hosts = hosts_of(frame, true);
    const Id id = table_.find_by_feedback(QpTable::feedback_key(hosts, frame.bth().destination_qpn()));
    const wire::OpcodeTraits traits = wire::traits(frame.bth().opcode);
    if (id != QpTable::none && traits.kind == PacketKind::read_response) {
        table_[id].view.on_activity(now);
    }
    if (!traits.aeth || (id == QpTable::none && traits.kind != PacketKind::acknowledge) ||
        counters_.themis_qps == 0 || !is_intact(transit.packet, frame)) {
        return QpTable::none;
    }
    if (id == QpTable::none) {
        return table_.pair(now, hosts, frame, expected);
    }
    const ReceiverView& view = table_[id].view;
    // A READ takes PSNs that no request shows.
    if (view.is_plausible(expected) || (view.has_started() && traits.kind == PacketKind::read_response)) {
        return id;
    }
    if (!table_[id].connection && view.expected() != expected) {
        table_.unpair(id);
    }
    return QpTable::none;
}

bool NakFilter::on_response(Time now, PortId ingress, Transit& transit) {
    const wire::Frame& frame = transit.frame;
    const wire::OpcodeTraits traits = wire::traits(frame.bth().opcode);
    const Syndrome syndrome = traits.aeth ? frame.extension<Aeth>().syndrome() : Syndrome::ack;
    const Psn expected = frame.bth().psn() + (wire::is_ack(syndrome) ? 1 : 0);
    const bool is_plain = traits.kind == PacketKind::acknowledge && frame.payload_length() == 0;
    const bool is_nak = is_plain && syndrome == Syndrome::sequence_error;
    const Id id = find_or_pair(now, transit, expected);
    if (id == QpTable::none) {
        const int count = is_nak && is_sprayed(frame) ? 1 : 0;
        counters_.naks_passed += count;
        counters_.naks_unjudged += count;
        return true;
    }
    Qp& qp = table_[id];
    if (is_plain) {
        take_sample(qp.sample, ingress, transit);
    }
    qp.recovers_alone |=
        syndrome == Syndrome::sequence_error && frame.payload_length() == sizeof(wire::SackEth);
    const bool is_judged = is_nak && !qp.recovers_alone;
    counters_.naks_passed += is_nak && !is_judged ? 1 : 0;
    const bool goes_on = !is_judged || judge(now, id, transit);
    if (goes_on && is_plain && settings_.spread_acks && !qp.has_fetches &&
        wire::is_ack(frame.extension<Aeth>().syndrome())) {
        transit.egress = qp.ack_turn++ % no_port;
    }
    if (is_judged) {
        return goes_on;
    }
    if (!wire::is_ack(syndrome) || qp.recovers_alone) {
        qp.view.keep_out(now, expected);
    } else if (qp.view.on_ack(now, expected) && is_plain) {
        ask_sender(now, id);
    } else if (!qp.is_timer_set) {
        set_timer(id);
    }
    return true;
}

/// A NAK also acknowledges all before it, and a sender whose window is full waits for just that.
bool NakFilter::judge(Time now, Id id, const Transit& nak) {
    ReceiverView& view = table_[id].view;
    const Psn expected = nak.frame.bth().psn();
    const bool is_news = view.is_news(expected);
    const bool passes = view.on_nak(now, expected);
    ++(passes ? counters_.naks_passed : counters_.naks_blocked);
    set_timer(id);
    if (!passes && is_news) {
        set_feedback(nak.packet, nak.frame, Syndrome::ack, expected - 1);
    }
    return passes || is_news;
}

Time NakFilter::deadline_of(const Qp& qp) const {
    constexpr std::uint64_t largest_packet = 4200;
    return qp.view.deadline(tail_timeout_,
                            egress_.time_for(qp.sample.port, counters_.themis_qps * largest_packet));
}

void NakFilter::set_timer(Id id) {
    Qp& qp = table_[id];
    const Time deadline = tail_timeout_ > Duration{} ? deadline_of(qp) : Time::never();
    qp.is_timer_set = deadline != Time::never() || tail_timeout_ == Duration{};
    timers_.set(id, deadline);
}

/// The NAK takes the way of the receiver's own, from its port on.
void NakFilter::ask_sender(Time now, Id id) {
    Qp& qp = table_[id];
    const FeedbackSample& sample = qp.sample;
    qp.view.on_asked(now);
    set_timer(id);
    const Packet packet = sample.length > 0 ? context_.pool.allocate(sample.length) : Packet{};
    if (!packet) {
        return;
    }
    std::memcpy(packet.data(), sample.bytes.data(), sample.length);
    packet.set_elided_length(sample.length - (sample.is_elided ? wire::icrc_length : 0), sample.length);
    std::array<Transit, 1> nak{{{.packet = packet, .priority = sample.priority}}};
    packet.parse(nak[0].frame);
    set_feedback(packet, nak[0].frame, Syndrome::sequence_error, qp.view.expected());
    ++counters_.naks_generated;
    const std::span<Transit> routed = router_.look_up(now, sample.port, nak);
    ecmp_.choose(now, sample.port, routed);
    router_.forward(now, sample.port, routed);
}

void NakFilter::advance(Time now) {
    table_.age(now);
    while (const auto id = timers_.pop_expired(now)) {
        Qp& qp = table_[*id];
        if (deadline_of(qp) > now) {
            set_timer(*id);
        } else if (qp.sample.length > 0 && egress_.paused_by_peer(now, qp.sample.port) != 0) {
            qp.view.on_activity(now);
            set_timer(*id);
        } else {
            counters_.naks_generated_by_timer += qp.sample.length > 0 ? 1 : 0;
            ask_sender(now, *id);
        }
    }
}

}  // namespace spindrift::switching::themis
