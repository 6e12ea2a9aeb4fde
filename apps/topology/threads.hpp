// Which of the virtual clock's threads runs each node.
#pragma once

#include "apps/topology/topology.hpp"

namespace spindrift::apps {

/// As many of these as the fabric can keep busy.
std::size_t threads_worth_using(const Topology& topology, std::size_t cpus);

/// By node. It uses at most `threads`.
std::vector<std::uint16_t> deal_nodes(const Topology& topology, std::size_t threads);

}  // namespace spindrift::apps
