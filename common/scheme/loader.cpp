#include "common/scheme/loader.hpp"

#include <set>

#include <dlfcn.h>
#include <fmt/core.h>

#include "common/config/document.hpp"
#include "common/config/read_file.hpp"
#include "common/scheme/registry.hpp"

namespace spindrift::scheme {
namespace {

constexpr Bytes max_plugin_size = mebibytes(256);
constexpr std::string_view rebuild = "c++ -O2 FILE.cpp -o FILE.so $(pkg-config --cflags --libs spindrift)";

struct Loaded {
    std::set<std::filesystem::path> files;
    bool takes_more = true;
};

Loaded& loaded() {
    static Loaded state;
    return state;
}

/// A plug-in for other headers could crash as it is loaded, so its stamp is read from the file.
std::optional<std::string> stamp_problem(const std::string& bytes) {
    constexpr std::string_view stamp = "Spindrift plug-in for ";
    constexpr std::size_t longest_abi = 64;
    if (!bytes.starts_with("\177ELF")) {
        return fmt::format("is not a shared object; build one with `{}`", rebuild);
    }
    const std::size_t at = bytes.find(stamp);
    if (at == std::string::npos) {
        return "is not a plug-in: its source needs the line `SPINDRIFT_PLUGIN(YourClass)`";
    }
    const std::string_view rest = std::string_view{bytes}.substr(at + stamp.size(), longest_abi);
    if (const std::string_view built_for = rest.substr(0, rest.find('\0')); built_for != abi) {
        return fmt::format("was built for Spindrift {}, and this is {}; build it again with `{}`",
                           config::quote(built_for), config::quote(abi), rebuild);
    }
    return std::nullopt;
}

std::optional<std::string> load(const std::filesystem::path& file) {
    if (loaded().files.contains(file)) {
        return std::nullopt;
    }
    if (!loaded().takes_more) {
        return "cannot be loaded without a restart";
    }
    const std::optional<std::string> bytes = config::read_file(file, max_plugin_size);
    if (auto problem = bytes ? stamp_problem(*bytes) : "is larger than " + config::spell(max_plugin_size)) {
        return problem;
    }
    // It is never closed, since the registries point into it.
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* enlist = library != nullptr ? dlsym(library, "spindrift_plugin") : nullptr;
    if (enlist == nullptr) {
        return fmt::format("cannot be loaded: {}", dlerror());
    }
    try {
        reinterpret_cast<const char* (*)()>(enlist)();
    } catch (const Conflict& conflict) {
        return fmt::format("cannot be loaded: {}", conflict.what());
    }
    loaded().files.insert(file);
    return std::nullopt;
}

}  // namespace

void describe_plugins(config::Section& root, std::vector<std::filesystem::path>& files) {
    root.key(
        "plugins", files,
        "Shared objects that add schemes. They run with your rights. See [Plug-ins](../guides/plugins.md).",
        {.unset = "none"});
    if (!root.is_set("plugins")) {
        return;
    }
    for (const std::filesystem::path& file : files) {
        std::error_code ignored;
        const std::filesystem::path real = std::filesystem::canonical(file, ignored);
        // The keys of a plug-in that is missing would all be reported as unknown, so this error stands alone.
        if (const auto problem = load(real.empty() ? file : real)) {
            throw config::Error{fmt::format("plugins: {} {}", config::quote(file.string()), *problem)};
        }
    }
}

void stop_loading_plugins() {
    loaded().takes_more = false;
}

}  // namespace spindrift::scheme
