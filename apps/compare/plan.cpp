#include "apps/compare/plan.hpp"

#include <boost/crc.hpp>
#include <fmt/core.h>

namespace spindrift::apps::compare {
namespace {

/// As in "load_balancer=ecmp,". It depends on no other run, so that adding a value moves no folder. A
/// name that had to be changed or cut gets a hash of what it stood for.
std::string folder_stem(const Options& options, const std::vector<std::string>& values) {
    constexpr std::size_t longest = 150;
    std::string exact;
    std::string name;
    const auto add = [&](std::string_view text, char separator) {
        exact.append(text).push_back(separator);
        for (const char letter : text) {
            name +=
                batch::is_plain(letter) && (!name.empty() || (letter != '.' && letter != '-')) ? letter : '_';
        }
        name += separator;
    };
    for (std::size_t axis = 0; axis < options.axes.size(); ++axis) {
        add(options.axes[axis].label, '=');
        add(values[axis], ',');
    }
    if (name != exact || name.size() > longest) {
        boost::crc_optimal<64, 0x42f0e1eba9ea3693> hash;
        hash.process_bytes(exact.data(), exact.size());
        name =
            fmt::format("{}~{:016x},", name.substr(0, std::min(name.size() - 1, longest)), hash.checksum());
    }
    return name;
}

}  // namespace

std::vector<batch::Variant> variants_of(const Options& options) {
    std::size_t runs = options.runs_per_combination();
    for (const Axis& axis : options.axes) {
        runs *= axis.values.size();
    }
    std::vector<batch::Variant> variants;
    for (std::size_t run = 0; run < runs; run += options.seeds) {
        const std::vector<std::string> values = values_of(options, run);
        batch::Variant variant{options.scenario, options.overrides,
                               options.out / folder_stem(options, values), options.seeds};
        for (std::size_t axis = 0; axis < values.size(); ++axis) {
            variant.overrides.push_back(options.axes[axis].key + '=' + values[axis]);
        }
        if (!options.listed_seeds.empty()) {
            variant.overrides.push_back("seed=" + options.listed_seeds[run % options.listed_seeds.size()]);
        }
        variants.push_back(std::move(variant));
    }
    return variants;
}

std::vector<std::string> values_of(const Options& options, std::size_t run) {
    std::vector<std::string> values(options.axes.size());
    std::size_t rest = run / options.runs_per_combination();
    for (std::size_t axis = values.size(); axis-- > 0;) {
        const std::vector<std::string>& choices = options.axes[axis].values;
        values[axis] = choices[rest % choices.size()];
        rest /= choices.size();
    }
    return values;
}

}  // namespace spindrift::apps::compare
