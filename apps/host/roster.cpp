#include "apps/host/roster.hpp"

#include <stdexcept>

#include "common/config/value.hpp"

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

/// Stands in for a workload until it begins.
class Waiting final : public Workload {
public:
    explicit Waiting(const Context& context) : Workload(context, false) {}

    void advance() override {}
    void stop() override {
        totals_.is_partial |= !is_finished();
        finish();
    }
    Progress progress() const override { return {}; }

    void fail(const std::string& awaited) {
        add_error(totals_.errors, "it did not begin, because " + config::quote(awaited) + " failed");
        finish();
    }

    /// Every host has to hear of it, and then to connect.
    Duration notice() const {
        return device_.environment().cm_carrier != nullptr ? Duration{} : lead_time() * 2;
    }

private:
    void complete(Result& /*result*/, Detail /*detail*/) const override {}
};

}  // namespace

Roster::Roster(const Means& means, std::span<const Settings> workloads, std::span<const TrafficClass> classes)
    : means_(means) {
    for (const Settings& settings : workloads) {
        const auto id = static_cast<TimerQueue::Id>(workloads_.size());
        const Workload::Context context =
            context_of(settings, id, Time{} + settings.start, dscp_of(settings, classes),
                       share_of(settings, means.device.tenants()));
        if (settings.part->profile().has_immediate) {
            means.mailbox.add_box(settings.box);
        }
        if (settings.order) {
            entries_.emplace(settings.box, Entry{settings, id, context.dscp});
        }
        workloads_.push_back(settings.order && !settings.order->before.empty()
                                 ? std::make_unique<Waiting>(context)
                                 : settings.part->start(context));
    }
    if (!entries_.empty()) {
        means.mailbox.read(Mailbox::sequence_box, [this](const Letter& letter) {
            Entry& entry = entries_.at(letter.further_box);
            letter.kind == part_ended ? on_part_ended(entry, letter) : on_ended(entry, letter);
        });
    }
}

Workload::Context Roster::context_of(const Settings& settings, TimerQueue::Id id, Time start,
                                     std::uint8_t dscp, const Share& share) {
    return {means_.device,        means_.ways, means_.mailbox, means_.services, agenda_,      id,
            settings.name,        start,       dscp,           share,           settings.box, means_.launcher,
            means_.keeps_journals};
}

void Roster::advance() {
    if (!agenda_.ended.empty()) {
        std::ranges::for_each(std::exchange(agenda_.ended, {}),
                              [this](TimerQueue::Id id) { tell_leader(id); });
    } else if (const auto due = agenda_.deadlines.pop_expired(means_.device.now())) {
        workloads_[*due]->advance();
    }
}

// In these letters `value` is when the last message was completed, and `tag` is 1 after a failure.

void Roster::tell_leader(TimerQueue::Id id) {
    const auto entry = std::ranges::find(entries_, id, [](const auto& each) { return each.second.id; });
    if (entry != entries_.end() && !entry->second.settings.order->followers.empty()) {
        const Result result = workloads_[id]->result(Detail::totals);
        const Time now = means_.device.now();
        const Time end =
            result.first_post && !result.window && !result.is_partial ? result.last_completion : now;
        means_.mailbox.send(entry->second.settings.order->leader,
                            {now, Mailbox::sequence_box, part_ended, entry->first, result.ok() ? 0U : 1U,
                             end.ticks, 0, entry->first});
    }
}

void Roster::on_part_ended(Entry& entry, const Letter& letter) {
    entry.end = std::max(entry.end, Time{letter.value});
    entry.has_failed |= letter.tag != 0;
    if (++entry.parts_ended == entry.settings.order->parts) {
        for (const auto& [host, box] : entry.settings.order->followers) {
            means_.mailbox.send(host, {means_.device.now(), Mailbox::sequence_box, ended, letter.sender,
                                       entry.has_failed ? 1U : 0U, entry.end.ticks, 0, box});
        }
    }
}

/// All its hosts get the same letters, and so arrive at the same start.
void Roster::on_ended(Entry& follower, const Letter& letter) {
    std::unique_ptr<Workload>& workload = workloads_[follower.id];
    auto& waiting = static_cast<Waiting&>(*workload);
    if (waiting.is_finished()) {
        return;
    }
    follower.start = std::max(
        {follower.start, Time{letter.value} + follower.settings.start, letter.at + waiting.notice()});
    if (letter.tag != 0) {
        waiting.fail(follower.settings.order->before.find(letter.sender)->second);
    } else if (--follower.awaited == 0) {
        --agenda_.unfinished;
        workload = follower.settings.part->start(
            context_of(follower.settings, follower.id, follower.start, follower.dscp, waiting.share()));
    }
}

}  // namespace spindrift::apps::workload
