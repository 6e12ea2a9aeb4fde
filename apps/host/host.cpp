#include "apps/host/host.hpp"

#include <stdexcept>

#include "apps/traffic/server.hpp"
#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {
namespace {

std::uint8_t dscp_of(const Settings& workload, std::span<const TrafficClass> classes) {
    const auto chosen = std::ranges::find(classes, workload.traffic_class, &TrafficClass::name);
    return chosen != classes.end() ? chosen->dscp : default_roce_dscp;
}

Share share_of(const Settings& workload, const Tenants& tenants) {
    const std::string name = workload.tenant.value_or(std::string{default_tenant_name});
    const auto tenant = tenants.find(name);
    if (const Refusal refusal = tenant ? check_weight(workload.weight) : tenants.explain_unknown(name)) {
        throw std::invalid_argument{workload.name + ": " + *refusal};
    }
    return {*tenant, workload.is_latency_sensitive, workload.weight, name_code(workload.name)};
}

std::vector<std::unique_ptr<Service>> make_services(const Service::Setup& setup) {
    std::vector<std::unique_ptr<Service>> services;
    for (const Kind& kind : kinds().all()) {
        if (kind.make_service != nullptr && setup.device.environment().lane == 0) {
            services.push_back(kind.make_service(setup));
        }
    }
    return services;
}

class RunningHost final : public Host {
public:
    RunningHost(const HostSettings& settings, PacketPool& pool, const Environment& environment)
        : Host(1),
          device_(settings.rnic, settings.port, settings.classes, pool, environment),
          services_(make_services(
              {device_, buffers_, admission_, served_, settings.memberships, settings.records_arrivals})),
          changes_(settings.changes),
          can_finish_(!settings.workloads.empty() || settings.has_busy_sibling) {
        for (const Settings& workload : settings.workloads) {
            const Workload::Context context{client_,
                                            server_,
                                            services_,
                                            agenda_,
                                            static_cast<TimerQueue::Id>(workloads_.size()),
                                            workload.name,
                                            Time{} + workload.start,
                                            dscp_of(workload, settings.classes),
                                            share_of(workload, device_.tenants())};
            workloads_.push_back(workload.part->start(context));
        }
        // The first call lets the streams connect.
        deadline_ = can_finish_ ? Time{} : changes_.next_due();
    }

    void receive(Time now, PortId port, std::span<Packet> burst) override {
        device_.receive(now, port, burst);
        // Most packets are of the middle of a message, and concern nobody above the RNIC.
        device_.has_news() || deadline_ <= now ? poll() : wake(0);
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
    void set_speed(PortId port, Rate speed) override { device_.set_speed(port, speed); }
    PortSharer* sharer() override { return device_.sharer(); }

    void list_hot(HotLines& hot) const override {
        Host::list_hot(hot);
        hot.add(deadline_);
        device_.list_hot(hot);
    }

    void receive_cm(Time now, const wire::IpAddress& source, const wire::IpAddress& destination,
                    const wire::CmMessage& message) override {
        device_.receive_cm(now, source, destination, message);
        poll();
    }

    bool is_finished() const override { return is_finished_; }

    bool have_workloads_ended() const override { return agenda_.unfinished == 0; }

    void stop_workloads(Time now) override {
        advance(now);
        std::ranges::for_each(workloads_, &Workload::stop);
        poll();
    }

    void give_up(Time now) override {
        advance(now);
        client_.declare_stuck();
        std::ranges::for_each(workloads_, &Workload::give_up);
        poll();
    }

    void stop(Time now) override {
        advance(now);
        is_stopping_ = true;
        server_.stop();
        std::ranges::for_each(services_, &Service::stop);
        std::ranges::for_each(workloads_, &Workload::stop);
        poll();
    }

    HostSnapshot snapshot(Detail detail) const override {
        HostSnapshot snapshot{
            {.served = served_}, device_.counters(), device_.drops(), device_.scheme_counts()};
        if (detail == Detail::messages) {
            for (const auto& service : services_) {
                service->add_records(snapshot.served);
            }
        }
        for (const auto& workload : workloads_) {
            snapshot.workloads.push_back(workload->result(detail));
        }
        return snapshot;
    }

    Duration time_paused(Time now) const override { return device_.time_paused(now); }

    Progress progress(std::size_t workload) const override { return workloads_[workload]->progress(); }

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

    void poll() {
        device_.forget_news();
        while (changes_.next_due() <= device_.now()) [[unlikely]] {
            // A host that has no part in a workload has nothing to change.
            apply(changes_.take());
        }
        server_.poll();
        client_.poll();
        std::ranges::for_each(services_, &Service::poll);
        while (agenda_.deadlines.next_deadline() <= device_.now()) {
            if (const auto due = agenda_.deadlines.pop_expired(device_.now())) {
                workloads_[*due]->advance();
                client_.poll();
            }
        }
        deadline_ =
            std::min({server_.next_deadline(), agenda_.deadlines.next_deadline(), changes_.next_due()});
        bool is_idle = agenda_.unfinished == 0 && server_.is_idle() && (is_stopping_ || can_finish_);
        for (const auto& service : services_) {
            const Service::Outlook outlook = service->outlook();
            deadline_ = std::min(deadline_, outlook.deadline);
            is_idle &= outlook.is_idle;
        }
        linger(is_idle);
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
    Buffers buffers_{device_};
    ServedResult served_;
    Admission admission_{device_, served_};
    Server server_{device_, buffers_, admission_, served_};
    std::vector<std::unique_ptr<Service>> services_;
    ChangePlan changes_;
    Client client_{device_, buffers_};
    Agenda agenda_;
    std::vector<std::unique_ptr<Workload>> workloads_;
    Time deadline_;
    Time finish_at_ = Time::never();
    bool can_finish_;
    bool is_stopping_ = false;
    bool is_finished_ = false;
};

}  // namespace

void HostSnapshot::merge(const HostSnapshot& shard) {
    merge_counters(counters, shard.counters);
    merge_counters(drops, shard.drops);
    merge_counts(scheme_counts, shard.scheme_counts);
    served.merge(shard.served);
    for (const Result& part : shard.workloads) {
        const auto whole = std::ranges::find(workloads, part.name, &Result::name);
        if (whole == workloads.end()) {
            workloads.push_back(part);
            continue;
        }
        WorkloadReport both{.totals = {.name = part.name, .records = whole->records}};
        both.add(*whole);
        both.add(part);
        // The parts of a stream each count their duration from their own first post.
        if (whole->window && part.window && both.totals.completion_times.count() > 0) {
            both.totals.window->length =
                std::max(*whole->first_post + whole->window->length, *part.first_post + part.window->length) -
                *both.totals.first_post;
        }
        *whole = std::move(both.totals);
        std::ranges::copy(part.records, std::back_inserter(whole->records));
        // Only a stream, which has this histogram, can do without some.
        if (whole->completion_times.count() > 0 && whole->records.size() > max_stream_records) {
            std::ranges::stable_sort(whole->records, {}, &MessageRecord::posted);
            whole->records.resize(max_stream_records);
        }
    }
}

std::unique_ptr<Host> make_host(const HostSettings& settings, PacketPool& pool,
                                const Environment& environment) {
    return std::make_unique<RunningHost>(settings, pool, environment);
}

}  // namespace spindrift::apps::workload
