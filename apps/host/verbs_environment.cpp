#include "apps/host/verbs_environment.hpp"

#include <fmt/core.h>

#include "apps/host/verbs_access.hpp"
#include "common/config/document.hpp"
#include "rnic_emu/verbs/protocol.hpp"

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;

/// Beside this program in a build folder, or where it was installed with it.
fs::path find_library(const char* name) {
    const fs::path own = fs::read_symlink("/proc/self/exe").parent_path();
    const fs::path library = (fs::exists(own / name) ? own : own / SPINDRIFT_LIBRARY_FROM_PROGRAMS) / name;
    if (!fs::exists(library)) {
        throw config::Error{
            fmt::format("{} is neither in {} nor at {}", name, own.string(), library.string())};
    }
    return fs::canonical(library);
}

/// LD_PRELOAD cannot hold a space or a colon, so such a path gets a link.
std::string preload_name(const fs::path& library) {
    if (library.string().find_first_of(" :") == std::string::npos) {
        return library;
    }
    const fs::path link = prepare_node_file(fmt::format("library-{:x}", fs::hash_value(library)), ".so");
    std::error_code exists;
    fs::create_symlink(library, link, exists);
    return link;
}

std::string extended(const char* name, const std::string& ours) {
    const char* theirs = std::getenv(name);
    return fmt::format("{}={}{}", name, theirs != nullptr ? theirs + std::string{":"} : "", ours);
}

}  // namespace

std::vector<std::string> verbs_variables(const std::string& node, bool has_virtual_clock) {
    namespace variable = rnic::verbs::variable;
    std::string preload = preload_name(find_library("libspindrift-verbs.so"));
    if (has_virtual_clock) {
        preload += ':' + preload_name(find_library("libspindrift-clock.so"));
    }
    return {extended("LD_PRELOAD", preload),
            // It insists on being the first library, for fear of another allocator. Ours have none.
            extended("ASAN_OPTIONS", "verify_asan_link_order=0"),
            fmt::format("{}={}", variable::socket, node_file(node, verbs_doorway.suffix).string()),
            fmt::format("{}={}", variable::sysfs, node_file(node, sysfs_suffix).string())};
}

}  // namespace spindrift::apps
