// htsim's connection matrix (datacenter/connection_matrix.cpp and trigger.cpp). A trigger lives at the source
// of its first flow, and is fired by signals, which need no packet.
#include <charconv>
#include <cmath>

#include <fmt/core.h>

#include "apps/workload/kinds/trace/trace.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::workload {
namespace {

using namespace graph;

/// A flow has two nodes, and its triggers up to four more.
constexpr std::size_t max_flows = max_trace_nodes / 5;

class Reader {
public:
    Reader(config::TextLines lines, double unit_seconds)
        : lines_(std::move(lines)), unit_seconds_(unit_seconds) {}

    Trace read() {
        while (lines_.next()) {
            if (lines_.fields()[0].find("->") != std::string::npos && !trace_.ranks.empty()) {
                read_flow();
            } else if (is_word(0, "trigger")) {
                read_trigger();
            } else if (is_word(0, "failure")) {
                pass_over("its `failure` lines have no effect; a [fault.NAME] can take the same links down");
            } else {
                read_header();
            }
        }
        if (trace_.ranks.empty()) {
            lines_.error_at(0, "expected `Nodes N`, which a connection matrix begins with");
        }
        if (stated_flows_ && stated_flows_->first != flows_) {
            lines_.error_at(stated_flows_->second, fmt::format("it counts {} connections, but {} follow",
                                                               stated_flows_->first, flows_));
        }
        for (const auto& [id, trigger] : triggers_) {
            wire_up(id, trigger);
        }
        std::ranges::for_each(trace_.ranks, &Dag::sort);
        return std::move(trace_);
    }

private:
    struct Place {
        RankId rank;
        NodeIndex node;
    };

    struct Trigger {
        enum class Kind : std::uint8_t { undefined, oneshot, multishot, barrier };

        Kind kind = Kind::undefined;
        std::uint64_t count = 1;
        std::size_t line = 0;
        /// What fires it by ending.
        std::vector<Place> causes;
        /// The nodes at which its flows wait.
        std::vector<Place> flows;
    };

    bool is_word(std::size_t field, std::string_view word) const {
        return field < lines_.fields().size() && config::equal_ignoring_case(lines_.fields()[field], word);
    }

    void pass_over(const std::string& sentence) {
        if (std::ranges::count(trace_.passed_over, sentence) == 0) {
            trace_.passed_over.push_back(sentence);
        }
    }

    void read_header() {
        if (is_word(0, "nodes") && trace_.ranks.empty()) {
            trace_.ranks.resize(lines_.integer(1, "the count of nodes", max_ranks));
        } else if (is_word(0, "connections")) {
            stated_flows_ = {lines_.integer(1, "the count of connections", max_flows), lines_.line_number()};
        } else if (lines_.fields()[0].find("->") != std::string::npos) {
            lines_.error("expected `Nodes N` above the connections");
        } else if (!is_word(0, "triggers") && !is_word(0, "failures") && !trace_.ranks.empty()) {
            lines_.error("expected `SRC->DST start TIME size BYTES`, or `trigger id N KIND`");
        }
    }

    RankId node_in(std::string_view text) const {
        RankId node = 0;
        const auto [end, error] = std::from_chars(text.begin(), text.end(), node);
        if (error != std::errc{} || end != text.end() || node >= trace_.ranks.size()) {
            lines_.error(fmt::format("there is no node {}: it has {}, numbered from 0",
                                     config::quote(text.substr(0, 60)), trace_.ranks.size()));
        }
        return node;
    }

    Trigger& trigger_in(std::size_t field) {
        Trigger& trigger = triggers_[lines_.integer(field, "a trigger's id")];
        if (triggers_.size() > max_flows) {
            lines_.error(fmt::format("it has more than {} triggers", max_flows));
        }
        trigger.line = trigger.line == 0 ? lines_.line_number() : trigger.line;
        return trigger;
    }

    void read_flow() {
        const std::string_view ends = lines_.fields()[0];
        const RankId from = node_in(ends.substr(0, ends.find("->")));
        const RankId to = node_in(ends.substr(ends.find("->") + 2));
        if (from == to) {
            lines_.error(fmt::format("node {} sends to itself", from));
        }
        if (++flows_ > max_flows) {
            lines_.error(fmt::format("it has more than {} connections", max_flows));
        }
        Dag& dag = trace_.ranks[from];
        const std::string name = fmt::format("line {}", lines_.line_number());
        const NodeIndex gate = dag.add({.name = name});
        const NodeIndex send =
            dag.add({.kind = Node::Kind::send, .name = name, .peer = to, .unit = Message::own_lane});
        dag.require(send, gate);
        std::uint64_t id = 0;
        bool is_reused = false;
        for (std::size_t field = 1; field < lines_.fields().size(); field += 2) {
            if (is_word(field, "id")) {
                id = lines_.integer(field + 1, "the id", Message::own_lane - 1);
            } else if (is_word(field, "msg")) {
                is_reused = true;
                field -= lines_.is_number(field + 1) ? 0 : 1;
            } else {
                read_key(field, {from, gate}, {from, send});
            }
        }
        if (dag.nodes[gate].kind == Node::Kind::nothing || dag.nodes[send].bytes == 0) {
            lines_.error("a connection needs a `size` above 0, and a `start` or a `trigger`");
        }
        dag.nodes[send].unit = is_reused ? static_cast<std::uint32_t>(id) : Message::own_lane;
    }

    void read_key(std::size_t field, Place gate_place, Place send_place) {
        Node& gate = trace_.ranks[gate_place.rank].nodes[gate_place.node];
        Node& send = trace_.ranks[send_place.rank].nodes[send_place.node];
        if ((is_word(field, "start") || is_word(field, "trigger")) && gate.kind != Node::Kind::nothing) {
            lines_.error("a connection has one `start` or one `trigger`");
        }
        if (is_word(field, "start")) {
            const double start = lines_.number(field + 1, "the start") * unit_seconds_;
            if (start > longest_node.seconds()) {
                lines_.error(
                    "it starts after more than an hour; the workload's `time_unit` says what its times "
                    "count");
            }
            gate.kind = Node::Kind::wait;
            gate.length = {std::llround(start * static_cast<double>(seconds(1).ticks))};
        } else if (is_word(field, "trigger")) {
            trigger_in(field + 1).flows.push_back(gate_place);
            gate.kind = Node::Kind::await_signal;
            gate.tag = next_tag_++;
            gate.name += fmt::format(", trigger {}", lines_.integer(field + 1, "a trigger's id"));
        } else if (is_word(field, "size")) {
            send.bytes = lines_.integer(field + 1, "the size", max_message_size.count);
        } else if (is_word(field, "send_done_trigger")) {
            trigger_in(field + 1).causes.push_back(send_place);
        } else if (is_word(field, "recv_done_trigger") && !send.tag) {
            send.tag = next_tag_++;
            trigger_in(field + 1).causes.push_back(
                {send.peer, trace_.ranks[send.peer].add({.kind = Node::Kind::receive,
                                                         .name = send.name,
                                                         .peer = send_place.rank,
                                                         .tag = send.tag})});
        } else if (is_word(field, "prio")) {
            pass_over("its `prio` has no effect; the workload's `class` gives all its flows one priority");
        } else {
            lines_.error(
                fmt::format("expected id, start, trigger, size, send_done_trigger, recv_done_trigger, prio "
                            "or msg, not {}",
                            config::quote(lines_.fields()[field].substr(0, 60))));
        }
    }

    void read_trigger() {
        const bool is_barrier = is_word(3, "barrier") && is_word(4, "count") && lines_.fields().size() == 6;
        const bool is_shot =
            (is_word(3, "oneshot") || is_word(3, "multishot")) && lines_.fields().size() == 4;
        if (!is_word(1, "id") || (!is_barrier && !is_shot)) {
            lines_.error("expected `trigger id N`, and then `oneshot`, `multishot` or `barrier count K`");
        }
        Trigger& trigger = trigger_in(2);
        if (trigger.kind != Trigger::Kind::undefined) {
            lines_.error(fmt::format("line {} has defined this trigger already", trigger.line));
        }
        trigger.line = lines_.line_number();
        trigger.kind = is_word(3, "oneshot") ? Trigger::Kind::oneshot : Trigger::Kind::multishot;
        if (is_barrier) {
            trigger.kind = Trigger::Kind::barrier;
            trigger.count = std::max<std::uint64_t>(lines_.integer(5, "the count"), 1);
        }
    }

    void signal_after(Place cause, RankId to, Tag tag) {
        Dag& dag = trace_.ranks[cause.rank];
        const NodeIndex signal = dag.add({.kind = Node::Kind::signal, .peer = to, .tag = tag});
        dag.require(signal, cause.node);
    }

    void wire_up(std::uint64_t id, const Trigger& trigger) {
        const bool is_multishot = trigger.kind == Trigger::Kind::multishot;
        const std::uint64_t firings = is_multishot ? trigger.flows.size() : trigger.count;
        if (trigger.kind == Trigger::Kind::undefined) {
            lines_.error_at(trigger.line, fmt::format("no line defines trigger {}", id));
        }
        if (trigger.flows.empty()) {
            return;
        }
        if (trigger.causes.size() < firings ||
            (trigger.kind == Trigger::Kind::oneshot && trigger.causes.size() > 1)) {
            lines_.error_at(
                trigger.line,
                fmt::format("trigger {} has to be fired {} time{} to start its connections, and {} fire it",
                            id, firings, firings == 1 ? "" : "s", trigger.causes.size()));
        }
        const RankId home = trigger.flows.front().rank;
        const Tag tag = next_tag_++;
        for (const Place& cause : trigger.causes) {
            signal_after(cause, home, tag);
        }
        std::vector<NodeIndex> fired;
        fired.reserve(firings);
        for (std::uint64_t firing = 0; firing < firings; ++firing) {
            fired.push_back(trace_.ranks[home].add(
                {.kind = Node::Kind::await_signal, .name = fmt::format("trigger {}", id), .tag = tag}));
        }
        for (std::size_t index = 0; index < trigger.flows.size(); ++index) {
            const Place& flow = trigger.flows[index];
            signal_after({home, is_multishot ? fired[index] : fired.back()}, flow.rank,
                         *trace_.ranks[flow.rank].nodes[flow.node].tag);
        }
    }

    config::TextLines lines_;
    double unit_seconds_;
    Trace trace_;
    /// With its line.
    std::optional<std::pair<std::uint64_t, std::size_t>> stated_flows_;
    std::uint64_t flows_ = 0;
    std::map<std::uint64_t, Trigger> triggers_;
    Tag next_tag_ = 0;
};

}  // namespace

Trace read_connection_matrix(config::TextLines lines, double unit_seconds) {
    return Reader{std::move(lines), unit_seconds}.read();
}

}  // namespace spindrift::apps::workload
