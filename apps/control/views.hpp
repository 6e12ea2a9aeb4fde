// All that `spindrift ctl` can show of a node.
#pragma once

#include "apps/control/readings.hpp"
#include "apps/control/view.hpp"

namespace spindrift::apps {

struct NodeView {
    /// One node, and where its rows go. They begin with its name, which `add` puts there.
    struct Subject {
        Plant& plant;
        const LiveNode& node;
        std::size_t index;
        const NodeReading& reading;
        View& view;

        void add(std::vector<Cell> row) const {
            row.insert(row.begin(), node.name);
            view.rows.push_back(std::move(row));
        }
    };

    std::string_view name;
    /// After "node".
    std::vector<std::string> columns;
    /// Adds nothing for a node that has no such thing.
    void (*fill)(const Subject&);
};

std::span<const NodeView> node_views();

View lcore_view(Driver& driver);

}  // namespace spindrift::apps
