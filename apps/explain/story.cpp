#include "apps/explain/story.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "apps/explain/blame.hpp"
#include "apps/explain/relay.hpp"

namespace spindrift::apps::explain {
namespace {

constexpr std::size_t most_listed = 64;

double since_start(Time time) {
    return (time - Time{}).microseconds();
}

/// The entries of a map, by falling value.
template <typename Key, typename Value>
std::vector<std::pair<Key, Value>> ranked(const std::map<Key, Value>& values) {
    std::vector<std::pair<Key, Value>> entries{values.begin(), values.end()};
    std::ranges::stable_sort(entries, std::greater{}, &std::pair<Key, Value>::second);
    return entries;
}

Delays measure(std::span<const Stage> stages, const PauseLog& pauses) {
    Delays delays;
    for (const Stage& stage : stages) {
        visit_delays(stage, pauses, [&](Time begin, Time until, const Delay& delay) {
            delays[delay] += (until - begin).microseconds();
        });
    }
    return delays;
}

Delays delays_of_row(const Findings& found) {
    const workload::MessageRecord& message = found.row.message;
    const Duration lasted = found.end - message.posted;
    const double excess = (message.is_completed() ? lasted - found.row.ideal : lasted).microseconds();
    const CableEnd source{*found.scene.topology.find_host(found.row.source_host), 0};
    Delays delays =
        found.traces.empty()
            ? Delays{{{message.is_over_nvlink ? Reason::nvlink : Reason::unposted, source}, excess}}
            : measure(found.stages, found.tracer.pauses());
    if (message.is_completed()) {
        fit_to(delays, excess, found.scene.plan.workloads().profiles[found.workload].is_job, source);
    } else {
        std::erase_if(delays, [&](const auto& each) { return each.second * 1000 < excess; });
    }
    return delays;
}

/// Of all the flow's QPs.
template <typename Value>
Value total(const Findings& found, Value Trace::* count) {
    Value sum{};
    for (const Trace& trace : found.traces) {
        if constexpr (std::ranges::range<Value>) {
            std::ranges::for_each(trace.*count, [&](const auto& each) { sum[each.first] += each.second; });
        } else {
            sum += trace.*count;
        }
    }
    return sum;
}

/// Each stage's QP has its own signals and losses.
Blame blame_of_row(const Findings& found, const Delays& fitted) {
    const Delays measured = measure(found.stages, found.tracer.pauses());
    Blame blame;
    for (const auto& [delay, us] : fitted) {
        blame.unplaced += measured.contains(delay) ? 0 : us;
    }
    for (const Stage& stage : found.stages) {
        Delays own = measure({&stage, 1}, found.tracer.pauses());
        for (auto& [delay, us] : own) {
            us *= fitted.contains(delay) ? fitted.at(delay) / measured.at(delay) : 0;
        }
        blame.add(found.scene, own, *stage.trace);
    }
    return blame;
}

std::string sentence_for(const Scene& scene, const Delay& delay) {
    // By reason. They have the port, its node, the root, and what was held up.
    constexpr auto patterns = std::to_array<std::string_view>({
        "{3} waited in the queue of {0}",
        "{0} was paused, which {2} started",
        "congestion control held {1} below the line rate",
        "the congestion window of {1} was full",
        "rnic.window allowed {1} no more in flight",
        "{1} sent for other workloads",
        "{1} was busy with other messages or ACKs of this workload",
        "the port of {1} was free, but a tenant's limit or PCIe held it back",
        "{1} waited for its QP, its data or its turn",
        "it waited in the receive buffer of {1}",
        "the NVLink of {1} or of its peer carried other messages",
        "{1} sent packets again",
        "{1} waited for a timeout, or for a gap to be filled",
        "the link from {0} was slow, or delayed {3}",
        "its way had more hops, slower or longer links, or longer headers than the ideal's",
    });
    return fmt::format(fmt::runtime(patterns[static_cast<std::size_t>(delay.reason)]),
                       scene.name_of(delay.port), scene.name_of(delay.port.node), scene.name_of(delay.root),
                       delay.is_of_ack ? "its ACK" : "it");
}

Json by_cause(const Delays& delays) {
    std::array<double, cause_names.size()> sums{};
    for (const auto& [delay, us] : delays) {
        sums[static_cast<std::size_t>(delay.cause())] += us;
    }
    Json causes;
    for (std::size_t cause = 0; cause < sums.size(); ++cause) {
        causes[std::string{cause_names[cause]}] = sums[cause];
    }
    return causes;
}

Json listed(const Scene& scene, const Delays& delays) {
    Json list = Json::array();
    for (const auto& [delay, us] : ranked(delays)) {
        list.push_back(
            {{"cause", cause_names[static_cast<std::size_t>(delay.cause())]},
             {"us", us},
             {"port", scene.name_of(delay.port)},
             {"started_by", delay.reason == Reason::pause ? Json(scene.name_of(delay.root)) : Json()},
             {"text", sentence_for(scene, delay)}});
    }
    return list;
}

Json worst_of(const Scene& scene, const Blame& blame) {
    const std::optional<CableEnd> worst = blame.worst();
    return worst ? Json(scene.name_of(*worst)) : Json();
}

Json counts_by_port(const Scene& scene, const std::map<CableEnd, std::uint64_t>& counts) {
    Json list = Json::array();
    for (const auto& [port, count] : ranked(counts)) {
        list.push_back({{"port", scene.name_of(port)}, {"packets", count}});
    }
    return list;
}

/// The rows that a conversation may have carried while the flow lasted.
std::vector<std::size_t> rows_of(const Findings& found, const Conversation& rival) {
    const std::vector<std::uint32_t>& numbers = found.scene.topology.host_numbers;
    std::vector<std::size_t> rows;
    std::size_t before = 0;
    for (std::size_t index = 0; index < found.summary.workloads.size(); ++index) {
        const WorkloadReport& workload = found.summary.workloads[index];
        const bool reads = found.scene.plan.workloads().profiles[index].op == workload::Op::read;
        const bool is_its = rnic::name_code(workload.totals.name) == rival.label;
        for (std::size_t place = 0; is_its && place < workload.rows.size() && rows.size() < most_listed;
             ++place) {
            const auto& [message, source, destination, ideal] = workload.rows[place];
            const bool has_its_hosts = source == numbers[reads ? rival.to : rival.from] &&
                                       destination == numbers[reads ? rival.from : rival.to];
            if ((has_its_hosts || is_broadcast(workload)) && before + place + 1 != found.number &&
                message.posted <= found.end &&
                (!message.is_completed() ||
                 message.posted + message.completion_time >= found.row.message.posted)) {
                rows.push_back(before + place + 1);
            }
        }
        before += workload.rows.size();
    }
    return rows;
}

/// At each port that has a fiftieth of the blame, the worst first.
Json competitors(const Findings& found, const Blame& blame) {
    const auto blamed = ranked(blame.ports);
    const auto sends = [&](NodeId host) {
        return std::ranges::any_of(found.stages, [&](const Stage& stage) {
            const Leg& leg = stage.trace->leg;
            return (leg.is_read ? leg.responder : leg.requester).host == host;
        });
    };
    Json list = Json::array();
    std::set<CableEnd> places;
    for (const auto& [port, us] : blamed) {
        // A slow host is filled by the port that leads to it.
        const bool is_receiver = found.scene.topology.is_host(port.node) && !sends(port.node);
        const CableEnd place = is_receiver ? found.scene.peer_of(port) : port;
        if (!places.insert(place).second) {
            continue;
        }
        std::map<Conversation, std::uint64_t> by_hosts;
        for (const auto& [key, bytes] : found.tracer.rivals()) {
            if (key.first == place && us * 50 >= std::max(blamed.front().second, blame.unplaced)) {
                by_hosts[{key.second.from, key.second.to, 0, key.second.label}] += bytes;
            }
        }
        for (const auto& [rival, bytes] : ranked(by_hosts)) {
            if (list.size() == most_listed) {
                return list;
            }
            const auto workload =
                std::ranges::find(found.summary.workloads, rival.label,
                                  [](const auto& each) { return rnic::name_code(each.totals.name); });
            list.push_back(
                {{"port", found.scene.name_of(place)},
                 {"workload", workload != found.summary.workloads.end() ? workload->totals.name : ""},
                 {"src", found.scene.name_of(rival.from)},
                 {"dst", rival.to != rival.from ? found.scene.name_of(rival.to) : "a group"},
                 {"bytes", bytes},
                 {"flows", rows_of(found, rival)}});
        }
    }
    return list;
}

void add_packets(const Findings& found, const Delays& delays, Json& story) {
    const Scene& scene = found.scene;
    for (const auto& [nodes, packets] : ranked(total(found, &Trace::paths))) {
        Json& path = story["paths"].emplace_back();
        std::ranges::for_each(nodes, [&](NodeId node) { path.push_back(scene.name_of(node)); });
        story["path_packets"].push_back(packets);
    }
    // Then a receiver was lost before it began, and no port that it met is to blame.
    const bool was_doomed = is_broadcast(found.summary.workloads[found.workload]) &&
                            found.status == "failed" && total(found, &Trace::losses).empty();
    const Blame blame = was_doomed ? Blame{} : blame_of_row(found, delays);
    story["worst_port"] = worst_of(scene, blame);
    story["competitors"] = competitors(found, blame);
    story["marks"] = counts_by_port(scene, total(found, &Trace::marks));
    story["earlier_marks"] = counts_by_port(scene, total(found, &Trace::earlier_marks));
    for (const auto& [loss, packets] : ranked(total(found, &Trace::losses))) {
        story["losses"].push_back(
            {{"kind", loss.kind},
             {"port", loss.port ? scene.name_of({loss.node, *loss.port}) : scene.name_of(loss.node)},
             {"packets", packets}});
    }
    for (const auto& [port, fault] : total(found, &Trace::link_faults)) {
        story["faulty_links"].push_back({{"port", scene.name_of(port)},
                                         {"rate_share", report::rounded(1 / fault.slowdown)},
                                         {"delay_us", fault.delay.microseconds()}});
    }
    story["overtaken_packets"] = total(found, &Trace::overtaken);
    story["cnps"] = total(found, &Trace::cnps);
    story["naks"] = total(found, &Trace::naks);
    story["resent_packets"] = total(found, &Trace::resends);
    story["timed_out_us"] =
        std::ranges::max_element(found.traces, {}, &Trace::timed_out)->timed_out.microseconds();
}

/// The nodes that the last packet of a broadcast crossed, up to the receiver that was served last.
Json last_way_of(const Findings& found) {
    std::vector<std::string> way;
    const auto last =
        std::ranges::find_if(found.stages.rbegin(), found.stages.rend(),
                             [](const Stage& stage) { return stage.trace->arrival().has_value(); });
    for (const Trace* trace = last != found.stages.rend() ? last->trace : nullptr;
         trace != nullptr && trace->request && found.row.message.is_completed();
         trace = feeder_of(*trace, found.traces)) {
        if (way.empty()) {
            way.push_back(found.scene.name_of(trace->request->receiver));
        }
        std::ranges::for_each(trace->request->stays.rbegin(), trace->request->stays.rend(),
                              [&](const Stay& stay) { way.push_back(found.scene.name_of(stay.port.node)); });
        way.push_back(found.scene.name_of(trace->leg.requester.host));
    }
    std::ranges::reverse(way);
    return way;
}

/// A job's own traffic at a NIC is its work, and no delay.
Json critical_path_of(const Findings& found) {
    const Scene& scene = found.scene;
    Delays all;
    Blame blame;
    Json messages = Json::array();
    double on_fabric = 0;
    double on_nvlink = 0;
    for (const auto& [link, trace] : *found.chain) {
        Delays own = trace != nullptr ? measure(std::array{stage_of(*trace, link.end)}, found.tracer.pauses())
                                      : Delays{};
        std::erase_if(own, [](const auto& each) { return each.first.reason == Reason::own_traffic; });
        if (trace != nullptr) {
            blame.add(scene, own, *trace);
        }
        const double length = (link.end - link.message.posted).microseconds();
        (link.is_over_nvlink ? on_nvlink : on_fabric) += length;
        for (const auto& [delay, us] : own) {
            all[delay] += us;
            on_fabric -= us;
        }
        messages.push_back({{"src", scene.name_of(link.message.from)},
                            {"dst", scene.name_of(link.message.to)},
                            {"bytes", link.message.bytes},
                            {"start_us", since_start(link.message.posted)},
                            {"us", length},
                            {"nvlink", link.is_over_nvlink},
                            {"causes_us", by_cause(own)}});
    }
    const double whole = found.summary.workloads[found.workload].totals.completion_time()->microseconds();
    double rest = whole - on_fabric - on_nvlink;
    std::ranges::for_each(all, [&](const auto& each) { rest -= each.second; });
    return {{"completion_us", whole},       {"worst_port", worst_of(scene, blame)},
            {"sending_us", on_fabric},      {"nvlink_us", on_nvlink},
            {"computing_us", rest},         {"causes_us", by_cause(all)},
            {"delays", listed(scene, all)}, {"messages", std::move(messages)}};
}

}  // namespace

Json story_of(const Findings& found) {
    const Topology& topology = found.scene.topology;
    const std::string& source = found.scene.name_of(*topology.find_host(found.row.source_host));
    const std::string& destination = found.scene.name_of(*topology.find_host(found.row.destination_host));
    const Delays delays = delays_of_row(found);
    const double lasted = (found.end - found.row.message.posted).microseconds();
    const WorkloadReport& workload = found.summary.workloads[found.workload];
    Json story{{"flow", found.number},
               {"workload", workload.totals.name},
               {"errors", workload.totals.errors},
               {"fallback", workload.totals.fallback ? Json(*workload.totals.fallback) : Json()},
               {"is_read", found.scene.plan.workloads().profiles[found.workload].op == workload::Op::read},
               {"src", source},
               {"dst", destination},
               {"bytes", found.row.message.bytes},
               {"start_us", since_start(found.row.message.posted)},
               {"fct_us", found.row.message.is_completed() ? Json(lasted) : Json()},
               {"lasted_us", lasted},
               {"status", found.status},
               {"ideal_us", found.row.ideal.microseconds()},
               {"causes_us", by_cause(delays)},
               {"delays", listed(found.scene, delays)},
               {"worst_port", nullptr},
               {"last_way", is_broadcast(workload) ? last_way_of(found) : Json()},
               {"critical_path", found.chain ? critical_path_of(found) : Json()}};
    for (const char* list :
         {"paths", "path_packets", "competitors", "marks", "earlier_marks", "losses", "faulty_links"}) {
        story[list] = Json::array();
    }
    for (const char* count : {"cnps", "naks", "overtaken_packets", "resent_packets", "timed_out_us"}) {
        story[count] = 0;
    }
    if (!found.traces.empty()) {
        add_packets(found, delays, story);
    } else if (found.row.message.is_over_nvlink) {
        story["paths"].push_back(Json::array({source, "NVLink", destination}));
        story["path_packets"].push_back(0);
    }
    return story;
}

Json timelines_of(const Findings& found) {
    if (found.traces.empty()) {
        return {};
    }
    const Leg& leg = found.traces.front().leg;
    const double step = (leg.completed - leg.posted).microseconds() / Trace::intervals;
    const Delays measured = measure(found.stages, found.tracer.pauses());
    Delays fitted = delays_of_row(found);
    std::map<Cause, std::array<double, Trace::intervals>> lost;
    for (const Stage& stage : found.stages) {
        visit_delays(stage, found.tracer.pauses(), [&](Time begin, Time end, const Delay& delay) {
            const double from = (begin - leg.posted).microseconds();
            const double to = (end - leg.posted).microseconds();
            for (auto index = static_cast<std::size_t>(from / step);
                 index < Trace::intervals && static_cast<double>(index) * step < to; ++index) {
                const double left = static_cast<double>(index) * step;
                lost[delay.cause()][index] +=
                    (std::min(to, left + step) - std::max(from, left)) * fitted[delay] / measured.at(delay);
            }
        });
    }
    Json data{{"step_us", step}, {"lost", Json::array()}, {"waits", Json::array()}};
    for (const auto& [cause, amounts] : lost) {
        data["lost"].push_back({{"name", cause_names[static_cast<std::size_t>(cause)]}, {"values", amounts}});
    }
    const std::map<CableEnd, Trace::Waits> waits = total(found, &Trace::waits);
    std::map<CableEnd, Duration> totals;
    for (const auto& [port, here] : waits) {
        totals[port] = here.total;
    }
    constexpr std::size_t most_ports = 8;
    for (const auto& [port, waited] : ranked(totals)) {
        if (waited > Duration{} && data["waits"].size() < most_ports) {
            Json& values = data["waits"].emplace_back(Json{{"name", found.scene.name_of(port)}})["values"];
            for (const std::optional<Duration> longest : waits.at(port).longest) {
                values.push_back(longest ? Json(report::rounded(longest->microseconds())) : Json());
            }
        }
    }
    return data;
}

}  // namespace spindrift::apps::explain
