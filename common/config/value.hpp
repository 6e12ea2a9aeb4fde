// The types that a setting can have: how each is read from a config value, and written back.
#pragma once

#include <concepts>
#include <filesystem>
#include <limits>
#include <span>
#include <string>
#include <variant>

#include "common/core/units.hpp"
#include "common/wire/address.hpp"

namespace spindrift::config {

/// One TOML value that is neither a list nor a table.
using Scalar = std::variant<bool, std::int64_t, double, std::string>;

/// Thrown by a `Format`. The message already says what was expected and what was found; a hint adds why.
struct BadValue {
    std::string hint;
};

/// A scalar as the user wrote it.
struct Value {
    Scalar scalar;
    std::string_view directory;  ///< What a path in it is relative to.

    template <typename T>
    const T& as() const {
        if (const T* value = std::get_if<T>(&scalar)) {
            return *value;
        }
        throw mismatch();
    }

    /// For a scalar of the wrong TOML type.
    BadValue mismatch() const;

    /// `path` made absolute.
    std::filesystem::path resolve(const std::filesystem::path& path) const;
};

/// To add a value type, specialise this with the three members that `Format<Rate>` has.
template <typename T>
struct Format;

/// A scalar as TOML.
std::string to_toml(const Scalar& scalar);

/// `text` in double quotes with its control characters escaped, which is safe in TOML and on a terminal.
std::string quote(std::string_view text);

/// `"a", "b" or "c"`.
std::string one_of(std::span<const std::string_view> names);

/// Where `name` is among `names`, in any letter case. Throws `BadValue`, which suggests the nearest.
std::size_t choose(std::string_view name, std::span<const std::string_view> names);

/// A value as a config file would spell it, for messages.
template <typename T>
std::string spell(const T& value) {
    return to_toml(Format<T>::write(value));
}

template <>
struct Format<Rate> {
    static std::string expected() { return R"(a rate such as "100Gbps")"; }
    static Rate read(const Value& value);
    static Scalar write(Rate rate);
};

template <>
struct Format<Duration> {
    static std::string expected() { return R"(a duration such as "10us")"; }
    static Duration read(const Value& value);
    static Scalar write(Duration span);
};

template <>
struct Format<Bytes> {
    static std::string expected() { return R"(a size such as 4096, "100KB" or "9MiB")"; }
    static Bytes read(const Value& value);
    static Scalar write(Bytes size);
};

template <>
struct Format<bool> {
    static std::string expected() { return "true or false"; }
    static bool read(const Value& value) { return value.as<bool>(); }
    static Scalar write(bool flag) { return flag; }
};

template <std::integral T>
struct Format<T> {
    static std::string expected() { return "an integer"; }
    static T read(const Value& value) {
        const std::int64_t number = value.as<std::int64_t>();
        if (number < 0 && std::is_unsigned_v<T>) {
            throw BadValue{"it cannot be negative"};
        }
        if (static_cast<std::int64_t>(static_cast<T>(number)) != number) {
            throw BadValue{"it is out of range"};
        }
        return static_cast<T>(number);
    }
    static Scalar write(T number) { return static_cast<std::int64_t>(number); }
};

template <>
struct Format<double> {
    static std::string expected() { return "a number"; }
    static double read(const Value& value);
    static Scalar write(double number) { return number; }
};

/// Never empty, and free of control characters.
template <>
struct Format<std::string> {
    static std::string expected() { return "a string"; }
    static std::string read(const Value& value);
    static Scalar write(const std::string& text) { return text; }
};

template <>
struct Format<std::filesystem::path> {
    static std::string expected() { return "a path"; }
    static std::filesystem::path read(const Value& value) {
        return value.resolve(Format<std::string>::read(value));
    }
    static Scalar write(const std::filesystem::path& path) { return path.string(); }
};

/// The part of a `Format` that serves any type with a static `parse` and a free `to_string`.
template <typename T>
struct TextFormat {
    static T read(const Value& value) {
        if (const auto parsed = T::parse(value.as<std::string>())) {
            return *parsed;
        }
        throw BadValue{};
    }
    static Scalar write(const T& value) { return to_string(value); }
};

template <>
struct Format<wire::MacAddress> : TextFormat<wire::MacAddress> {
    static std::string expected() { return R"(a MAC address such as "02:00:00:00:01:00")"; }
};

template <>
struct Format<wire::IpAddress> : TextFormat<wire::IpAddress> {
    static std::string expected() { return R"(an IP address such as "198.18.0.1")"; }
};

template <>
struct Format<wire::IpPrefix> : TextFormat<wire::IpPrefix> {
    static std::string expected() { return R"(an IP address and prefix length such as "198.18.0.1/24")"; }
};

/// An enum is a value type once its namespace has `enum_names(E)`, which returns a
/// `std::array<std::string_view, N>` in the order of the enumerators.
template <typename E>
    requires std::is_enum_v<E>
struct Format<E> {
    static std::string expected() { return one_of(enum_names(E{})); }
    static E read(const Value& value) {
        return static_cast<E>(choose(value.as<std::string>(), enum_names(E{})));
    }
    static Scalar write(E value) { return std::string{enum_names(E{})[static_cast<std::size_t>(value)]}; }
};

}  // namespace spindrift::config
