// What a congestion control has to be. `schemes.hpp` lists them.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <tuple>
#include <variant>

#include "common/core/units.hpp"

namespace spindrift::config {
class Section;
}

namespace spindrift::rnic::congestion {

/// How fast a QP may send, and when that may change if nothing more is heard.
struct Limit {
    double bits_per_second;
    Time until;
};

/// A scheme has no timers. It keeps a `State` for each QP from its first CNP until `limit` gives nothing,
/// and catches that up with the time when it is asked. Its `Settings`, unless empty, are `[rnic.NAME]`.
template <typename T>
concept Scheme = std::constructible_from<T, const typename T::Settings&, Rate> &&
                 requires(const T scheme, typename T::State state, Time now) {
                     { T::Settings::name } -> std::convertible_to<std::string_view>;
                     { scheme.cnp_interval() } -> std::same_as<std::optional<Duration>>;
                     scheme.on_cnp(state, now);
                     { scheme.limit(state, now) } -> std::same_as<std::optional<Limit>>;
                 };

template <Scheme... All>
struct SchemeList {
    static constexpr std::array<std::string_view, sizeof...(All)> names{All::Settings::name...};

    using Settings = std::tuple<typename All::Settings...>;
    using Any = std::variant<All...>;
    using AnyState = std::variant<typename All::State...>;

    /// `name` is one of `names`.
    static Any make(std::string_view name, const Settings& settings, Rate line_rate) {
        std::optional<Any> made;
        ((All::Settings::name == name
              ? void(made.emplace(All{std::get<typename All::Settings>(settings), line_rate}))
              : void()),
         ...);
        return made.value();
    }
};

}  // namespace spindrift::rnic::congestion
