#include "common/scheme/registry.hpp"

#include <map>

#include <fmt/core.h>

#include "common/config/document.hpp"

namespace spindrift::scheme {
namespace {

/// Who has what, over all registries.
std::map<std::string, std::string>& owners() {
    static std::map<std::string, std::string> all;
    return all;
}

std::string counter_claim(std::string_view engine, std::string_view name) {
    return fmt::format("the {} counter {}", engine, config::quote(name));
}

/// Names become TOML keys, JSON fields and Prometheus metrics.
void check_spelling(std::string_view what, std::string_view name, char joiner) {
    const auto is_letter = [](char each) { return each >= 'a' && each <= 'z'; };
    const auto fits = [&](char each) {
        return is_letter(each) || (each >= '0' && each <= '9') || each == '_' || each == joiner;
    };
    if (name.empty() || !is_letter(name.front()) || !std::ranges::all_of(name, fits)) {
        throw Conflict{
            fmt::format(R"(the {} {} must begin with a small letter, and have only those, digits and "{}")",
                        what, config::quote(name), joiner)};
    }
}

}  // namespace

Names::Names(std::string_view kind, std::string_view engine, const Counts& engine_counts)
    : kind_(kind), engine_(engine) {
    for (const Count& count : engine_counts) {
        owners().emplace(counter_claim(engine, count.name), "Spindrift");
    }
    // These stand beside the counters in summary.json.
    for (const std::string_view field : {"kind", "mbufs_leaked", "drops", "served", "ports"}) {
        owners().emplace(counter_claim(engine, field), "Spindrift");
    }
}

void Names::enter(const Entry& entry) {
    check_spelling("name", entry.name, '-');
    const std::string owner = fmt::format("the {} {}", kind_, config::quote(entry.name));
    if (std::ranges::count(names_, entry.name) > 0) {
        throw Conflict{owner + " exists already"};
    }
    std::vector<std::string> claims = entry.wire_codes;
    for (const Count& count : entry.counts) {
        check_spelling("counter", count.name, '_');
        claims.push_back(counter_claim(engine_, count.name));
    }
    std::map<std::string, std::string> next = owners();
    for (const std::string& claim : claims) {
        if (const auto [found, is_new] = next.emplace(claim, owner); !is_new) {
            throw Conflict{fmt::format("{} wants {}, which {} has", owner, claim, found->second)};
        }
    }
    owners() = std::move(next);
    names_.emplace_back(entry.name);
    entries_.push_back(entry);
    merge_counts(counts_, entry.counts);
}

std::size_t Names::index_of(std::string_view name) const {
    const auto found = std::ranges::find(names_, name);
    if (found == names_.end()) {
        throw std::invalid_argument{fmt::format("there is no {} {}", kind_, config::quote(name))};
    }
    return found - names_.begin();
}

void Names::describe_tables(config::Section& engine, Settings& settings) const {
    for (const Entry& entry : entries_) {
        if (entry.describe == nullptr) {
            continue;
        }
        if (engine.is_declared(entry.name)) {
            throw config::Error{fmt::format("plugins: the {} {} needs another name, since {}.{} is taken",
                                            kind_, config::quote(entry.name), engine_, entry.name)};
        }
        entry.describe(engine, settings);
    }
}

}  // namespace spindrift::scheme
