#include "rnic_emu/host.hpp"

#include <stdexcept>

#include "rnic_emu/workload/broadcast/receivers.hpp"
#include "rnic_emu/workload/broadcast/root.hpp"
#include "rnic_emu/workload/flows.hpp"
#include "rnic_emu/workload/ring.hpp"
#include "rnic_emu/workload/server.hpp"
#include "rnic_emu/workload/stream.hpp"

namespace spindrift::rnic {
namespace {

std::uint8_t dscp_of(const workload::Settings& workload, std::span<const TrafficClass> classes) {
    const auto chosen = std::ranges::find(classes, workload.traffic_class, &TrafficClass::name);
    return chosen != classes.end() ? chosen->dscp : default_roce_dscp;
}

Share share_of(const workload::Settings& workload, const Tenants& tenants) {
    const std::string name = workload.tenant.value_or(std::string{default_tenant_name});
    const auto tenant = tenants.find(name);
    if (const Refusal refusal = tenant ? check_weight(workload.weight) : tenants.explain_unknown(name)) {
        throw std::invalid_argument{workload.name + ": " + *refusal};
    }
    return {*tenant, workload.is_latency_sensitive, workload.weight, name_code(workload.name)};
}

class WorkloadHost final : public Host {
public:
    WorkloadHost(const HostSettings& settings, PacketPool& pool, const Environment& environment)
        : Host(1),
          device_(settings.rnic, settings.port, settings.classes, pool, environment),
          hub_(device_, buffers_, settings.memberships),
          receivers_(hub_, admission_, served_, settings.records_arrivals),
          changes_(settings.changes) {
        for (const workload::Settings& workload : settings.workloads) {
            const workload::Workload::Context context{client_,
                                                      agenda_,
                                                      static_cast<TimerQueue::Id>(workloads_.size()),
                                                      workload.name,
                                                      Time{} + workload.start,
                                                      dscp_of(workload, settings.classes),
                                                      share_of(workload, device_.tenants())};
            workloads_.push_back(
                std::visit([&](const auto& kind) { return make(context, kind); }, workload.kind));
        }
        // The first call lets the streams connect.
        deadline_ = workloads_.empty() ? changes_.next_due() : Time{};
    }

    void receive(Time now, PortId port, std::span<Packet> burst) override {
        device_.receive(now, port, burst);
        poll();
    }

    std::size_t transmit(Time now, PortId port, std::span<Packet> room) override {
        return device_.transmit(now, port, room);
    }

    Time next_departure(PortId port) const override { return device_.next_departure(port); }

    void advance(Time now) override {
        device_.advance(now);
        poll();
    }

    Time next_deadline() const override { return std::min(deadline_, device_.next_deadline()); }
    void set_link(Time now, PortId port, bool up) override {
        device_.set_link(now, port, up);
        wake(0);
    }

    void set_rate(PortId port, std::optional<Rate> rate) override { device_.set_rate(port, rate); }

    void receive_cm(Time now, const wire::IpAddress& source, const wire::IpAddress& destination,
                    const wire::CmMessage& message) override {
        device_.receive_cm(now, source, destination, message);
        poll();
    }

    bool is_finished() const override { return is_finished_; }

    bool have_workloads_ended() const override { return agenda_.unfinished == 0; }

    void stop_workloads(Time now) override {
        advance(now);
        std::ranges::for_each(workloads_, &workload::Workload::stop);
        poll();
    }

    void give_up(Time now) override {
        advance(now);
        client_.declare_stuck();
        std::ranges::for_each(workloads_, &workload::Workload::give_up);
        poll();
    }

    void stop(Time now) override {
        advance(now);
        is_stopping_ = true;
        server_.stop();
        receivers_.stop();
        std::ranges::for_each(workloads_, &workload::Workload::stop);
        poll();
    }

    HostSnapshot snapshot(workload::Detail detail) const override {
        HostSnapshot snapshot{device_.counters(), device_.drops(), {}, served_};
        if (detail == workload::Detail::messages) {
            snapshot.served.broadcasts = receivers_.arrivals();
        }
        for (const auto& workload : workloads_) {
            snapshot.workloads.push_back(workload->result(detail));
        }
        return snapshot;
    }

    Duration time_paused(Time now) const override { return device_.time_paused(now); }

    workload::Progress progress(std::size_t workload) const override {
        return workloads_[workload]->progress();
    }

    std::vector<std::uint64_t> progress_by_qp(std::size_t workload) const override {
        return workloads_[workload]->progress_by_qp();
    }

    Refusal change_policy(Time now, const PolicyChange& change) override {
        advance(now);
        return apply(change);
    }

    Device& device() override { return device_; }

private:
    Refusal apply(const PolicyChange& change) {
        std::vector<Share*> unborn;
        unborn.reserve(workloads_.size());
        for (const auto& workload : workloads_) {
            unborn.push_back(&workload->share());
        }
        return apply_policy(device_, unborn, change);
    }

    template <typename Kind>
    std::unique_ptr<workload::Workload> make(const workload::Workload::Context& context, const Kind& kind) {
        if constexpr (std::is_same_v<Kind, workload::StreamSettings>) {
            return std::make_unique<workload::Stream>(context, kind);
        } else if constexpr (std::is_same_v<Kind, workload::RingSettings>) {
            return std::make_unique<workload::Ring>(context, kind, server_);
        } else if constexpr (std::is_same_v<Kind, workload::BroadcastSettings>) {
            return std::make_unique<workload::broadcast::Root>(context, kind, hub_);
        } else {
            return std::make_unique<workload::Flows>(context, kind);
        }
    }

    /// It runs after every burst, which under the virtual clock is one packet.
    void poll() {
        while (changes_.next_due() <= device_.now()) [[unlikely]] {
            // A host that has no part in a workload has nothing to change.
            apply(changes_.take());
        }
        server_.poll();
        client_.poll();
        hub_.poll();
        while (agenda_.deadlines.next_deadline() <= device_.now()) {
            if (const auto due = agenda_.deadlines.pop_expired(device_.now())) {
                workloads_[*due]->advance();
                client_.poll();
            }
        }
        deadline_ = std::min({server_.next_deadline(), hub_.next_deadline(),
                              agenda_.deadlines.next_deadline(), changes_.next_due()});
        linger(agenda_.unfinished == 0 && server_.is_idle() && receivers_.is_idle() &&
               hub_.groups().is_idle() && (is_stopping_ || !workloads_.empty()));
        wake(0);
    }

    /// A peer may be about to repeat a request that we missed, or a disconnect whose answer was lost.
    void linger(bool is_idle) {
        if (!is_idle) {
            finish_at_ = Time::never();
        } else if (finish_at_ == Time::never()) {
            const bool is_hasty = is_stopping_ || device_.environment().cm_carrier != nullptr;
            finish_at_ = device_.now() + (is_hasty ? Duration{} : device_.cm().retry_interval() * 7 / 2);
        }
        is_finished_ = is_idle && (is_stopping_ || finish_at_ <= device_.now());
        deadline_ = std::min(deadline_, is_finished_ ? Time::never() : finish_at_);
    }

    Device device_;
    workload::Buffers buffers_{device_};
    workload::ServedResult served_;
    workload::Admission admission_{device_, served_};
    workload::Server server_{device_, buffers_, admission_, served_};
    workload::broadcast::Hub hub_;
    workload::broadcast::Receivers receivers_;
    ChangePlan changes_;
    workload::Client client_{device_, buffers_};
    workload::Agenda agenda_;
    std::vector<std::unique_ptr<workload::Workload>> workloads_;
    Time deadline_;
    Time finish_at_ = Time::never();
    bool is_stopping_ = false;
    bool is_finished_ = false;
};

}  // namespace

std::unique_ptr<Host> make_host(const HostSettings& settings, PacketPool& pool,
                                const Environment& environment) {
    return std::make_unique<WorkloadHost>(settings, pool, environment);
}

}  // namespace spindrift::rnic
