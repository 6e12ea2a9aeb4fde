#include "apps/workload/kinds/trace/chakra_message.hpp"

#include <protozero/pbf_reader.hpp>

namespace spindrift::apps::workload {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr auto varint(std::uint32_t field) {
    return protozero::tag_and_type(field, Wire::varint);
}

constexpr auto bytes(std::uint32_t field) {
    return protozero::tag_and_type(field, Wire::length_delimited);
}

std::string_view text_of(pbf_reader& reader) {
    const protozero::data_view view = reader.get_view();
    return {view.data(), view.size()};
}

void read_attribute(pbf_reader reader, ChakraNode& node) {
    std::string_view name;
    std::string_view text;
    std::optional<std::uint64_t> number;
    while (reader.next()) {
        const bool is_integer = reader.tag() >= 7 && reader.tag() <= 27;
        if (reader.tag_and_type() == bytes(1)) {
            name = text_of(reader);
        } else if (reader.tag_and_type() == bytes(29)) {
            text = text_of(reader);
        } else if (is_integer && reader.wire_type() == Wire::varint) {
            number = reader.tag() == 15 || reader.tag() == 17 ? reader.get_sint64() : reader.get_uint64();
        } else if (is_integer && reader.wire_type() != Wire::length_delimited) {
            number = reader.wire_type() == Wire::fixed32 ? reader.get_fixed32() : reader.get_fixed64();
        } else {
            reader.skip();
        }
    }
    if (number) {
        node.numbers[name] = *number;
    } else if (name == "pg_name") {
        node.group_name = text;
    }
}

void read_list(pbf_reader& reader, std::vector<std::uint64_t>& list) {
    if (reader.wire_type() == Wire::varint) {
        list.push_back(reader.get_uint64());
        return;
    }
    for (const std::uint64_t each : reader.get_packed_uint64()) {
        list.push_back(each);
    }
}

}  // namespace

ChakraNode::ChakraNode(std::string_view message) {
    for (pbf_reader reader{message.data(), message.size()}; reader.next();) {
        switch (reader.tag_and_type()) {
            case varint(1):
                id = reader.get_uint64();
                break;
            case bytes(2):
                name = text_of(reader);
                break;
            case varint(3):
                type = reader.get_uint64();
                break;
            case varint(4):
            case bytes(4):
                read_list(reader, control_dependencies);
                break;
            case varint(5):
            case bytes(5):
                read_list(reader, data_dependencies);
                break;
            case varint(7):
                duration_us = reader.get_uint64();
                break;
            case bytes(8):
                if (pbf_reader inputs = reader.get_message(); inputs.next(1, Wire::length_delimited)) {
                    input_values = text_of(inputs);
                }
                break;
            case bytes(10):
                read_attribute(reader.get_message(), *this);
                break;
            default:
                reader.skip();
        }
    }
}

}  // namespace spindrift::apps::workload
