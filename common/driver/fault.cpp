#include "common/driver/fault.hpp"

#include <algorithm>
#include <utility>

#include "common/core/corruption.hpp"
#include "common/wire/path_tag.hpp"
#include "common/wire/receipt.hpp"

namespace spindrift {
namespace {

Time end_of(const Fault& fault) {
    return fault.until ? Time{} + *fault.until : Time::never();
}

LinkState state_at(Time time, std::span<const Fault> faults, std::optional<Rate> rate) {
    LinkState state{time, true, rate};
    Duration latest;
    for (const Fault& fault : faults) {
        if (time < Time{} + fault.at || time >= end_of(fault)) {
            continue;
        }
        state.is_up &= !std::holds_alternative<Down>(fault.effect);
        if (const auto* change = std::get_if<RateChange>(&fault.effect);
            change != nullptr && fault.at >= latest) {
            latest = fault.at;
            state.rate = change->rate;
        }
    }
    return state;
}

std::optional<wire::Frame> roce_frame(Packet packet) {
    wire::Frame frame;
    return wire::parse_past_path_tag(packet.data(), packet.length(), frame) == wire::ParseError::none &&
                   frame.is_roce
               ? std::optional{frame}
               : std::nullopt;
}

std::optional<Match> classify(Packet packet) {
    const auto frame = roce_frame(packet);
    switch (frame ? wire::traits(frame->bth().opcode).kind : wire::PacketKind::unknown) {
        case wire::PacketKind::unknown:
        case wire::PacketKind::datagram:
            return std::nullopt;
        case wire::PacketKind::cnp:
            return Match::cnp;
        case wire::PacketKind::receipt:
            return frame->extension<wire::ReceiptEth>().has(wire::ReceiptEth::trimmed) ? Match::nak
                                                                                       : Match::ack;
        case wire::PacketKind::acknowledge:
        case wire::PacketKind::atomic_acknowledge:
            // The top three bits of the AETH tell an ACK from every kind of NAK.
            return frame->data[frame->extension_offset()] >> 5 == std::byte{} ? Match::ack : Match::nak;
        default:
            return Match::data;
    }
}

/// The bit is in the payload or the ICRC, since a flipped header would make it some other kind of loss.
void corrupt(Packet packet, Random& random) {
    const auto frame = roce_frame(packet);
    // A second flip could undo the first.
    if (!frame || !is_intact(packet, *frame)) {
        return;
    }
    const std::uint64_t bit = random.below((frame->datagram_end - frame->payload_offset()) * 8ULL);
    if (packet.is_elided()) {
        packet.mbuf()->ol_flags |= corrupt_mark;
    } else {
        frame->payload()[bit / 8] ^= std::byte{1} << bit % 8;
    }
}

/// Both lists are sorted.
bool is_chosen(Drop& drop, std::uint64_t& seen, Packet packet, bool is_matched) {
    const auto frame = roce_frame(packet);
    if (!frame || !(is_matched || wire::is_rc(frame->bth().opcode))) {
        return false;
    }
    const std::uint32_t psn = frame->bth().psn().value();
    const auto entry = std::ranges::lower_bound(drop.psn, psn);
    const bool is_listed = entry != drop.psn.end() && *entry == psn;
    if (is_listed) {
        drop.psn.erase(entry);
    }
    return std::ranges::binary_search(drop.nth, ++seen) || is_listed;
}

}  // namespace

std::vector<Fault> with_link_wide(std::span<const Fault> faults, std::span<const Fault> opposite) {
    std::vector<Fault> all{faults.begin(), faults.end()};
    std::ranges::copy_if(opposite, std::back_inserter(all), &Fault::is_link_wide);
    return all;
}

std::uint32_t packets_delayed(std::span<const Fault> faults, Rate rate) {
    constexpr std::uint64_t usual_length = 1024;
    constexpr std::uint64_t most = 16384;
    std::uint64_t packets = 0;
    for (const Fault& fault : faults) {
        if (const auto* delay = std::get_if<Delay>(&fault.effect)) {
            packets += rate.bytes_in(delay->by).count / usual_length;
        }
    }
    return static_cast<std::uint32_t>(std::min(packets, most));
}

std::vector<LinkState> link_changes(std::span<const Fault> faults, std::optional<Rate> rate) {
    std::vector<Time> times;
    for (const Fault& fault : faults) {
        if (fault.is_link_wide()) {
            times.insert(times.end(), {Time{} + fault.at, end_of(fault)});
        }
    }
    std::erase(times, Time::never());
    std::ranges::sort(times);

    std::vector<LinkState> changes;
    LinkState last{.rate = rate};
    for (const Time time : times) {
        const LinkState state = state_at(time, faults, rate);
        if (state.is_up != last.is_up || state.rate != last.rate) {
            changes.push_back(last = state);
        }
    }
    return changes;
}

FaultStage::FaultStage(std::span<const Fault> faults, std::uint64_t seed, PacketPool& pool) : pool_(pool) {
    set_faults(faults, seed);
    on_time_.reserve(max_burst);
}

void FaultStage::set_faults(std::span<const Fault> faults, std::uint64_t seed) {
    const std::vector<Armed> old = std::exchange(faults_, {});
    const std::vector<Fault> old_sources = std::exchange(sources_, {});
    outages_.clear();
    for (const Fault& fault : faults) {
        if (std::holds_alternative<Down>(fault.effect)) {
            outages_.emplace_back(Time{} + fault.at, end_of(fault));
        } else if (const auto same = std::ranges::find(old_sources, fault); same != old_sources.end()) {
            sources_.push_back(fault);
            faults_.push_back(old[same - old_sources.begin()]);
        } else if (!fault.is_link_wide()) {
            sources_.push_back(fault);
            faults_.push_back({fault.effect, Time{} + fault.at, end_of(fault), fault.match,
                               Random{derive_seed(seed, fault.name)}});
            if (auto* drop = std::get_if<Drop>(&faults_.back().effect)) {
                std::ranges::sort(drop->psn);
                std::ranges::sort(drop->nth);
            }
        }
    }
}

FaultStage::~FaultStage() {
    while (!on_time_.empty()) {
        pool_.release(on_time_.pop_front().packet);
    }
    for (; !late_.empty(); late_.pop()) {
        pool_.release(late_.top().packet);
    }
}

void FaultStage::push(Time now, std::span<const Packet> burst, Duration transit) {
    for (const Packet packet : burst) {
        Fate fate{packet};
        for (Armed& fault : faults_) {
            if (fate.copies > 0 && now >= fault.from && now < fault.until &&
                (!fault.match || fault.match == classify(packet))) {
                apply(fault, fate);
            }
        }
        const Time due = now + transit + fate.delay;
        if (fate.copies == 0 || is_cut(now, due)) {
            pool_.release(packet);
            ++lost_;
            continue;
        }
        for (std::uint32_t copy = 0; copy < fate.copies; ++copy) {
            if (const Packet passing = copy == 0 ? packet : pool_.copy(packet)) {
                pass(passing, due, fate.delay > Duration{});
            }
        }
    }
}

void FaultStage::apply(Armed& fault, Fate& fate) {
    Random& random = fault.random;
    if (const auto* loss = std::get_if<Loss>(&fault.effect)) {
        fate.copies = random.chance(loss->probability) ? 0 : fate.copies;
    } else if (const auto* damage = std::get_if<Corrupt>(&fault.effect)) {
        if (random.chance(damage->probability)) {
            corrupt(fate.packet, random);
        }
    } else if (const auto* duplicate = std::get_if<Duplicate>(&fault.effect)) {
        fate.copies += random.chance(duplicate->probability) ? 1 : 0;
    } else if (const auto* delay = std::get_if<Delay>(&fault.effect)) {
        fate.delay += random.chance(delay->probability) ? delay->by : Duration{};
    } else if (auto* drop = std::get_if<Drop>(&fault.effect)) {
        fate.copies = is_chosen(*drop, fault.seen, fate.packet, fault.match.has_value()) ? 0 : fate.copies;
    }
}

bool FaultStage::is_cut(Time sent, Time due) const {
    return std::ranges::any_of(
        outages_, [&](const auto& outage) { return due >= outage.first && sent < outage.second; });
}

void FaultStage::pass(Packet packet, Time due, bool is_late) {
    const Passing frame{due, passed_++, packet};
    if (is_late) {
        late_.push(frame);
    } else {
        on_time_.push_back(frame);
        bytes_on_time_ += packet.length();
    }
}

std::size_t FaultStage::pull(Time now, std::span<Packet> room) {
    std::size_t count = 0;
    for (; count < room.size() && next_departure() <= now; ++count) {
        if (late_.empty() || (!on_time_.empty() && late_.top() > on_time_.front())) {
            room[count] = on_time_.pop_front().packet;
            bytes_on_time_ -= room[count].length();
        } else {
            room[count] = late_.top().packet;
            late_.pop();
        }
    }
    return count;
}

}  // namespace spindrift
