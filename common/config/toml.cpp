// Turns TOML text and `--set` flags into the tree of inputs. Only this file sees toml++.
#include <algorithm>

#include <fmt/core.h>
#include <toml++/toml.h>

#include "common/config/document.hpp"
#include "common/config/text.hpp"
#include "common/config/tree.hpp"

namespace spindrift::config {
namespace {

constexpr std::size_t max_key_parts = 64;

struct Origin {
    std::string name;
    bool has_lines;
    std::string_view directory;

    std::string at(const toml::source_region& region) const {
        return has_lines ? fmt::format("{}:{}", name, region.begin.line) : name;
    }
};

std::optional<Scalar> to_scalar(const toml::node& node) {
    switch (node.type()) {
        case toml::node_type::boolean:
            return node.as_boolean()->get();
        case toml::node_type::integer:
            return node.as_integer()->get();
        case toml::node_type::floating_point:
            return node.as_floating_point()->get();
        case toml::node_type::string:
            return node.as_string()->get();
        default:
            return std::nullopt;
    }
}

std::string shortened(std::string text) {
    constexpr std::size_t longest = 200;
    return text.size() <= longest ? std::move(text) : printable(text.substr(0, longest)) + "...";
}

void assign(const toml::node& node, const Origin& origin, Input& input);

void assign_list(const toml::array& array, const Origin& origin, Input& input) {
    if (const bool has_tables = array.is_array_of_tables();
        has_tables || array.is_homogeneous(toml::node_type::array)) {
        input.form = has_tables ? Input::Form::tables : Input::Form::lists;
        input.shown = has_tables ? "a list of tables" : "a list of lists";
        for (const toml::node& element : array) {
            Input& child = input.children.find_or_add(std::to_string(input.children.size()));
            child.where = origin.at(element.source());
            assign(element, origin, child);
        }
        return;
    }
    std::string shown;
    for (const toml::node& element : array) {
        const auto scalar = to_scalar(element);
        if (!scalar) {
            input.shown = element.is_table() ? "a list of both tables and values"
                                             : "a list with a list or a date in it";
            return;
        }
        input.values.push_back({*scalar, origin.directory});
        shown += (shown.empty() ? "" : ", ") + to_toml(*scalar);
    }
    input.form = Input::Form::list;
    input.shown = shortened('[' + shown + ']');
}

/// Tables are merged, and anything else replaces what was there.
void assign(const toml::node& node, const Origin& origin, Input& input) {
    if (const toml::table* table = node.as_table()) {
        input.form = Input::Form::table;
        std::vector<std::pair<const toml::key*, const toml::node*>> members;
        for (const auto& [key, value] : *table) {
            members.emplace_back(&key, &value);
        }
        std::ranges::stable_sort(members, std::less{},
                                 [](const auto& member) { return member.first->source().begin; });
        for (const auto& [key, value] : members) {
            Input& child = input.children.find_or_add(key->str());
            if (child.where.empty() || child.form != Input::Form::table || !value->is_table()) {
                child = {.name = child.name, .where = origin.at(key->source())};
            }
            assign(*value, origin, child);
        }
        return;
    }
    input.form = Input::Form::other;
    input.shown = "a date or time";
    if (const toml::array* array = node.as_array()) {
        assign_list(*array, origin, input);
    } else if (const auto scalar = to_scalar(node)) {
        input.form = Input::Form::scalar;
        input.values = {{*scalar, origin.directory}};
        input.shown = shortened(to_toml(*scalar));
    }
}

/// toml++ limits how deep values nest, but recurses once for each part of a dotted key.
void refuse_deep_keys(std::string_view text, const Origin& origin) {
    std::size_t line = 1;
    std::size_t parts = 0;
    char previous = '.';
    for (const char letter : text) {
        line += letter == '\n' ? 1 : 0;
        parts = letter == '\n' || letter == '=' || letter == ',' ? 0 : parts;
        parts += letter == '.' && previous != '.' ? 1 : 0;
        previous = letter;
        if (parts > max_key_parts) {
            throw Error{fmt::format("{}:{}: a key has at most {} parts", origin.name, line, max_key_parts)};
        }
    }
}

std::optional<toml::table> try_parse(const std::string& text) {
    try {
        return toml::parse(text);
    } catch (const toml::parse_error&) {
        return std::nullopt;
    }
}

std::string_view line_of(std::string_view text, std::size_t number) {
    for (; number > 1 && text.find('\n') != std::string_view::npos; --number) {
        text.remove_prefix(text.find('\n') + 1);
    }
    text = text.substr(0, text.find('\n'));
    return text.substr(0, text.find_last_not_of('\r') + 1);
}

/// The usual causes of a line's not being TOML, some of which cannot be seen.
std::string_view syntax_hint(const std::string& line) {
    if (try_parse(line)) {
        return "";
    }
    if (line.find_first_of({'\r', '\0'}) != std::string::npos) {
        return "; save the file as UTF-8, with LF or CRLF line ends";
    }
    if (std::ranges::any_of(line.substr(0, line.find('#')),
                            [](unsigned char byte) { return byte >= 0x80; })) {
        return "; look for a no-break space or a curly quote";
    }
    const std::size_t equals = line.find('=');
    const bool lacks_quotes = equals != std::string::npos &&
                              line.find_first_of("\"'[{", equals) == std::string::npos &&
                              line.find_first_not_of(" \t", equals + 1) != std::string::npos;
    return lacks_quotes ? "; text and values with units need double quotes" : "";
}

}  // namespace

void parse_toml(std::string_view text, const std::string& file, std::string_view directory, Input& root) {
    const Origin origin{printable(file), true, directory};
    root.where = origin.name;
    refuse_deep_keys(text, origin);
    try {
        assign(toml::parse(text), origin, root);
    } catch (const toml::parse_error& error) {
        const std::string line{line_of(text, error.source().begin.line)};
        throw Error{fmt::format("{}: not valid TOML in `{}`: {}{}", origin.at(error.source()),
                                shortened(printable(line)), printable(error.description()),
                                syntax_hint(line))};
    }
}

static void remove_key(std::string_view key, Input& root) {
    const Origin origin{shortened(printable(key)), false, {}};
    refuse_deep_keys(key, origin);
    const auto keys = is_printable(key) ? try_parse(std::string{key} + " = 0") : std::nullopt;
    Input* input = keys && !keys->empty() ? &root : nullptr;
    for (const toml::table* table = keys ? &*keys : nullptr;
         input != nullptr && input->form == Input::Form::table;) {
        const std::string_view part = table->cbegin()->first.str();
        table = table->cbegin()->second.as_table();
        if (table == nullptr && input->children.erase(part)) {
            return;
        }
        input = table != nullptr && !table->empty() ? input->children.find(part) : nullptr;
    }
    throw Error{origin.name + ": there is no such key or table to remove"};
}

void apply_override(std::string_view assignment, std::string_view directory, Input& root) {
    if (assignment.starts_with('!')) {
        remove_key(assignment.substr(1), root);
        return;
    }
    const Origin origin{"--set " + shortened(printable(assignment)), false, directory};
    const std::size_t equals = assignment.find('=');
    const std::string key{assignment.substr(0, equals)};
    refuse_deep_keys(assignment, origin);
    const auto keys = is_printable(key) ? try_parse(key + " = 0") : std::nullopt;
    if (equals == std::string_view::npos || !keys || keys->empty()) {
        throw Error{origin.name + ": expected KEY=VALUE, such as port.host0.rate=10Gbps"};
    }

    Input* input = &root;
    for (const toml::table* table = &*keys; table != nullptr && !table->empty();
         table = table->cbegin()->second.as_table()) {
        const std::string_view part = table->cbegin()->first.str();
        const bool is_index = input->form == Input::Form::tables && input->children.find(part) != nullptr;
        if (input->form != Input::Form::table && !is_index) {
            *input = {.name = input->name, .where = origin.name};
        }
        input = &input->children.find_or_add(part);
        if (input->where.empty()) {
            input->where = origin.name;
        }
    }

    const std::string text{assignment.substr(equals + 1)};
    const auto parsed = try_parse("value = " + text);
    const toml::node* value = parsed && parsed->size() == 1 ? parsed->get("value") : nullptr;
    if (value == nullptr || !value->is_table() || input->form != Input::Form::table) {
        *input = {.name = input->name, .where = origin.name};
    }
    if (value == nullptr || value->is_date() || value->is_time() || value->is_date_time()) {
        assign(toml::value<std::string>{text}, origin, *input);
        return;
    }
    assign(*value, origin, *input);
    if (value->is_number() || value->is_boolean()) {
        input->verbatim = text;
    }
}

}  // namespace spindrift::config
