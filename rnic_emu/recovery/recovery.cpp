#include "rnic_emu/recovery/recovery.hpp"

namespace spindrift::rnic::recovery {

Recovery::Recovery(const Settings& settings, Rate line_rate, std::span<const TrafficClass> classes,
                   std::uint64_t seed, PacketPool& pool, Counters& counters)
    : window_(settings.window == 0 ? Psn::half_space : settings.window),
      reach_(
          std::max(settings.reorder_capacity(line_rate) / 2, settings.packets_per_round_trip(line_rate) * 4)),
      lossless_(settings.pfc.enabled ? lossless_priorities(classes) : 0),
      qp_context_(static_cast<std::uint32_t>(settings.qp_context.count)),
      reorder_buffer_(settings.reorder_capacity(line_rate), pool),
      counters_(counters) {
    const Sizing sizing{settings.round_trip.value_or(Settings::software_round_trip),
                        settings.packets_per_round_trip(line_rate), settings.on_chip_memory.has_value()};
    scheme_of_dscp_.fill(find_or_add(settings.recovery, settings, sizing));
    for (const TrafficClass& each : classes) {
        scheme_of_dscp_[each.dscp] = find_or_add(each.recovery.value_or(settings.recovery), settings, sizing);
    }

    if (const Footprint needed = on_chip(); settings.on_chip_memory || needed.per_qp_in_host > 0) {
        const std::uint64_t budget = settings.on_chip_memory.value_or(Bytes{UINT64_MAX}).count;
        chip_ = std::make_unique<ChipMemory>(budget - std::min(budget, needed.shared),
                                             settings.pcie_round_trip, derive_seed(seed, "chip"));
    }
}

Footprint Recovery::on_chip() const {
    Footprint total;
    for (const Use& use : in_use_) {
        const Footprint footprint = use.footprint();
        total.shared += footprint.shared;
        total.per_qp = std::max(total.per_qp, footprint.per_qp);
        total.per_qp_in_host = std::max(total.per_qp_in_host, footprint.per_qp_in_host);
    }
    return total;
}

bool Recovery::suspects_loss(const QueuePair& qp) const {
    return (lossless_ >> qp.priority & 1) == 0 ||
           counters_.naks_received + counters_.timeouts + counters_.out_of_sequence_packets > 0;
}

std::uint8_t Recovery::find_or_add(std::string_view name, const Settings& settings, const Sizing& sizing) {
    const Kind& kind = kinds()[name];
    if (kind.make == nullptr) {
        return 0;
    }
    const auto index =
        static_cast<std::uint8_t>(std::ranges::find(in_use_, &kind, &Use::kind) - in_use_.begin());
    if (index == in_use_.size()) {
        in_use_.push_back({&kind, kind.make(settings.schemes, sizing)});
    }
    return index;
}

Footprint Recovery::Use::footprint() const {
    if (!scheme) {
        return {};
    }
    Footprint footprint = scheme->footprint();
    footprint.per_qp += sizeof(Flags);
    footprint.idle_per_qp += sizeof(Flags);
    return footprint;
}

void Recovery::attach(QueuePair& qp, std::uint8_t traffic_class, bool peer_has_it) {
    QpAttributes& attributes = qp.attributes;
    attributes.recovery = qp.is_plain() ? scheme_of_dscp_[traffic_class >> 2] : 0;
    attributes.window = window_;
    if (Scheme* scheme = find(qp)) {
        const Traits& traits = scheme->traits;
        counters_.recovery_declined += peer_has_it ? 0 : 1;
        // Accepting packets out of order asks nothing of the peer.
        if (peer_has_it || !traits.extends_wire) {
            scheme->attach(qp);
            waits_.resize(wait_of(qp, Gap::responses) + 1);
        } else {
            attributes.recovery = 0;
        }
        if (peer_has_it) {
            attributes.resends = traits.extends_wire ? Resends::reported : Resends::named;
            attributes.marks_attempts = traits.marks_attempts;
            attributes.window = std::min(window_, scheme->window());
            attributes.early_timeout = scheme->early_timeout();
        }
        attributes.slows_down_on_nak = traits.slows_down_on_nak;
    }
    Use& use = in_use_[attributes.recovery];
    use.peak_qps = std::max(use.peak_qps, ++use.qps);
    if (chip_) {
        chip_->add(qp.slot(), qp_context_ + static_cast<std::uint32_t>(use.footprint().per_qp));
    }
}

void Recovery::detach(QueuePair& qp) {
    if (qp.attributes.window == 0 || qp.is_datagram()) {
        return;
    }
    close_all(qp);
    if (Scheme* scheme = find(qp)) {
        scheme->detach(qp);
    }
    --in_use_[qp.attributes.recovery].qps;
    if (chip_) {
        chip_->remove(qp.slot());
    }
}

void Recovery::close(QueuePair& qp, Gap gap) {
    if (!qp.recovery.gaps.take(gap)) {
        return;
    }
    assert(open_gaps_ > 0);
    --open_gaps_;
    of(qp).close({qp, gap});
    if (gap != Gap::reported) {
        waits_.cancel(wait_of(qp, gap));
        reorder_buffer_.discard(qp.slot(), gap);
    }
}

void Recovery::close_requester(QueuePair& qp) {
    close(qp, Gap::responses);
    close(qp, Gap::reported);
    qp.recovery.repairs = {};
    if (qp.flight) {
        qp.flight->forget_requests();
        qp.requester.awaits_receipt = false;
    }
}

void Recovery::close_all(QueuePair& qp) {
    close(qp, Gap::requests);
    close_requester(qp);
}

/// A requester that loses a record finds its holes again from the next answer, or by its timer.
void Recovery::on_exhausted(Time now, QueuePair& qp, Gap gap) {
    ++counters_.recovery_pool_exhausted;
    close(qp, gap);
    if (const std::optional<Squatter> squatter = of(qp).find_squatter(now)) {
        ++counters_.recovery_records_reclaimed;
        close(*squatter->qp, squatter->gap);
        if (squatter->gap == Gap::requests) {
            squatter->qp->responder.nak_gap();
        }
    }
}

void Recovery::report(Counters& counters) const {
    for (const Use& use : in_use_) {
        const Footprint footprint = use.footprint();
        counters.recovery_state_bytes += footprint.shared + footprint.per_qp * use.peak_qps;
        counters.recovery_state_peak_bytes += footprint.peak_in_gaps + footprint.idle_per_qp * use.peak_qps;
        counters.recovery_host_bytes += footprint.per_qp_in_host * use.peak_qps;
        counters.recovery_pool_bytes += footprint.taken;
    }
    counters.recovery_gaps_open = open_gaps_;
    counters.reorder_peak_bytes = reorder_buffer_.peak_bytes();
    counters.pcie_misses = chip_ ? chip_->misses() : 0;
}

Counts Recovery::scheme_counts() const {
    Counts counts;
    for (const Use& use : std::span{in_use_}.subspan(1)) {
        merge_counts(counts, use.scheme->counts());
    }
    return counts;
}

}  // namespace spindrift::rnic::recovery
