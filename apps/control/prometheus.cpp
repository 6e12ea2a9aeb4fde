// The counters as a Prometheus endpoint.
#include <map>

#include <fmt/core.h>
#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include "apps/control/reading_desk.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

class Families {
public:
    void add(const std::string& name, std::string_view help, bool is_level, const Labels& labels,
             double value) {
        prometheus::MetricFamily& family = by_name_[name];
        family.name = "spindrift_" + name + (is_level ? "" : "_total");
        family.help = help;
        family.type = is_level ? prometheus::MetricType::Gauge : prometheus::MetricType::Counter;
        prometheus::ClientMetric& metric = family.metric.emplace_back();
        metric.label = labels;
        metric.gauge.value = metric.counter.value = value;
    }

    void add(const std::string& prefix, const Counts& counts, const Labels& labels) {
        for (const Count& count : counts) {
            add(prefix + '_' + std::string{count.name}, count.help, count.merge != Merge::sum, labels,
                static_cast<double>(count.value));
        }
    }

    std::vector<prometheus::MetricFamily> take() {
        std::vector<prometheus::MetricFamily> all;
        all.reserve(by_name_.size());
        for (auto& [name, family] : by_name_) {
            all.push_back(std::move(family));
        }
        return all;
    }

private:
    std::map<std::string, prometheus::MetricFamily> by_name_;
};

Labels with(Labels labels, std::string name, std::string_view value) {
    labels.push_back({std::move(name), config::printable(value)});
    return labels;
}

void add_node(Families& families, const NodeReading& node) {
    const Labels own = with({}, "node", node.name);
    const std::string kind = node.switch_snapshot ? "switch" : "rnic";
    families.add(kind, node.counters(), own);
    for (const Count& drops : node.drops()) {
        families.add(kind + "_drops", "Frames dropped, by reason", false, with(own, "reason", drops.name),
                     static_cast<double>(drops.value));
    }
    for (std::size_t index = 0; index < node.ports.size(); ++index) {
        const Labels port = with(own, "port", node.ports[index].name);
        families.add("port_up", "Whether the link is up", true, port, node.links[index].is_up ? 1 : 0);
        families.add("port", counts_of(node.port_counters(index)), port);
        families.add("device", counts_of(node.ports[index].device), port);
        for (std::size_t priority = 0; node.switch_snapshot && priority < wire::priority_count; ++priority) {
            families.add("queue", counts_of(node.switch_snapshot->ports[index].priorities[priority]),
                         with(port, "priority", std::to_string(priority)));
        }
    }
}

class Collector final : public prometheus::Collectable {
public:
    explicit Collector(std::shared_ptr<ReadingDesk> desk) : desk_(std::move(desk)) {}

    std::vector<prometheus::MetricFamily> Collect() const override {
        Families families;
        if (const std::shared_ptr<const Readings> readings = desk_->ask()) {
            for (const NodeReading& node : readings->nodes) {
                add_node(families, node);
            }
            for (std::size_t index = 0; index < readings->lcores.size(); ++index) {
                families.add("lcore_busy_seconds", "Time spent in rounds that moved a frame", false,
                             with({}, "lcore", std::to_string(index)),
                             readings->lcores[index].busy.seconds());
            }
        }
        return families.take();
    }

private:
    std::shared_ptr<ReadingDesk> desk_;
};

struct Endpoint {
    Endpoint(std::shared_ptr<ReadingDesk> desk, const std::string& address)
        : collector(std::make_shared<Collector>(std::move(desk))),
          exposer(std::vector<std::string>{"listening_ports", address, "num_threads", "4",
                                           "request_timeout_ms", "2000"}) {
        exposer.RegisterCollectable(collector);
    }

    std::shared_ptr<Collector> collector;
    prometheus::Exposer exposer;
};

}  // namespace

std::shared_ptr<void> serve_prometheus(std::shared_ptr<ReadingDesk> desk, const wire::IpAddress& address,
                                       std::uint16_t port) {
    const std::string where = address.is_v4() ? fmt::format("{}:{}", to_string(address), port)
                                              : fmt::format("[{}]:{}", to_string(address), port);
    try {
        auto endpoint = std::make_shared<Endpoint>(std::move(desk), where);
        log::info("metrics are at http://" + where + "/metrics");
        return endpoint;
    } catch (const std::runtime_error&) {
        throw config::Error{"metrics.port: cannot listen on " + where +
                            ": the port is taken or privileged, or the address is not this machine's"};
    }
}

}  // namespace spindrift::apps
