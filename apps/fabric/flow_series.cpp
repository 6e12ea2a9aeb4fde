#include "apps/fabric/flow_series.hpp"

#include "rnic_emu/device/device.hpp"

namespace spindrift::apps {
namespace {

constexpr std::size_t max_open = 4096;
constexpr std::size_t max_samples = 200;

}  // namespace

void FlowSeries::Track::add(Sample sample, bool is_busy) {
    if (is_busy) {
        busy_at = sample.time;
        done_at = Time::never();
    } else {
        done_at = std::min(done_at, sample.time);
    }
    if (looks > 0 && (looks - 1) % stride != 0) {
        samples.pop_back();
    } else if (samples.size() > max_samples) {
        for (std::size_t index = 1; index * 2 < samples.size(); ++index) {
            samples[index] = samples[index * 2];
        }
        samples.resize(max_samples / 2 + 1);
        stride *= 2;
    }
    samples.push_back(sample);
    ++looks;
}

FlowSeries::FlowSeries(const FabricPlan& plan) : senders_(plan.workloads().hosts.size()) {
    for (NodeId host = 0; host < senders_.size(); ++host) {
        if (!plan.workloads().hosts[host].workloads.empty()) {
            hosts_.push_back(host);
        }
    }
    max_open_per_host_ = std::max<std::size_t>(max_open / std::max<std::size_t>(hosts_.size(), 1), 1);
}

void FlowSeries::sample(Fabric& fabric) {
    if (samples_to_skip_ > 0) {
        --samples_to_skip_;
        return;
    }
    fabric.driver().read_each(hosts_, [&](NodeId host, Time now) { look(host, fabric, now); });
    keep_longest();
    // Asking thousands of QPs at every sample would cost as much as their traffic.
    std::size_t qps = 0;
    for (const NodeId host : hosts_) {
        qps += senders_[host].qp_count;
    }
    samples_to_skip_ = qps / (256 + 4 * hosts_.size());
}

void FlowSeries::look(NodeId host, Fabric& fabric, Time now) {
    Sender& sender = senders_[host];
    for (auto entry = sender.open.begin(); entry != sender.open.end();) {
        Track& track = entry->second;
        const auto qp = fabric.host(host).device(track.port).query_qp(track.qpn);
        // A QP's number comes back, and a reset clears its total.
        if (qp && qp->peer == track.peer &&
            qp->acknowledged_bytes >= track.samples.back().acknowledged_bytes) {
            track.add({now, qp->acknowledged_bytes}, qp->outstanding_sends > 0);
            ++entry;
        } else {
            track.done_at = std::min(track.done_at, now);
            sender.ended.push_back(std::move(track));
            entry = sender.open.erase(entry);
        }
    }

    sender.qp_count = sender.open.size();
    const PortId ports = fabric.plan().topology().twin_of(host) ? 2 : 1;
    for (PortId port = 0; port < ports; ++port) {
        const rnic::Device& device = fabric.host(host).device(port);
        const std::vector<rnic::Qpn> qpns = device.qpns();
        sender.qp_count += qpns.size();
        for (const rnic::Qpn qpn : qpns) {
            if (sender.open.size() == max_open_per_host_) {
                return;
            }
            if (const auto qp = device.query_qp(qpn);
                qp && qp->outstanding_sends > 0 && !sender.open.contains({port, qpn})) {
                Track& track = sender.open[{port, qpn}] = {host, port, qpn, qp->peer, sender.all_seen_at};
                track.add({now, qp->acknowledged_bytes}, true);
            }
        }
    }
    sender.all_seen_at = now;
}

void FlowSeries::keep_longest() {
    for (const NodeId host : hosts_) {
        for (Track& track : std::exchange(senders_[host].ended, {})) {
            const auto place =
                std::ranges::upper_bound(kept_, track.length(), std::greater{}, &Track::length);
            kept_.insert(place, std::move(track));
            kept_.resize(std::min(kept_.size(), max_kept));
        }
    }
}

void FlowSeries::finish() {
    for (Sender& sender : senders_) {
        for (auto& [key, track] : std::exchange(sender.open, {})) {
            sender.ended.push_back(std::move(track));
        }
    }
    keep_longest();
}

}  // namespace spindrift::apps
