// The fields of Chakra's `Node` (schema/protobuf/et_def.proto) that a replay needs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace spindrift::apps::workload {

/// Its texts point into the message.
struct ChakraNode {
    enum Type : std::uint8_t { invalid, metadata, load, store, compute, send, receive, collective };

    /// Throws `protozero::exception`.
    explicit ChakraNode(std::string_view message);

    std::optional<std::uint64_t> number(std::string_view attribute) const {
        const auto found = numbers.find(attribute);
        return found != numbers.end() ? std::optional{found->second} : std::nullopt;
    }

    std::uint64_t id = 0;
    std::string_view name;
    std::uint64_t type = invalid;
    std::vector<std::uint64_t> control_dependencies;
    std::vector<std::uint64_t> data_dependencies;
    std::uint64_t duration_us = 0;
    std::string_view input_values;
    /// The attributes. Writers disagree on the types of integers, so any is taken.
    std::map<std::string_view, std::uint64_t> numbers;
    std::string_view group_name;
};

}  // namespace spindrift::apps::workload
