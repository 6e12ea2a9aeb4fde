// What commands do to an output folder before and after a run.
#pragma once

#include "apps/output/output_folder.hpp"

namespace spindrift::apps {

/// Makes the scenario or config file an input, unless the run's config.toml will have the very same bytes.
void claim_config(const std::filesystem::path& file, const std::string& effective_config,
                  OutputFolder::Claims& claims);

/// Renames to NAME.changed the edited results, and each file but an input that is in the way of a result or a
/// capture. Throws as `OutputFolder` does.
void make_way(const std::filesystem::path& folder, const OutputFolder::Claims& claims);

/// Adds a file to the result that the folder holds, so that it goes with that. Throws `std::runtime_error`,
/// also if a file of the user's has that name.
void add_to_result(const std::filesystem::path& folder, const OutputFolder::File& file);

/// Records the digest of a stream that has ended, if it holds `text`. If it cannot, the stream stays unknown.
void seal_stream(const std::filesystem::path& folder, const std::string& name, const std::string& text);

}  // namespace spindrift::apps
