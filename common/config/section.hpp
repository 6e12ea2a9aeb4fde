// How settings declare their keys. One `describe` function per struct reads it from TOML, writes it back as
// the effective config, and documents it:
//
//     void describe(config::Section& section, PortSettings& port) {
//         section.key("device", port.device, "The DPDK device.", {.required = true});
//         section.key("mtu", port.mtu, "Ethernet's MTU.", {.min = 68, .max = 9000, .unset = "the device's"});
//         section.when(port.role == Role::fabric, R"(role = "fabric")", [&] { section.key("peer", ...); });
//         section.table("ecn", port.ecn, "Marking.");
//     }
//
// A field's value before the call is its default. It is read at once, so later lines can depend on it.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "common/config/value.hpp"

namespace spindrift::config {

/// What a key allows beyond its type. For a list, `min`, `max` and `choices` apply to each element.
template <typename T>
struct Rules {
    bool required = false;  ///< A required list cannot be empty.
    std::optional<T> min;
    std::optional<T> max;
    std::vector<T> choices;
    std::string_view unset;  ///< What it means to leave an optional field or a list empty.
};

struct Entry;
struct Input;
struct Walk;

/// One table. Several functions may describe the same table, each into its own struct: named tables come
/// in the same order every time, so `[class.*]` and `[port.*]` can be shared out among their owners.
class Section {
    template <typename Field>
    struct Shape {
        using Element = Field;
    };
    template <typename T>
    struct Shape<std::optional<T>> : Shape<T> {};
    template <typename T>
    struct Shape<std::vector<T>> : Shape<T> {};

public:
    Section(Walk& walk, Input* input, Entry& entry) : walk_(&walk), input_(input), entry_(&entry) {}

    /// `Field` is a type with a `Format`, or a `std::optional` or `std::vector` of one.
    template <typename Field, typename T = typename Shape<Field>::Element>
    void key(std::string_view name, Field& field, std::string_view help,
             const std::type_identity_t<Rules<T>>& rules = {}) {
        constexpr bool is_list = std::is_same_v<Field, std::vector<T>>;
        const Key key{name, help, expected(rules), rules.unset, rules.required, is_list, scalars(field)};
        std::vector<T> values;
        if (read(key, [&](const Value& value) { values.push_back(checked(value, rules)); })) {
            if constexpr (is_list) {
                field = std::move(values);
            } else {
                field = T{std::move(values.front())};
            }
        }
        record(key, scalars(field));
    }

    /// A second form of a key: lists of numbers, as in `[[0, 1], [2, 3]]`, or one such list. False if it does
    /// not have that form, and is still to be declared with `key`.
    bool lists(std::string_view name, std::vector<std::vector<std::uint32_t>>& field);

    /// The table `[name]`, whose keys are those of `describe(Section&, Settings&)`.
    template <typename Settings>
    void table(std::string_view name, Settings& settings, std::string_view help) {
        Section inner = table(name, help);
        describe(inner, settings);
    }

    /// The table `[name]`, for the caller to describe. Its first non-empty help text counts.
    Section table(std::string_view name, std::string_view help);

    /// The tables `[name.NAME]`, in file order. `Settings` has a `std::string name`.
    template <typename Settings>
    void tables(std::string_view name, std::vector<Settings>& list, std::string_view help,
                std::size_t limit = 65536) {
        Section group = table(name, help);
        if (const auto names = group.member_names(limit)) {
            list.resize(names->size());
            for (std::size_t i = 0; i < list.size(); ++i) {
                list[i].name = (*names)[i];
            }
        }
        for (Settings& settings : list) {
            group.table(settings.name, settings, {});
        }
    }

    /// A required list of `min` to `max` tables, inline or as `[[name]]`. Messages and `--set` know each by
    /// its index from 0, as in `name.0.key`.
    template <typename Settings>
    void table_list(std::string_view name, std::vector<Settings>& list, std::string_view help,
                    std::size_t min, std::size_t max) {
        Section group = list_section(name, help, min, max);
        list.resize(group.list_length(list.size()));
        for (std::size_t i = 0; i < list.size(); ++i) {
            Section inner = group.list_element(i);
            describe(inner, list[i]);
        }
    }

    /// The keys that `body` declares count only if `holds`. Otherwise setting one gets a warning that
    /// quotes `condition`, such as `kind = "loss"`.
    void when(bool holds, std::string_view condition, const std::function<void()>& body);

    /// A key that picks one alternative of a variant, whose keys then follow in this table. Each
    /// alternative has a `static constexpr std::string_view kind` and a `describe`.
    template <typename... Kinds>
    void kind(std::string_view name, std::variant<Kinds...>& field, std::string_view help,
              bool required = true) {
        std::string chosen{std::array{Kinds::kind...}[field.index()]};
        key(name, chosen, help, {.required = required, .choices = {std::string{Kinds::kind}...}});
        (alternative<Kinds>(name, field, chosen == Kinds::kind), ...);
    }

    /// That of the config file, while one is being read.
    std::optional<std::filesystem::path> directory() const;

    /// Whether a key or table of this name has been declared here already.
    bool is_declared(std::string_view name) const;

    /// Whether the config that is being read gives this key.
    bool is_set(std::string_view name) const;

    /// For checks across the keys of this table; `Document` has the same for checks across tables. They do
    /// nothing unless a config is being read and has had no error yet. An empty `name` means the table.
    void error(std::string_view name, std::string_view message) const;
    void warning(std::string_view name, std::string_view message) const;

    /// Warns that the key "has no effect" followed by `reason`, if it was changed from its default.
    void no_effect(std::string_view name, std::string_view reason) const;

private:
    using Scalars = std::vector<Scalar>;

    struct Key {
        std::string_view name;
        std::string_view help;
        std::string expected;
        std::string_view unset;
        bool required;
        bool is_list;
        Scalars initial;
    };

    /// Calls `accept` for each value given, and says whether the key is there and all were accepted.
    bool read(const Key& key, const std::function<void(const Value&)>& accept);
    void record(const Key& key, const Scalars& values);

    /// A diagnostic for a check across keys, if one counts now.
    std::optional<std::string> remark(std::string_view name, std::string_view message) const;

    /// The members that the list must have, or nothing if it is being written out as it is.
    std::optional<std::vector<std::string>> member_names(std::size_t limit);

    Section list_section(std::string_view name, std::string_view help, std::size_t min, std::size_t max);
    /// How long the list must be. One that is being written out keeps its `present` length.
    std::size_t list_length(std::size_t present) const;
    Section list_element(std::size_t index);

    static std::string expected(std::string type, const Scalars& min, const Scalars& max,
                                const Scalars& choices);
    static std::size_t pick(const Scalar& value, const Scalars& choices);

    template <typename T>
    static std::string expected(const Rules<T>& rules) {
        return expected(Format<T>::expected(), scalars(rules.min), scalars(rules.max),
                        scalars(rules.choices));
    }

    template <typename T>
    static T checked(const Value& value, const Rules<T>& rules) {
        T parsed = Format<T>::read(value);
        if constexpr (std::totally_ordered<T>) {
            if ((rules.min && parsed < *rules.min) || (rules.max && parsed > *rules.max)) {
                throw BadValue{};
            }
        }
        if (rules.choices.empty()) {
            return parsed;
        }
        return rules.choices[pick(Format<T>::write(parsed), scalars(rules.choices))];
    }

    template <typename T>
    static Scalars scalars(const T& value) {
        return {Format<T>::write(value)};
    }
    template <typename T>
    static Scalars scalars(const std::optional<T>& value) {
        return value ? scalars(*value) : Scalars{};
    }
    template <typename T>
    static Scalars scalars(const std::vector<T>& values) {
        Scalars written;
        for (const T& value : values) {
            written.push_back(Format<T>::write(value));
        }
        return written;
    }

    template <typename Kind, typename Variant>
    void alternative(std::string_view name, Variant& field, bool is_chosen) {
        if (is_chosen && !std::holds_alternative<Kind>(field)) {
            field = Kind{};
        }
        Kind other{};
        when(is_chosen, std::string{name} + " = " + quote(Kind::kind),
             [&] { describe(*this, is_chosen ? std::get<Kind>(field) : other); });
    }

    Walk* walk_;
    Input* input_;  ///< Null if the table is absent, or nothing is being read.
    Entry* entry_;
    bool is_active_ = true;
    std::string condition_;
};

}  // namespace spindrift::config
