#include "rnic_emu/host.hpp"

#include "rnic_emu/workload/server.hpp"
#include "rnic_emu/workload/stream.hpp"

namespace spindrift::rnic {
namespace {

std::uint8_t dscp_of(const workload::Settings& workload, std::span<const TrafficClass> classes) {
    const auto chosen = std::ranges::find(classes, workload.traffic_class, &TrafficClass::name);
    return chosen != classes.end() ? chosen->dscp : default_roce_dscp;
}

class WorkloadHost final : public Host {
public:
    WorkloadHost(const HostSettings& settings, PacketPool& pool, const Environment& environment)
        : Host(1), device_(settings.rnic, settings.port, settings.classes, pool, environment) {
        for (const workload::Settings& workload : settings.workloads) {
            workloads_.push_back(std::make_unique<workload::Stream>(
                client_, workload.name, std::get<workload::StreamSettings>(workload.kind),
                Time{} + workload.start, dscp_of(workload, settings.classes)));
        }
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

    void stop(Time now) override {
        device_.advance(now);
        poll();
        is_stopping_ = true;
        server_.stop();
        for (const auto& workload : workloads_) {
            workload->stop();
        }
        poll();
    }

    HostSnapshot snapshot() const override {
        HostSnapshot snapshot{device_.counters(), device_.drops(), {}, server_.result()};
        for (const auto& workload : workloads_) {
            snapshot.workloads.push_back(workload->result());
            snapshot.workloads.back().is_partial |= !workload->is_finished();
        }
        return snapshot;
    }

private:
    void poll() {
        server_.poll();
        client_.poll();
        deadline_ = server_.next_deadline();
        bool is_idle = server_.is_idle() && (is_stopping_ || !workloads_.empty());
        for (const auto& workload : workloads_) {
            if (workload->next_deadline() <= device_.now()) {
                workload->advance();
                client_.poll();
            }
            deadline_ = std::min(deadline_, workload->next_deadline());
            is_idle = is_idle && workload->is_finished();
        }
        linger(is_idle);
        wake(0);
    }

    /// A peer may be about to repeat a request that we missed, or a disconnect whose answer was lost.
    void linger(bool is_idle) {
        if (!is_idle) {
            finish_at_ = Time::never();
        } else if (finish_at_ == Time::never()) {
            finish_at_ = device_.now() + (is_stopping_ ? Duration{} : device_.cm().retry_interval() * 7 / 2);
        }
        is_finished_ = is_idle && (is_stopping_ || finish_at_ <= device_.now());
        deadline_ = std::min(deadline_, is_finished_ ? Time::never() : finish_at_);
    }

    Device device_;
    workload::Buffers buffers_{device_};
    workload::Server server_{device_, buffers_};
    workload::Client client_{device_, buffers_};
    std::vector<std::unique_ptr<workload::Workload>> workloads_;
    /// At first the workloads' QPs wait to be connected.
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
