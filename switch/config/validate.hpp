// Finds settings that contradict each other, whether they came from a file or from a control plane.
#pragma once

#include "switch/api/settings.hpp"

namespace spindrift::switching {

struct Problem {
    /// The config's table: "switch", or "port", "route", "neighbour", "class" or "multicast" with an index
    /// into that list.
    std::string_view table;
    std::size_t index = 0;
    std::string_view key;
    std::string message;
};

/// The first problem, if there is one.
std::optional<Problem> check_settings(const Settings& settings);
std::optional<Problem> check_classes(std::span<const TrafficClass> classes);
std::optional<Problem> check_routes(std::span<const Route> routes, const std::vector<bool>& has_peer);

/// What holds for declared groups wherever they are read, however few of their members are listed.
std::optional<Problem> check_groups(std::span<const DeclaredGroup> groups);

/// Throws `std::invalid_argument` if there is a problem.
void throw_if(const std::optional<Problem>& problem);

/// For each port, whether a route can name it.
std::vector<bool> ports_with_peer(const Settings& settings);

/// The routed port whose link the neighbour is on, or `gateway_port`.
std::optional<PortId> interface_of(const Settings& settings, const StaticNeighbour& neighbour);

}  // namespace spindrift::switching
