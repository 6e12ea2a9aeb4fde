#include "rnic_emu/recovery/recovery.hpp"

#include "rnic_emu/recovery/go_back_n.hpp"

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
                        settings.packets_per_round_trip(line_rate)};
    scheme_of_dscp_.fill(make(settings.recovery, settings, sizing));
    for (const TrafficClass& each : classes) {
        scheme_of_dscp_[each.dscp] = make(each.recovery.value_or(settings.recovery), settings, sizing);
    }

    if (const Footprint needed = on_chip(); settings.on_chip_memory || needed.per_qp_in_host > 0) {
        const std::uint64_t budget = settings.on_chip_memory.value_or(Bytes{UINT64_MAX}).count;
        chip_ = std::make_unique<ChipMemory>(budget - std::min(budget, needed.shared),
                                             settings.pcie_round_trip, derive_seed(seed, "chip"));
    }
}

Footprint Recovery::on_chip() const {
    Footprint total;
    for (std::size_t index = 0; index < scheme_count; ++index) {
        const Footprint footprint = footprint_of(static_cast<SchemeId>(index));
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

SchemeId Recovery::make(std::string_view name, const Settings& settings, const Sizing& sizing) {
    const auto make_if_named = [&]<typename S>(std::optional<S>& scheme) {
        if (S::Settings::name == name && !scheme) {
            scheme.emplace(std::get<typename S::Settings>(settings.recovery_schemes), sizing);
        }
    };
    std::apply([&](auto&... scheme) { (make_if_named(scheme), ...); }, schemes_);
    const auto index = std::ranges::find(Schemes::names, name) - Schemes::names.begin();
    is_in_use_.at(index) = true;
    return static_cast<SchemeId>(index);
}

Footprint Recovery::footprint_of(SchemeId id) const {
    Footprint footprint;
    if (is_in_use_[static_cast<std::size_t>(id)]) {
        visit(id, schemes_, [&](const auto& scheme) {
            footprint = scheme.footprint();
            footprint.per_qp += sizeof(Flags);
            footprint.idle_per_qp += sizeof(Flags);
        });
    }
    return footprint;
}

void Recovery::attach(QueuePair& qp, std::uint8_t traffic_class, bool peer_has_it) {
    QpAttributes& attributes = qp.attributes;
    attributes.recovery = scheme_of_dscp_[traffic_class >> 2];
    attributes.window = window_;
    bool falls_back = false;
    visit(qp, [&]<typename S>(S& scheme) {
        counters_.recovery_declined += peer_has_it ? 0 : 1;
        // Accepting packets out of order asks nothing of the peer.
        falls_back = S::extends_wire && !peer_has_it;
        if (!falls_back) {
            scheme.store().attach(qp);
            waits_.resize(qp.slot() + 1);
        }
        if (peer_has_it) {
            attributes.resends_selectively = true;
            attributes.takes_reports = S::extends_wire;
            attributes.marks_attempts = S::marks_attempts;
            attributes.window = std::min(window_, scheme.window());
            attributes.early_timeout = scheme.early_timeout();
        }
        attributes.slows_down_on_nak = S::slows_down_on_nak;
    });
    attributes.recovery = falls_back ? SchemeId::go_back_n : attributes.recovery;
    const auto index = static_cast<std::size_t>(attributes.recovery);
    peak_qps_[index] = std::max(peak_qps_[index], ++qps_[index]);
    if (chip_) {
        chip_->add(qp.slot(),
                   qp_context_ + static_cast<std::uint32_t>(footprint_of(attributes.recovery).per_qp));
    }
}

void Recovery::detach(QueuePair& qp) {
    if (qp.attributes.window == 0 || qp.is_datagram) {
        return;
    }
    close_all(qp);
    visit(qp, [&](auto& scheme) { scheme.store().detach(qp); });
    --qps_[static_cast<std::size_t>(qp.attributes.recovery)];
    if (chip_) {
        chip_->remove(qp.slot());
    }
}

void Recovery::close(QueuePair& qp, Gap gap) {
    if (!qp.recovery.gaps.take(gap)) {
        return;
    }
    --open_gaps_;
    visit(qp, [&](auto& scheme) { scheme.store().close(qp, gap); });
    if (gap == Gap::requests) {
        waits_.cancel(qp.slot());
    }
    if (gap != Gap::reported) {
        reorder_buffer_.discard(qp.slot(), gap);
    }
}

void Recovery::close_requester(QueuePair& qp) {
    close(qp, Gap::responses);
    close(qp, Gap::reported);
    qp.recovery.repairs = {};
}

void Recovery::close_all(QueuePair& qp) {
    close(qp, Gap::requests);
    close_requester(qp);
}

/// A requester that loses a record finds its holes again from the next answer, or by its timer.
void Recovery::on_exhausted(Time now, QueuePair& qp, Gap gap) {
    ++counters_.recovery_pool_exhausted;
    close(qp, gap);
    std::optional<Squatter> squatter;
    visit(qp, [&](auto& scheme) { squatter = scheme.find_squatter(now); });
    if (squatter) {
        ++counters_.recovery_records_reclaimed;
        close(*squatter->qp, squatter->gap);
        if (squatter->gap == Gap::requests) {
            go_back_n::on_request_gap(*squatter->qp);
        }
    }
}

void Recovery::report(Counters& counters) const {
    for (std::size_t index = 0; index < scheme_count; ++index) {
        const Footprint footprint = footprint_of(static_cast<SchemeId>(index));
        counters.recovery_state_bytes += footprint.shared + footprint.per_qp * peak_qps_[index];
        counters.recovery_state_peak_bytes +=
            footprint.peak_in_gaps + footprint.idle_per_qp * peak_qps_[index];
        counters.recovery_host_bytes += footprint.per_qp_in_host * peak_qps_[index];
        counters.recovery_pool_bytes += footprint.taken;
    }
    counters.recovery_gaps_open = open_gaps_;
    counters.reorder_peak_bytes = reorder_buffer_.peak_bytes();
    counters.pcie_misses = chip_ ? chip_->misses() : 0;
}

}  // namespace spindrift::rnic::recovery
