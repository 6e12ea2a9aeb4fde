// The one registry. Load balancers, congestion controls, recovery schemes, schedulers and workload kinds each
// have one, which a list of the built-in ones fills first, and plug-ins after it.
#pragma once

#include <deque>
#include <memory>
#include <stdexcept>
#include <string>

#include "common/core/counters.hpp"
#include "common/scheme/settings.hpp"

namespace spindrift {
class HotLines;
}

namespace spindrift::config {
class Section;
}

namespace spindrift::scheme {

class Scenario;

/// What all schemes have in common. `entry_of` makes one from a class.
struct Entry {
    std::string_view name;
    /// Declares its table in `[switch]` or `[rnic]`. Null if it has no keys.
    void (*describe)(config::Section& engine, Settings& settings) = nullptr;
    /// Null if it takes no defaults from a scenario.
    void (*fit)(Settings& settings, Scenario& scenario) = nullptr;
    /// All zero.
    Counts counts;
    /// What it puts on the wire and no other scheme may, such as "path tag 2".
    std::vector<std::string> wire_codes;
};

/// Two schemes want the same name, counter or code, or a name is malformed.
class Conflict : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// The part of a registry that is the same for every kind.
class Names {
public:
    /// In the order in which they were added.
    const std::vector<std::string>& names() const { return names_; }
    /// The first.
    const std::string& default_name() const { return names_.front(); }

    /// After the engine's own keys. Throws `config::Error` if a table's name is taken.
    void describe_tables(config::Section& engine, Settings& settings) const;

    /// Those of all its schemes, at zero.
    const Counts& counts() const { return counts_; }

protected:
    /// `kind` is for messages, such as "load balancer". The registries of one `engine` share their counters'
    /// names with each other and with `engine_counts`.
    Names(std::string_view kind, std::string_view engine, const Counts& engine_counts);

    /// Throws `Conflict`, and then changes nothing.
    void enter(const Entry& entry);
    /// Throws `std::invalid_argument` for an unknown name.
    std::size_t index_of(std::string_view name) const;

private:
    std::string_view kind_;
    std::string_view engine_;
    std::vector<std::string> names_;
    std::vector<Entry> entries_;
    Counts counts_;
};

/// It changes only before engines are built.
template <std::derived_from<Entry> Kind>
class Registry : public Names {
public:
    Registry(std::string_view kind, std::string_view engine, const Counts& engine_counts,
             std::initializer_list<Kind> built_in)
        : Names(kind, engine, engine_counts) {
        for (const Kind& each : built_in) {
            add(each);
        }
    }

    void add(const Kind& kind) {
        enter(kind);
        kinds_.push_back(kind);
    }

    const Kind& operator[](std::string_view name) const { return kinds_[index_of(name)]; }
    const std::deque<Kind>& all() const { return kinds_; }

private:
    std::deque<Kind> kinds_;
};

/// A scheme that an engine has built.
class Instance {
public:
    Instance() = default;
    Instance(const Instance&) = delete;
    Instance& operator=(const Instance&) = delete;
    virtual ~Instance() = default;

    virtual Counts counts() const { return {}; }
    /// See `Engine::list_hot`.
    virtual void list_hot(HotLines& /*hot*/) const {}
};

}  // namespace spindrift::scheme
