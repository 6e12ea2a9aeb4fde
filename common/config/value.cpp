#include "common/config/value.hpp"

#include <cmath>
#include <vector>

#include <fmt/core.h>

#include "common/config/text.hpp"

namespace spindrift::config {

BadValue Value::mismatch() const {
    const auto* text = std::get_if<std::string>(&scalar);
    if (text == nullptr) {
        return {};
    }
    const bool is_number = !text->empty() && text->find_first_not_of("0123456789.") == std::string::npos;
    return {is_number || *text == "true" || *text == "false" ? "write it without quotes" : ""};
}

std::filesystem::path Value::resolve(const std::filesystem::path& path) const {
    // ".." is kept, since it means something else after a symbolic link.
    std::filesystem::path resolved;
    for (const std::filesystem::path& part : std::filesystem::path{directory} / path) {
        if (part != ".") {
            resolved /= part;
        }
    }
    return resolved;
}

std::string quote(std::string_view text) {
    std::string escaped;
    for (const char letter : text) {
        if (letter == '"' || letter == '\\') {
            escaped += '\\';
        }
        escaped += letter;
    }
    return '"' + printable(escaped) + '"';
}

std::string to_toml(const Scalar& scalar) {
    if (const auto* text = std::get_if<std::string>(&scalar)) {
        return quote(*text);
    }
    std::string text = std::visit([](const auto& value) { return fmt::format("{}", value); }, scalar);
    if (std::holds_alternative<double>(scalar) &&
        text.find_first_not_of("-0123456789") == std::string::npos) {
        text += ".0";
    }
    return text;
}

std::string one_of(std::span<const std::string_view> names) {
    std::string text;
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (i > 0) {
            text += i + 1 == names.size() ? " or " : ", ";
        }
        text += quote(names[i]);
    }
    return text;
}

std::size_t choose(std::string_view name, std::span<const std::string_view> names) {
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (equal_ignoring_case(name, names[i])) {
            return i;
        }
    }
    const auto meant = nearest(name, names);
    throw BadValue{meant ? fmt::format("did you mean {}?", quote(*meant)) : ""};
}

double Format<double>::read(const Value& value) {
    if (const auto* integer = std::get_if<std::int64_t>(&value.scalar)) {
        return static_cast<double>(*integer);
    }
    if (!std::isfinite(value.as<double>())) {
        throw BadValue{};
    }
    return value.as<double>();
}

std::string Format<std::string>::read(const Value& value) {
    const auto& text = value.as<std::string>();
    if (text.empty()) {
        throw BadValue{"it cannot be empty"};
    }
    if (!is_printable(text)) {
        throw BadValue{"it must be UTF-8 without control characters"};
    }
    return text;
}

}  // namespace spindrift::config
