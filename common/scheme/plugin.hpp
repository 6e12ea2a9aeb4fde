// Turns a scheme's class into an entry of a registry, in the same way for a built-in one and for a plug-in.
// The class has a `name`, and may have:
//
//     struct Settings;   with a `help`, and a free `describe(config::Section&, Settings&)` for its table
//     struct Counters;   with `fields()`, and a member `counters()` that gives them
//     static void fit(Settings&, scheme::Scenario&);
#pragma once

#include "common/config/section.hpp"
#include "common/scheme/registry.hpp"
#include "common/scheme/scenario.hpp"

namespace spindrift::scheme {

template <typename T>
concept Named = requires {
    { T::name } -> std::convertible_to<std::string_view>;
};

template <typename T>
concept HasSettings = requires { typename T::Settings; };

template <typename T>
concept HasCounters = requires { typename T::Counters; };

template <Named T>
Entry entry_of() {
    Entry entry{.name = T::name};
    if constexpr (HasSettings<T>) {
        entry.describe = [](config::Section& engine, Settings& all) {
            engine.table(T::name, all.of<typename T::Settings>(), T::Settings::help);
        };
    }
    if constexpr (requires { &T::fit; }) {
        entry.fit = [](Settings& all, Scenario& scenario) {
            T::fit(all.of<typename T::Settings>(), scenario);
        };
    }
    if constexpr (HasCounters<T>) {
        entry.counts = counts_of(typename T::Counters{});
    }
    return entry;
}

/// A scheme's constructor takes its settings, if it has any, and then the setup of its kind, if it wants
/// that.
template <typename T, typename Setup>
T construct(const Settings& all, const Setup& setup) {
    if constexpr (requires { T{all.get<typename T::Settings>(), setup}; }) {
        return T{all.get<typename T::Settings>(), setup};
    } else if constexpr (HasSettings<T>) {
        return T{all.get<typename T::Settings>()};  // If this fails, the constructor lacks its Settings.
    } else if constexpr (std::constructible_from<T, const Setup&>) {
        return T{setup};
    } else {
        return T{};
    }
}

template <typename T>
Counts counts_in(const T& scheme) {
    if constexpr (HasCounters<T>) {
        return counts_of<typename T::Counters>(scheme.counters());
    } else {
        return {};
    }
}

/// For the kinds whose schemes derive from `Instance` themselves.
template <typename T>
struct Counted final : T {
    using T::T;
    Counts counts() const override { return counts_in<T>(*this); }
};

template <typename T, typename Setup>
std::unique_ptr<T> make_counted(const Settings& all, const Setup& setup) {
    if constexpr (HasSettings<T>) {
        return std::make_unique<Counted<T>>(all.get<typename T::Settings>(), setup);
    } else {
        return std::make_unique<Counted<T>>(setup);
    }
}

template <typename... All>
struct List {};

}  // namespace spindrift::scheme

#define SPINDRIFT_TEXT(token) #token
#define SPINDRIFT_TEXT_OF(macro) SPINDRIFT_TEXT(macro)

/// Ends a plug-in, and names its schemes. Each kind's plugin.hpp has an overload of `enlist`. The text is
/// there for the loader, which finds it in the file before it runs any of the plug-in's code.
#define SPINDRIFT_PLUGIN(...)                                                  \
    extern "C" [[gnu::visibility("default")]] const char* spindrift_plugin() { \
        []<typename... All>(::spindrift::scheme::List<All...>) {               \
            (::spindrift::scheme::enlist<All>(), ...);                         \
        }(::spindrift::scheme::List<__VA_ARGS__>{});                           \
        return "Spindrift plug-in for " SPINDRIFT_TEXT_OF(SPINDRIFT_ABI);      \
    }
