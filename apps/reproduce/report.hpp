// Findings for the terminal, and as reproduce.csv, results.md and report.html.
#pragma once

#include "apps/reproduce/findings.hpp"

namespace spindrift::apps::reproduce {

std::string to_text(std::span<const Findings> papers, const Setup& setup);
std::string to_csv(std::span<const Findings> papers);
std::string to_markdown(std::span<const Findings> papers, const Setup& setup);
std::string to_page(std::span<const Findings> papers, const Setup& setup);

}  // namespace spindrift::apps::reproduce
