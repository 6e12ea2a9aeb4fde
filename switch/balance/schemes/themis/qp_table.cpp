#include "switch/balance/schemes/themis/qp_table.hpp"

#include <utility>

namespace spindrift::switching::themis {
namespace {

/// A handshake that another displaces is paired from its traffic instead.
constexpr std::uint32_t max_handshakes = 4096;
constexpr std::uint32_t max_buckets = 4096;

}  // namespace

QpTable::QpTable(const Settings& settings, Counters& counters)
    : by_source_port_(std::min(settings.max_qps, max_buckets)),
      by_hosts_(std::min(settings.max_qps, max_buckets)),
      capacity_(settings.max_qps),
      ageing_(settings.ageing),
      counters_(counters) {}

QpTable::Id QpTable::add(Time now, Hosts hosts, wire::Qpn receiver) {
    if (free_.empty() && qps_.size() == capacity_) {
        incomplete_until_ = now + ageing_;
        return none;
    }
    // A new QP allocates on the packet path, until the table has `max_qps`.
    if (free_.empty()) {
        free_.push_back(static_cast<Id>(qps_.size()));
        qps_.emplace_back();
        ageing_timers_.resize(qps_.size());
        guesses_.make_room(qps_.size());
    }
    const Id id = free_.back();
    free_.pop_back();
    Qp& qp = qps_[id];
    qp.hosts = hosts;
    qp.has_fetches = false;
    qp.request_key = request_key(hosts, receiver);
    ids_.emplace(qp.request_key, id);
    ageing_timers_.set(id, now + ageing_);
    counters_.themis_qps_peak = std::max(counters_.themis_qps_peak, ++counters_.themis_qps);
    return id;
}

QpTable::Id QpTable::correct_guess(Qp::Key key) {
    const Id id = find(key);
    if (id != none) {
        guesses_.note(key, id);
        prefetch(id);
    }
    return id;
}

void QpTable::offer(Id id, std::uint16_t source_port, std::uint8_t dscp) {
    Qp& qp = qps_[id];
    qp.source_port = source_port;
    qp.dscp = dscp;
    if (!qp.feedback_key) {
        qp.is_candidate = true;
        by_source_port_.add(id, key(qp.hosts, source_port));
        by_hosts_.add(id, key(qp.hosts, 0));
    }
}

/// Linux gives both directions of a connection one source port, which tells QPs apart even if their PSNs run
/// side by side. Other stacks do not, and then the PSN has to fit exactly one QP of that class.
QpTable::Id QpTable::pair(Time now, Hosts hosts, const wire::Frame& feedback, Psn expected) {
    const std::uint16_t source_port = feedback.udp().source_port.get();
    const auto fits = [&](Id id) { return qps_[id].hosts == hosts && qps_[id].view.is_plausible(expected); };
    Id id = by_source_port_.find_only(key(hosts, source_port), [&](Id each) {
        return qps_[each].source_port == source_port && fits(each);
    });
    if (id == none && now >= incomplete_until_) {
        id = by_hosts_.find_only(key(hosts, 0),
                                 [&](Id each) { return qps_[each].dscp == feedback.dscp() && fits(each); });
    }
    if (id != none) {
        withdraw(id);
        set_feedback(id, feedback_key(hosts, feedback.bth().destination_qpn()));
        ++counters_.themis_paired_by_traffic;
    }
    return id;
}

void QpTable::unpair(Id id) {
    forget_feedback(id);
    qps_[id].view.reset();
    qps_[id].connection.reset();
}

void QpTable::on_cm(Time now, Hosts hosts, const wire::CmMessage& message, bool is_from_host) {
    handshakes_.resize(max_handshakes);
    const auto handshake_key = [&](std::uint64_t id, bool was_from_host) {
        return key(hosts, id << 1 | (was_from_host ? 1 : 0));
    };
    if (message.kind == wire::CmKind::request) {
        const std::uint64_t wanted = handshake_key(message.local_id, is_from_host);
        handshakes_[wanted % max_handshakes] = {wanted, message.qpn};
    } else if (message.kind == wire::CmKind::reply) {
        const std::uint64_t wanted = handshake_key(message.remote_id, !is_from_host);
        if (const Handshake& request = handshakes_[wanted % max_handshakes]; request.key == wanted) {
            connect(now, hosts, is_from_host ? message.qpn : request.qpn,
                    is_from_host ? request.qpn : message.qpn, message.remote_id);
        }
    } else if (message.kind == wire::CmKind::disconnect_request) {
        remove(find(is_from_host ? feedback_key(hosts, message.qpn) : request_key(hosts, message.qpn)));
    }
}

void QpTable::connect(Time now, Hosts hosts, wire::Qpn receiver, wire::Qpn sender, std::uint32_t connection) {
    const Id known = find(request_key(hosts, receiver));
    if (known != none && qps_[known].connection == connection) {
        return;  // The reply was repeated.
    }
    remove(known);
    remove(find(feedback_key(hosts, sender)));
    if (const Id id = add(now, hosts, receiver); id != none) {
        qps_[id].connection = connection;
        set_feedback(id, feedback_key(hosts, sender));
        ++counters_.themis_paired_by_cm;
    }
}

void QpTable::set_feedback(Id id, Qp::Key key) {
    qps_[id].feedback_key = key;
    ids_.emplace(key, id);
}

void QpTable::withdraw(Id id) {
    if (std::exchange(qps_[id].is_candidate, false)) {
        by_source_port_.remove(id);
        by_hosts_.remove(id);
    }
}

void QpTable::forget_feedback(Id id) {
    if (const auto key = std::exchange(qps_[id].feedback_key, std::nullopt)) {
        ids_.erase(*key);
    }
    qps_[id].sample.length = 0;
}

void QpTable::remove(Id id) {
    if (id == none) {
        return;
    }
    withdraw(id);
    unpair(id);
    ids_.erase(std::exchange(qps_[id].request_key, 0));
    ageing_timers_.cancel(id);
    free_.push_back(id);
    --counters_.themis_qps;
}

void QpTable::list_hot(HotLines& hot) const {
    constexpr std::size_t most = 512;
    ageing_timers_.list_hot(hot);
    if (qps_.size() > most) {
        return;
    }
    for (const Qp& qp : qps_) {
        if (qp.is_timer_set) {
            hot.add(qp, guesses_.place_of(qp.request_key), guesses_.place_of(qp.feedback_key.value_or(0)));
            qp.view.list_hot(hot);
        }
    }
}

void QpTable::age(Time now) {
    while (const auto id = ageing_timers_.pop_expired(now)) {
        if (const Time end = qps_[*id].view.last_heard() + ageing_; end > now) {
            ageing_timers_.set(*id, end);
        } else {
            remove(*id);
            ++counters_.themis_qps_aged;
        }
    }
}

}  // namespace spindrift::switching::themis
