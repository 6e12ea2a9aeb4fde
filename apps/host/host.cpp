#include "apps/host/host.hpp"

#include "apps/host/roster.hpp"
#include "apps/traffic/client.hpp"
#include "apps/traffic/server.hpp"
#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {
namespace {

std::vector<std::unique_ptr<Service>> make_services(const Service::Setup& setup) {
    std::vector<std::unique_ptr<Service>> services;
    for (const Kind& kind : kinds().all()) {
        if (kind.make_service != nullptr && setup.device.environment().lane == 0) {
            services.push_back(kind.make_service(setup));
        }
    }
    return services;
}

/// What each port has of its own.
struct Nic {
    Nic(const HostSettings& settings, const PortSettings& port, PacketPool& pool,
        const Environment& environment, Mailbox& mailbox, ServedResult& served)
        : device(settings.rnic, port, settings.classes, pool, environment),
          admission(device, served),
          server(device, buffers, admission, mailbox, served) {}

    Device device;
    Buffers buffers{device};
    Admission admission;
    Server server;
    Client client{device, buffers};
};

class RunningHost final : public Host {
public:
    RunningHost(const HostSettings& settings, PacketPool& pool, const Environment& environment)
        : Host(settings.second_port ? 2 : 1),
          mailbox_(settings.courier),
          first_(settings, settings.port, pool, environment, mailbox_, served_),
          second_(make_second(settings, pool, environment)),
          services_(make_services({first_.device, first_.buffers, first_.admission, served_,
                                   settings.memberships, settings.records_arrivals})),
          changes_(settings.changes),
          ways_(make_ways(settings)),
          roster_({first_.device, ways_, mailbox_, services_, settings.launcher, settings.keeps_journals},
                  settings.workloads, settings.classes),
          can_finish_(!settings.workloads.empty() || settings.has_busy_sibling) {
        // The first call lets the streams connect.
        deadline_ = can_finish_ ? Time{} : changes_.next_due();
    }

    void receive(Time now, PortId port, std::span<Packet> burst) override {
        Device& own = device(port);
        own.receive(now, port_of_device, burst);
        // Most packets are of the middle of a message, and concern nobody above the RNIC.
        own.has_news() || deadline_ <= now ? poll(now) : wake(port);
    }

    std::size_t transmit(Time now, PortId port, std::span<Packet> room) override {
        return device(port).transmit(now, port_of_device, room);
    }

    Time next_departure(PortId port) const override {
        return (port == 0 ? first_ : *second_).device.next_departure(port_of_device);
    }

    void advance(Time now) override {
        each_nic([&](Nic& nic) { nic.device.advance(now); });
        poll(now);
    }

    Time next_deadline() const override {
        const Time first = std::min(deadline_, first_.device.next_deadline());
        return second_ ? std::min(first, second_->device.next_deadline()) : first;
    }

    void set_link(Time now, PortId port, bool up) override {
        device(port).set_link(now, port_of_device, up);
        wake(port);
    }

    void set_rate(PortId port, std::optional<Rate> rate) override {
        device(port).set_rate(port_of_device, rate);
    }
    void set_speed(PortId port, Rate speed) override { device(port).set_speed(port_of_device, speed); }
    PortSharer* sharer() override { return first_.device.sharer(); }

    void list_hot(HotLines& hot) const override {
        Host::list_hot(hot);
        hot.add(deadline_);
        first_.device.list_hot(hot);
    }

    void receive_cm(Time now, PortId port, const wire::IpAddress& source, const wire::IpAddress& destination,
                    const wire::CmMessage& message) override {
        device(port).receive_cm(now, source, destination, message);
        poll(now);
    }

    void receive_letter(Time now, const Letter& letter) override {
        mailbox_.take(letter);
        deadline_ = std::min(deadline_, letter.at);
        if (deadline_ <= now) {
            advance(now);
        }
    }

    bool is_finished() const override { return is_finished_; }

    bool have_workloads_ended() const override { return roster_.have_ended(); }

    void stop_workloads(Time now) override {
        advance(now);
        std::ranges::for_each(roster_.workloads(), &Workload::stop);
        poll(now);
    }

    void give_up(Time now) override {
        advance(now);
        each_nic([](Nic& nic) { nic.client.declare_stuck(); });
        std::ranges::for_each(roster_.workloads(), &Workload::give_up);
        poll(now);
    }

    void give_up(Time now, std::size_t workload) override {
        advance(now);
        roster_.workloads()[workload]->give_up();
        poll(now);
    }

    void stop(Time now) override {
        advance(now);
        is_stopping_ = true;
        each_nic([](Nic& nic) { nic.server.stop(); });
        std::ranges::for_each(services_, &Service::stop);
        std::ranges::for_each(roster_.workloads(), &Workload::stop);
        poll(now);
    }

    HostSnapshot snapshot(Detail detail) const override {
        const auto counts_of = [](const Device& own) {
            return HostSnapshot{{}, own.counters(), own.drops(), own.scheme_counts()};
        };
        HostSnapshot snapshot = counts_of(first_.device);
        if (second_) {
            snapshot.merge(counts_of(second_->device));
        }
        snapshot.served = served_;
        if (detail == Detail::messages) {
            for (const auto& service : services_) {
                service->add_records(snapshot.served);
            }
        }
        for (const auto& workload : roster_.workloads()) {
            snapshot.workloads.push_back(workload->result(detail));
        }
        return snapshot;
    }

    Progress progress(std::size_t workload) const override {
        const Workload& asked = *roster_.workloads()[workload];
        Progress progress = asked.progress();
        progress.is_active = !asked.is_finished() && !progress.is_waiting;
        return progress;
    }

    std::vector<std::uint64_t> progress_by_qp(std::size_t workload) const override {
        return roster_.workloads()[workload]->progress_by_qp();
    }

    Refusal change_policy(Time now, const PolicyChange& change) override {
        advance(now);
        return apply(change);
    }

    Device& device(PortId port) override { return (port == 0 ? first_ : *second_).device; }

private:
    static constexpr PortId port_of_device = 0;

    std::unique_ptr<Nic> make_second(const HostSettings& settings, PacketPool& pool,
                                     Environment environment) {
        environment.seed = derive_seed(environment.seed, "second port");
        return settings.second_port ? std::make_unique<Nic>(settings, *settings.second_port, pool,
                                                            environment, mailbox_, served_)
                                    : nullptr;
    }

    Ways make_ways(const HostSettings& settings) {
        Ways ways{.second_addresses = settings.second_addresses, .turn = settings.first_turn};
        each_nic([&](Nic& nic) { ways.ports.push_back(&nic.client); });
        if (!settings.server.empty()) {
            const auto own = std::ranges::find(settings.server, settings.port.addresses.front().address);
            ways.nvlink = std::make_unique<NvLink>(settings.nvlink, settings.server,
                                                   own - settings.server.begin(), mailbox_, first_.device);
        }
        return ways;
    }

    template <typename Visit>
    void each_nic(Visit visit) {
        visit(first_);
        if (second_) [[unlikely]] {
            visit(*second_);
        }
    }

    Refusal apply(const PolicyChange& change) {
        std::vector<Share*> unborn;
        unborn.reserve(roster_.workloads().size());
        for (const auto& workload : roster_.workloads()) {
            unborn.push_back(&workload->share());
        }
        Refusal refusal;
        each_nic([&](Nic& nic) { refusal = apply_policy(nic.device, unborn, change); });
        return refusal;
    }

    void poll(Time now) {
        each_nic([&](Nic& nic) {
            nic.device.set_time(now);
            nic.device.forget_news();
        });
        while (changes_.next_due() <= now) [[unlikely]] {
            // A host that has no part in a workload has nothing to change.
            apply(changes_.take());
        }
        each_nic([](Nic& nic) { nic.server.poll(); });
        poll_clients();
        std::ranges::for_each(services_, &Service::poll);
        while (std::min(mailbox_.next_due(), roster_.next_deadline()) <= now) {
            mailbox_.next_due() <= now ? mailbox_.read_next() : roster_.advance();
            poll_clients();
        }
        deadline_ = std::min({mailbox_.next_due(), roster_.next_deadline(), changes_.next_due()});
        bool is_idle = roster_.have_ended() && (is_stopping_ || can_finish_);
        each_nic([&](Nic& nic) {
            deadline_ = std::min(deadline_, nic.server.next_deadline());
            is_idle &= nic.server.is_idle();
            wake(&nic == &first_ ? 0 : 1);
        });
        for (const auto& service : services_) {
            const Service::Outlook outlook = service->outlook();
            deadline_ = std::min(deadline_, outlook.deadline);
            is_idle &= outlook.is_idle;
        }
        linger(is_idle);
    }

    /// What completes at one port can give the other work.
    void poll_clients() {
        first_.client.poll();
        if (second_) [[unlikely]] {
            do {
                second_->client.poll();
                first_.client.poll();
            } while (second_->client.has_work());
        }
    }

    /// A peer may be about to repeat a request that we missed, or a disconnect whose answer was lost.
    void linger(bool is_idle) {
        if (!is_idle) {
            finish_at_ = Time::never();
        } else if (finish_at_ == Time::never()) {
            const bool is_hasty = is_stopping_ || first_.device.environment().cm_carrier != nullptr;
            finish_at_ =
                first_.device.now() + (is_hasty ? Duration{} : first_.device.cm().retry_interval() * 7 / 2);
        }
        is_finished_ = is_idle && (is_stopping_ || finish_at_ <= first_.device.now());
        deadline_ = std::min(deadline_, is_finished_ ? Time::never() : finish_at_);
    }

    ServedResult served_;
    Mailbox mailbox_;
    Nic first_;
    std::unique_ptr<Nic> second_;
    std::vector<std::unique_ptr<Service>> services_;
    ChangePlan changes_;
    Ways ways_;
    Roster roster_;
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
