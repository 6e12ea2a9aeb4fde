// Operates a live process from its control thread: `spindrift ctl`, SIGHUP and the metrics.
#pragma once

#include "apps/control/plant.hpp"
#include "apps/control/socket.hpp"

namespace spindrift::apps {

class PacketTracer;
class ReadingDesk;

class ControlPlane {
public:
    /// The plant outlives it, and has started by the first `serve`. Throws `config::Error` if the metrics'
    /// port cannot be had.
    ControlPlane(Plant& plant, std::string name, Options options, std::string effective_config,
                 const OperatingKeys& keys);
    ControlPlane(const ControlPlane&) = delete;
    ControlPlane& operator=(const ControlPlane&) = delete;
    ~ControlPlane();

    /// Call it every few milliseconds.
    void serve();

private:
    using Words = std::span<const std::string>;

    // These throw `config::Error`.
    std::string run(const std::string& node, bool wants_json, Words command);
    std::optional<std::string> show(const std::string& node, bool wants_json, std::string_view what);
    /// `trace start` gives a number, and `trace read` with that number nothing until the trace has ended.
    std::string trace(const std::string& node, bool wants_json, Words command);
    /// The overrides that a command stands for.
    std::vector<std::string> edits_of(const std::string& node, Words command) const;
    const LiveNode::Port& find_port(const std::string& node, const std::string& port) const;
    std::size_t find_node(const std::string& node) const;
    struct Outcome {
        std::vector<std::string> changed_keys;
        std::vector<std::string> warnings;
    };

    Outcome adopt(config::Document document);
    Outcome edit(const std::vector<std::string>& edits);
    Outcome reload();

    std::string answer(std::string_view request);

    Plant& plant_;
    std::vector<LiveNode> nodes_;
    std::string name_;
    Options options_;
    std::string running_config_;
    /// `running_config_` is `edits_` applied to this, so a key that is switched off for a while keeps its
    /// value.
    std::string loaded_config_;
    std::vector<std::string> edits_;
    std::unique_ptr<PacketTracer> tracer_;
    std::uint64_t traces_ = 0;
    std::shared_ptr<ReadingDesk> desk_;
    std::shared_ptr<void> prometheus_;
    std::optional<ControlSocket> socket_;
};

}  // namespace spindrift::apps
