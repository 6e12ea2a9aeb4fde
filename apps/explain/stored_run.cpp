#include "apps/explain/stored_run.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "common/config/document.hpp"
#include "common/config/read_file.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::explain {
namespace {

namespace fs = std::filesystem;

/// The last columns of a row. Only the first can hold a comma.
struct Ending {
    explicit Ending(std::string_view line) {
        const auto take = [&] {
            const std::size_t comma = line.rfind(',');
            const std::string_view field = line.substr(comma + 1);
            line = line.substr(0, comma);
            return field;
        };
        status = take();
        for (double* value : {&ideal_us, &fct_us, &start_us}) {
            const std::string_view field = take();
            std::from_chars(field.begin(), field.end(), *value);
        }
    }

    std::string_view status;
    /// Negative if it has none.
    double start_us = -1;
    double fct_us = 0;
    double ideal_us = 0;
};

Duration of_us(double us) {
    return {std::llround(us * static_cast<double>(microseconds(1).ticks))};
}

nlohmann::json json_in(const fs::path& file) {
    nlohmann::json json = nlohmann::json::parse(std::ifstream{file}, nullptr, false);
    return json.is_object() ? json : nlohmann::json::object();
}

void check_kind(const fs::path& folder) {
    const std::string name = config::printable(folder.string());
    std::error_code absent;
    if (fs::exists(folder / "compare.csv", absent) || fs::exists(folder / "reproduce.csv", absent)) {
        throw config::Error{name + " holds many runs: name the folder of one, which is inside it"};
    }
    nlohmann::json summary = json_in(folder / "summary.json");
    if (summary.empty()) {
        throw config::Error{name +
                            " is not the result folder of a run: it has no summary.json that can be read"};
    }
    if (summary["clock"] != "virtual" || !fs::exists(folder / "series.csv", absent)) {
        throw config::Error{name +
                            " is not of a scenario under the virtual clock, and only that repeats; on a live "
                            "node, use `spindrift ctl NODE trace`"};
    }
}

}  // namespace

StoredRun::StoredRun(const fs::path& folder) {
    constexpr Bytes most{std::uint64_t{16} << 30};
    check_kind(folder);
    flows_csv = config::read_file(folder / "flows.csv", most).value_or("");
    if (const nlohmann::json us = json_in(folder / "timing.json")["stopped_after_us"]; us.is_number()) {
        stopped_after = of_us(us);
    }
}

void StoredRun::choose(std::optional<std::size_t> wanted) {
    double worst = -1;
    std::size_t count = 0;
    std::string_view rest{flows_csv};
    for (std::size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;
         rest.remove_prefix(end + 1)) {
        const Ending row{rest.substr(0, end)};
        const double lasted = row.status == "unfinished" && stopped_after
                                  ? stopped_after->microseconds() - row.start_us
                                  : row.fct_us;
        const double slowdown = row.ideal_us > 0 ? lasted / row.ideal_us : 0;
        if (wanted == count && row.start_us < 0) {
            throw config::Error{
                fmt::format("flow {} never began, so it has no time to explain: its status is {}", count,
                            config::quote(row.status))};
        }
        if (wanted ? wanted == count : row.start_us >= 0 && slowdown > worst) {
            worst = slowdown;
            number = count;
            status = row.status;
            completed = Time{} + of_us(row.start_us) + of_us(row.fct_us);
        }
        first_failed =
            first_failed == 0 && row.status == "failed" && row.start_us >= 0 ? count : first_failed;
        ++count;
    }
    if (number == 0) {
        throw config::Error{wanted ? fmt::format("there is no flow {}: flows.csv has {}, counted from 1",
                                                 *wanted, std::max<std::size_t>(count, 1) - 1)
                                   : "flows.csv has no flow that began"};
    }
}

}  // namespace spindrift::apps::explain
