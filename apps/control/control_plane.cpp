#include "apps/control/control_plane.hpp"

#include <charconv>

#include <fmt/format.h>

#include "apps/cli/command.hpp"
#include "apps/control/config_changes.hpp"
#include "apps/control/packet_tracer.hpp"
#include "apps/control/protocol.hpp"
#include "apps/control/reading_desk.hpp"
#include "apps/control/views.hpp"
#include "apps/keys/node_config.hpp"
#include "common/config/text.hpp"
#include "common/scheme/loader.hpp"

namespace spindrift::apps {
namespace {

constexpr std::string_view running_config_name = "the running config";

/// The commands that are not the name of something to show.
constexpr std::array<std::string_view, 7> verbs{"set", "unset", "link", "capture", "reload", "show", "trace"};

bool is_verb(std::string_view word) {
    return std::ranges::count(verbs, word) > 0;
}

std::string listed(const std::vector<std::string>& keys) {
    constexpr std::size_t most = 8;
    return fmt::format("{}{}", fmt::join(std::span{keys}.first(std::min(keys.size(), most)), ", "),
                       keys.size() > most ? fmt::format(" and {} more", keys.size() - most) : "");
}

[[noreturn]] void refuse_unknown(std::string_view kind, std::string_view name,
                                 std::span<const std::string_view> names) {
    constexpr std::size_t most_listed = 20;
    const auto meant = config::nearest(name, names);
    std::string hint = names.size() <= most_listed ? "; it can be " + config::one_of(names) : "";
    hint = meant ? fmt::format("; did you mean {}?", config::quote(*meant)) : hint;
    throw config::Error{fmt::format("there is no {} named {}{}", kind, config::quote(name), hint)};
}

}  // namespace

ControlPlane::ControlPlane(Plant& plant, std::string name, Options options, std::string effective_config,
                           const OperatingKeys& keys)
    : plant_(plant),
      nodes_(plant.nodes()),
      name_(std::move(name)),
      options_(std::move(options)),
      running_config_(std::move(effective_config)),
      loaded_config_(running_config_),
      desk_(std::make_shared<ReadingDesk>()) {
    scheme::stop_loading_plugins();
    serve_telemetry(desk_);
    if (keys.prometheus_port) {
        prometheus_ = serve_prometheus(desk_, keys.prometheus_address, *keys.prometheus_port);
    }
    try {
        socket_.emplace(name_);
    } catch (const std::runtime_error& error) {
        log::warning("`spindrift ctl` cannot reach " + name_ + ": " + error.what());
    }
}

ControlPlane::~ControlPlane() {
    desk_->close();
}

void ControlPlane::serve() {
    if (take_reload_request()) {
        try {
            if (reload().changed_keys.empty()) {
                log::info("reloaded, and nothing has changed");
            }
        } catch (const std::runtime_error& error) {
            log::error("the reload is refused, and the old config stays");
            log::error_lines(error.what());
        }
    }
    if (tracer_) {
        tracer_->try_to_end();
    }
    if (socket_) {
        socket_->serve(plant_.driver().now(), [&](std::string_view request) { return answer(request); });
    }
    desk_->serve(
        [&] { return Readings{read_nodes(plant_.driver(), nodes_), plant_.driver().read_lcores()}; });
}

std::string ControlPlane::answer(std::string_view request) {
    std::vector<std::string> words;
    for (std::size_t end = 0; (end = request.find('\0')) != std::string_view::npos;
         request.remove_prefix(end + 1)) {
        words.emplace_back(request.substr(0, end));
    }
    // A client that died half-way must not have half of its command run.
    if (words.size() <= command_word || request != end_of_request) {
        return "2the request is incomplete";
    }
    const Words command = Words{words}.subspan(command_word);
    log::debug(fmt::format("ctl: {}", fmt::join(command, " ")));
    try {
        return '0' + run(words[node_word], words[format_word] == "json", command);
    } catch (const std::runtime_error& error) {
        return '2' + std::string{error.what()};
    }
}

std::string ControlPlane::run(const std::string& node, bool wants_json, Words command) {
    if (!node.empty()) {
        find_node(node);
    }
    if (command[0] == "trace") {
        return trace(node, wants_json, command.subspan(1));
    }
    const bool has_show = command.size() > 1 && command[0] == "show" && !is_verb(command[1]);
    const Words shown = has_show ? command.subspan(1) : command;
    if (const auto text = show(node, wants_json, shown[0])) {
        return shown.size() == 1 ? *text
                                 : throw config::Error{"unexpected argument " + config::quote(shown[1])};
    }
    Outcome outcome = command.size() == 1 && command[0] == "reload" ? reload() : edit(edits_of(node, shown));
    if (shown[0] == "link" && shown[2] == "up") {
        if (!plant_.driver().read_ports({&find_port(node, shown[1]).end, 1}).front().is_up) {
            outcome.warnings.emplace_back("the link is still down, for another fault or for its device");
        }
    }
    if (wants_json) {
        return View{{"changed", "warnings"}, {{outcome.changed_keys, outcome.warnings}}}.json();
    }
    std::string text = outcome.changed_keys.empty() ? "nothing has changed\n"
                                                    : "changed " + listed(outcome.changed_keys) + '\n';
    for (const std::string& warning : outcome.warnings) {
        text += "warning: " + warning + '\n';
    }
    return text;
}

std::optional<std::string> ControlPlane::show(const std::string& node, bool wants_json,
                                              std::string_view what) {
    View view;
    if (what == "config") {
        return wants_json ? View{{"toml"}, {{running_config_}}}.json() : running_config_;
    }
    if (const auto kind = std::ranges::find(node_views(), what, &NodeView::name);
        kind != node_views().end()) {
        view.columns = {"node"};
        view.columns.insert(view.columns.end(), kind->columns.begin(), kind->columns.end());
        const std::size_t first = node.empty() ? 0 : find_node(node);
        const auto chosen = std::span{nodes_}.subspan(first, node.empty() ? nodes_.size() : 1);
        const std::vector<NodeReading> readings = read_nodes(plant_.driver(), chosen);
        for (std::size_t index = 0; index < chosen.size(); ++index) {
            kind->fill({plant_, chosen[index], first + index, readings[index], view});
        }
    } else if (what == "lcores") {
        view = lcore_view(plant_.driver());
    } else {
        return std::nullopt;
    }
    return wants_json ? view.json() : view.text();
}

std::string ControlPlane::trace(const std::string& node, bool wants_json, Words command) {
    if (command.size() == 2 && command[0] == "read" && tracer_ && command[1] == std::to_string(traces_)) {
        tracer_->keep_alive();
        if (!tracer_->try_to_end()) {
            return {};
        }
        const View view = tracer_->view();
        return wants_json ? view.json() : (view.rows.empty() ? "no packet matched\n" : view.text());
    }
    if (command.size() != trace_words || command[0] != "start") {
        throw config::Error{"another trace has taken the place of this one"};
    }
    if (tracer_ && !tracer_->try_to_end()) {
        throw config::Error{"another trace is running; try again when it has ended"};
    }
    const auto number = [&](TraceWord word, std::int64_t most) {
        std::int64_t value = 0;
        std::from_chars(command[word].data(), command[word].data() + command[word].size(), value);
        return std::clamp<std::int64_t>(value, 0, most);
    };
    const LiveNode& traced = nodes_[find_node(node)];
    PacketTracer::Request request{.count = static_cast<std::size_t>(number(count_word, max_traced_packets)),
                                  .wait = {number(wait_word, max_trace_wait.ticks)},
                                  .filter = command[filter_word]};
    if (!command[port_word].empty()) {
        request.port = &find_port(node, command[port_word]) - traced.ports.data();
    }
    if (!command[qpn_word].empty()) {
        request.qpn = number(qpn_word, wire::multicast_qpn);
    }
    tracer_ = std::make_unique<PacketTracer>(plant_.driver(), traced, std::move(request));
    return std::to_string(++traces_);
}

std::vector<std::string> ControlPlane::edits_of(const std::string& node, Words command) const {
    const std::string& verb = command[0];
    const Words rest = command.subspan(1);
    if (verb == "set" && !rest.empty()) {
        return {rest.begin(), rest.end()};
    }
    if (verb == "unset" && !rest.empty()) {
        std::vector<std::string> removals;
        std::ranges::transform(rest, std::back_inserter(removals),
                               [](const std::string& key) { return '!' + key; });
        return removals;
    }
    if (verb == "link" && rest.size() == 2 && (rest[1] == "down" || rest[1] == "up")) {
        const LiveNode::Port& port = find_port(node, rest[0]);
        const std::string fault = "fault." + config::quote(port.link_name + "-down");
        std::vector<std::string> edits{fmt::format(R"({}={{kind = "down", {}}})", fault, port.place)};
        if (rest[1] == "up") {
            edits.push_back('!' + fault);
        }
        return edits;
    }
    if (verb == "capture" && rest.size() == 3 && rest[0] == "start") {
        return {fmt::format("capture.{}={{{}}}", config::quote(rest[1]), find_port(node, rest[2]).place)};
    }
    if (verb == "capture" && rest.size() == 2 && rest[0] == "stop") {
        return {"!capture." + config::quote(rest[1])};
    }
    if (is_verb(verb)) {
        throw config::Error{
            fmt::format("`{}` does not take these arguments (see spindrift ctl --help)", verb)};
    }
    std::vector<std::string_view> commands(verbs.begin(), verbs.end());
    commands.insert(commands.end(), {"config", "lcores"});
    std::ranges::transform(node_views(), std::back_inserter(commands), &NodeView::name);
    refuse_unknown("command", verb, commands);
}

std::size_t ControlPlane::find_node(const std::string& node) const {
    if (node.empty()) {
        return nodes_.size() == 1 ? 0
                                  : throw config::Error{fmt::format("name one node, as in {}/{}", name_,
                                                                    nodes_.front().name)};
    }
    const auto found = std::ranges::find(nodes_, node, &LiveNode::name);
    if (found == nodes_.end()) {
        refuse_unknown("node", node, names_of(nodes_));
    }
    return found - nodes_.begin();
}

const LiveNode::Port& ControlPlane::find_port(const std::string& node, const std::string& port) const {
    const std::vector<LiveNode::Port>& ports = nodes_[find_node(node)].ports;
    const auto found = std::ranges::find(ports, port, &LiveNode::Port::name);
    if (found == ports.end()) {
        refuse_unknown("port", port, names_of(ports));
    }
    return *found;
}

ControlPlane::Outcome ControlPlane::reload() {
    if (!std::filesystem::is_regular_file(options_.config)) {
        throw config::Error{options_.config.string() + " is not a file that can be read again"};
    }
    Outcome outcome = adopt(config::Document::from_file(options_.config, options_.overrides));
    loaded_config_ = running_config_;
    edits_.clear();
    return outcome;
}

ControlPlane::Outcome ControlPlane::edit(const std::vector<std::string>& edits) {
    constexpr std::size_t most_remembered = 1000;
    if (edits_.size() > most_remembered) {
        loaded_config_ = running_config_;
        edits_.clear();
    }
    std::vector<std::string> all = edits_;
    all.insert(all.end(), edits.begin(), edits.end());
    Outcome outcome = adopt(config::Document::from_text(loaded_config_, running_config_name, all));
    edits_ = std::move(all);
    return outcome;
}

ControlPlane::Outcome ControlPlane::adopt(config::Document document) {
    Plant::Draft draft = plant_.draft(document);
    const ConfigChanges changes{running_config_, draft.effective_config};
    if (!changes.needing_restart.empty()) {
        throw config::Error{fmt::format("{} cannot change without a restart; what can is {}",
                                        listed(changes.needing_restart), live_keys)};
    }
    Outcome outcome{changes.live};
    // The others are about defaults that the effective config has spelt out.
    std::ranges::copy_if(
        document.warnings(), std::back_inserter(outcome.warnings),
        [](const std::string& warning) { return !warning.starts_with(running_config_name); });
    if (!changes.live.empty()) {
        draft.apply();
        running_config_ = std::move(draft.effective_config);
        log::set_level(draft.operating.log_level);
        std::ranges::for_each(outcome.warnings, log::warning);
        log::info("changed " + listed(changes.live));
    }
    return outcome;
}

}  // namespace spindrift::apps
