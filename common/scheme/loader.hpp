// Loads the shared objects that a config names in `plugins`.
#pragma once

#include <filesystem>
#include <vector>

#include "common/config/section.hpp"

namespace spindrift::scheme {

/// The version, and a hash of the headers that plug-ins are built with. The build writes it.
extern const std::string_view abi;

/// Declares the key, and loads its files at once: the keys that follow depend on them. Throws
/// `config::Error`.
void describe_plugins(config::Section& root, std::vector<std::filesystem::path>& files);

/// Engines run from here on, so a config that is read again cannot bring new schemes.
void stop_loading_plugins();

}  // namespace spindrift::scheme
