// A broadcast at run time: every host's side of it, the root's start, and its times as the receivers saw
// them.
#include <utility>

#include "apps/workload/kinds/broadcast/kind.hpp"
#include "apps/workload/kinds/broadcast/receivers.hpp"
#include "apps/workload/kinds/broadcast/root.hpp"

namespace spindrift::apps::workload {

namespace {

struct BroadcastService final : Service {
    explicit BroadcastService(const Setup& setup)
        : hub(setup.device, setup.buffers, setup.memberships),
          receivers(hub, setup.admission, setup.result, setup.records_arrivals) {}

    void poll() override { hub.poll(); }
    Outlook outlook() const override {
        return {hub.next_deadline(), receivers.is_idle() && hub.groups().is_idle()};
    }
    void stop() override { receivers.stop(); }
    void add_records(ServedResult& result) const override { result.arrivals = receivers.arrivals(); }

    broadcast::Hub hub;
    broadcast::Receivers receivers;
};

/// Ends each message when its last receiver has it. An attached receiver does not say when that was, so
/// then the root's view stands.
Result as_received(const Judge& judge, std::span<const wire::IpAddress> receivers) {
    Result result = judge.result();
    const auto completed = std::ranges::count_if(result.records, &MessageRecord::is_completed);
    std::vector<Time> latest;
    Time last;
    for (const wire::IpAddress& receiver : receivers) {
        const Arrivals* arrivals = judge.arrivals_at(receiver);
        if (arrivals == nullptr || result.completed == 0 ||
            std::cmp_less(arrivals->times.size(), completed)) {
            return result;
        }
        latest.resize(std::max(latest.size(), arrivals->times.size()));
        std::ranges::transform(arrivals->times, latest, latest.begin(),
                               [](Time one, Time other) { return std::max(one, other); });
        last = std::max(last, arrivals->last);
    }
    for (std::size_t message = 0; message < std::min(latest.size(), result.records.size()); ++message) {
        if (MessageRecord& record = result.records[message]; record.is_completed()) {
            record.completion_time = latest[message] - record.posted;
        }
    }
    // Some receivers may have more than has completed.
    if (result.completed == result.messages) {
        result.last_completion = last;
    } else if (std::cmp_equal(completed, result.completed)) {
        result.last_completion = latest[completed - 1];
    }
    result.completion_times = {};
    return result;
}

}  // namespace

std::unique_ptr<Service> BroadcastKind::make_service(const Service::Setup& setup) {
    return std::make_unique<BroadcastService>(setup);
}

std::unique_ptr<Workload> BroadcastSettings::start(const Workload::Context& context) const {
    return std::make_unique<broadcast::Root>(context, *this, context.service<BroadcastService>().hub);
}

Profile BroadcastSettings::profile() const {
    const std::optional<wire::IpAddress> group = declared ? declared->address : group_address;
    return {
        .op = op, .has_immediate = true, .group = algorithm == Algorithm::multicast ? group : std::nullopt};
}

void BroadcastSettings::list_loads(const LoadSink& offer) const {
    for (const wire::IpAddress& receiver : to) {
        offer({receiver, size.count, count});
    }
}

void BroadcastSettings::report(Judge& judge) const {
    const auto ideal = [&](const wire::IpAddress& receiver) {
        return judge.ideal(receiver, size.count, true);
    };
    const wire::IpAddress farthest = std::ranges::max(to, {}, ideal);
    judge.add(as_received(judge, to), std::pair{farthest, ideal(farthest)});
}

}  // namespace spindrift::apps::workload
