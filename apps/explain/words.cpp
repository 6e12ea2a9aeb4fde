// A story for the terminal.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "apps/cli/table.hpp"
#include "apps/explain/story.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::explain {
namespace {

constexpr std::size_t most_shown = 8;

std::string text_of(const Json& value) {
    return config::printable(value.get<std::string>());
}

std::string us_of(double value) {
    return decimal(value, 1) + " us";
}

std::string counted(const Json& count, std::string_view noun) {
    return fmt::format("{} {}{}", count.dump(), noun, count == 1 ? "" : "s");
}

std::string and_more(std::size_t count, std::size_t shown) {
    return count > shown ? fmt::format("and {} more\n", count - shown) : "";
}

/// Small ones share a row for each cause, so that the column still adds up.
std::string table_of(const Json& delays, double whole) {
    std::vector<Row> rows{{"cause", "us", "share", "why"}};
    const auto add = [&](const std::string& cause, double us, const std::string& why) {
        rows.push_back({cause, decimal(us, 1), fmt::format("{:.0f}%", us / whole * 100), why});
    };
    std::map<std::string, double> rest;
    for (const Json& delay : delays) {
        if (const double us = delay["us"]; rows.size() <= most_shown && us * 200 >= whole) {
            add(delay["cause"], us, delay["text"]);
        } else {
            rest[delay["cause"]] += us;
        }
    }
    std::vector<std::pair<std::string, double>> small{rest.begin(), rest.end()};
    std::ranges::sort(small, std::greater{}, &std::pair<std::string, double>::second);
    for (const auto& [cause, us] : small) {
        if (us >= 0.05) {
            add(cause, us, "in smaller parts");
        }
    }
    return rows.size() > 1 ? '\n' + format_table(rows, {true, false, false, true}) : "";
}

std::string paths_of(const Json& story) {
    if (story["paths"].empty()) {
        return "\nNone of its data arrived.\n";
    }
    std::string text = story["paths"].size() == 1 ? "\nIts path:\n" : "\nIts paths:\n";
    for (std::size_t index = 0; index < std::min(story["paths"].size(), most_shown); ++index) {
        const Json& packets = story["path_packets"][index];
        text +=
            fmt::format("  {}{}\n", fmt::join(story["paths"][index].get<std::vector<std::string>>(), " > "),
                        packets > 0 ? ", " + counted(packets, "packet") : "");
    }
    text += and_more(story["paths"].size(), most_shown);
    if (!story["last_way"].empty()) {
        text += fmt::format("\nThe last receiver to get it did so by way of:\n  {}\n",
                            fmt::join(story["last_way"].get<std::vector<std::string>>(), " > "));
    }
    return text;
}

std::string faults_of(const Json& links) {
    std::string text;
    for (std::size_t index = 0; index < std::min(links.size(), most_shown); ++index) {
        const std::string port = text_of(links[index]["port"]);
        if (const double share = links[index]["rate_share"]; share < 1) {
            text += fmt::format("The link from {} ran at {:.4g}% of its rate.\n", port, share * 100);
        }
        if (const double delay = links[index]["delay_us"]; delay > 0) {
            text += fmt::format("The link from {} delayed packets by up to {}.\n", port, us_of(delay));
        }
    }
    return text;
}

std::string signals_of(const Json& story) {
    std::string text;
    const bool is_cut = story["causes_us"]["rate_limited"] > 0;
    const bool is_earlier = story["marks"].empty();
    const Json& marks = story[is_earlier ? "earlier_marks" : "marks"];
    for (std::size_t index = 0; is_cut && index < std::min(marks.size(), most_shown); ++index) {
        text += fmt::format("{} marked {} of its QP{}.\n", text_of(marks[index]["port"]),
                            counted(marks[index]["packets"], "packet"), is_earlier ? " before it began" : "");
    }
    for (std::size_t index = 0; index < std::min(story["losses"].size(), most_shown); ++index) {
        const Json& loss = story["losses"][index];
        const std::string kind = loss["kind"];
        const bool is_on_link = kind == "lost" || kind == "corrupted";
        text += fmt::format("{} {} {} {} {}.\n", counted(loss["packets"], "packet"),
                            loss["packets"] == 1 ? "was" : "were",
                            is_on_link || kind == "trimmed" ? kind : "dropped as " + kind,
                            is_on_link ? "on the link from" : "at", text_of(loss["port"]));
    }
    if (story["overtaken_packets"] > 0 && (story["naks"] > 0 || story["resent_packets"] > 0)) {
        text += fmt::format("{} arrived out of order, which can look like a loss.\n",
                            counted(story["overtaken_packets"], "packet"));
    }
    if (is_cut && story["cnps"] == 0 && story["naks"] > 0) {
        text += "Some recovery schemes, such as nic-sr, cut the rate for a NAK.\n";
    }
    if (story["cnps"] > 0 || story["naks"] > 0 || story["resent_packets"] > 0) {
        text += fmt::format("Its QP got {} and {}, and resent {}.\n", counted(story["cnps"], "CNP"),
                            counted(story["naks"], "NAK"), counted(story["resent_packets"], "packet"));
    }
    if (story["timed_out_us"] > 0) {
        text += fmt::format("Its timeouts lasted {}, counted from its last progress.\n",
                            us_of(story["timed_out_us"]));
    }
    return text;
}

std::string competitors_of(const Json& rivals) {
    constexpr std::size_t most_flows = 4;
    std::vector<Row> rows{{"at", "workload", "from", "to", "KB", "flows"}};
    for (std::size_t index = 0; index < std::min(rivals.size(), most_shown); ++index) {
        const Json& rival = rivals[index];
        const std::vector<std::size_t> flows = rival["flows"];
        rows.push_back(
            {text_of(rival["port"]), text_of(rival["workload"]), text_of(rival["src"]), text_of(rival["dst"]),
             decimal(rival["bytes"].get<double>(), 0, 1e-3),
             fmt::format("{}{}", fmt::join(std::span{flows}.first(std::min(flows.size(), most_flows)), ", "),
                         flows.size() > most_flows ? " and more" : "")});
    }
    return rivals.empty()
               ? ""
               : "\nIt competed with:\n" + format_table(rows, {true, true, true, true, false, true}) +
                     and_more(rivals.size(), most_shown);
}

std::string critical_path_of(const Json& path, const Json& workload) {
    Json parts = Json::array();
    for (const auto& [name, why] : {std::pair{"sending", "its messages took this on free links"},
                                    std::pair{"nvlink", "its messages within servers"},
                                    std::pair{"computing", "between its messages"}}) {
        parts.push_back({{"cause", name}, {"us", path[name + std::string{"_us"}]}, {"text", why}});
    }
    parts.insert(parts.end(), path["delays"].begin(), path["delays"].end());
    return fmt::format(
        "\n{} took {}. Its critical path is a chain of {}:\n{}{}", text_of(workload),
        us_of(path["completion_us"]), counted(path["messages"].size(), "WRITE"),
        table_of(parts, path["completion_us"]),
        path["worst_port"].is_null()
            ? ""
            : fmt::format("\nThe port that cost the job most is {}.\n", text_of(path["worst_port"])));
}

}  // namespace

std::string in_words(const Json& story) {
    const double lasted = story["lasted_us"];
    const double ideal = story["ideal_us"];
    const bool has_completed = !story["fct_us"].is_null();
    std::string text = fmt::format(
        "Flow {} of {} has {} from {} to {}, and began at {}.\n", story["flow"].dump(),
        text_of(story["workload"]), counted(story["bytes"], "byte"), text_of(story["src"]),
        story["last_way"].is_null() ? text_of(story["dst"]) : "its receivers", us_of(story["start_us"]));
    text += has_completed
                ? fmt::format("It took {} for an ideal of {}, so it lost {}.\n", us_of(lasted), us_of(ideal),
                              story["delays"].empty() ? "no time" : us_of(lasted - ideal))
                : fmt::format("It did not complete: after {}, for an ideal of {}, its status was {}.\n",
                              us_of(lasted), us_of(ideal), text_of(story["status"]));
    if (story["status"] == "failed" && !story["last_way"].is_null()) {
        text += "A broadcast fails if even one receiver lacks it.\n";
    }
    if (story["is_read"]) {
        text += "It is a READ, so its data went the other way.\n";
    }
    if (const Json& errors = story["errors"]; !errors.empty()) {
        text += fmt::format("Its workload failed: {}\n{}", text_of(errors[0]), and_more(errors.size(), 1));
    }
    if (!story["fallback"].is_null()) {
        text += fmt::format("Its workload {}\n", text_of(story["fallback"]));
    }
    text += table_of(story["delays"], has_completed ? lasted - ideal : lasted) + paths_of(story);
    if (!story["worst_port"].is_null()) {
        text += fmt::format("\nThe port that cost it most is {}.\n", text_of(story["worst_port"]));
    }
    text += faults_of(story["faulty_links"]) + signals_of(story) + competitors_of(story["competitors"]);
    return story["critical_path"].is_null()
               ? text
               : text + critical_path_of(story["critical_path"], story["workload"]);
}

}  // namespace spindrift::apps::explain
