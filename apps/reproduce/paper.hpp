// A paper's file: the experiments that repeat it, and the claims that they are held against.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace spindrift::apps::reproduce {

using Texts = std::vector<std::string>;

/// A piece of an experiment. A measurement names several, and the later ones in the file win.
struct Part {
    std::string name;
    std::optional<std::string> label;
    std::optional<std::filesystem::path> scenario;
    Texts set;
    Texts scaled;
    std::optional<std::uint32_t> seeds;
    bool warnings = true;
    Texts figure;
    std::optional<double> factor;
    std::optional<double> scaled_factor;

    bool shapes_a_run() const { return scenario || !set.empty() || !scaled.empty(); }
};

enum class Form : std::uint8_t { value, ratio, percent, percent_less, percent_more };
enum class Better : std::uint8_t { higher, lower };

struct Claim {
    std::string name;
    std::string text;
    Texts of;
    Form as = Form::value;
    Texts against;
    /// One figure, or the ends of a range.
    std::vector<double> published;
    std::optional<Better> better;
    std::optional<std::string> cause;
    std::optional<std::string> scaled_cause;
};

struct Plot {
    struct Published {
        /// Of a series.
        std::string name;
        std::vector<double> values;
    };

    std::string name;
    std::string title;
    std::optional<std::string> text;
    Texts of;
    Texts x;
    std::string x_label;
    std::string y_label;
    Texts series;
    std::vector<Published> published;
};

struct Paper {
    /// The stem of its file.
    std::string name;
    std::string title;
    Texts text;
    std::optional<std::string> scaled_text;
    /// What all measurements have.
    Part base;
    std::vector<Part> parts;
    std::vector<Claim> claims;
    std::vector<Plot> plots;

    /// It must be there.
    const Part& part(std::string_view wanted) const;
};

/// Throws `config::Error`.
Paper read_paper(const std::filesystem::path& file);

/// Every key of such a file, as Markdown.
std::string paper_reference();

}  // namespace spindrift::apps::reproduce
