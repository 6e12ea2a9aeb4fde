#include "apps/cli/run_directory.hpp"

#include <algorithm>
#include <cstring>
#include <set>
#include <thread>

#include <fmt/format.h>
#include <sys/stat.h>

#include "common/config/document.hpp"
#include "common/config/text.hpp"
#include "common/os/local_socket.hpp"

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

std::string running_nodes(const Doorway& doorway) {
    constexpr std::size_t most_listed = 12;
    std::set<std::string> names;
    std::error_code ignored;
    for (fs::recursive_directory_iterator entry{run_directory(), ignored}; entry != end(entry);
         entry.increment(ignored)) {
        if (entry.depth() > 0) {
            entry.disable_recursion_pending();
        }
        if (names.size() <= most_listed && entry->path().extension() == doorway.suffix &&
            os::connect_to(entry->path(), doorway.socket_type | SOCK_NONBLOCK)) {
            names.insert(entry->path().lexically_relative(run_directory()).replace_extension());
        }
    }
    return names.empty()
               ? "none"
               : fmt::format("{}{}", fmt::join(names, ", "), names.size() > most_listed ? " and more" : "");
}

}  // namespace

fs::path run_directory() {
    if (const std::string chosen = variable("SPINDRIFT_RUN_DIR"); !chosen.empty()) {
        return fs::absolute(chosen);
    }
    // Root has one place whether it is a service or a login, and so has a user under sudo.
    const std::string runtime = geteuid() == 0 ? "/run" : variable("XDG_RUNTIME_DIR");
    fs::path own = !runtime.empty() && access(runtime.c_str(), W_OK) == 0
                       ? fs::path{runtime} / "spindrift"
                       : fs::path{fmt::format("/tmp/spindrift-{}", geteuid())};
    if (struct stat status{};
        lstat(own.c_str(), &status) == 0 && (status.st_uid != geteuid() || !S_ISDIR(status.st_mode))) {
        throw std::runtime_error{own.string() + " is not a folder of this user's; set SPINDRIFT_RUN_DIR"};
    }
    return own;
}

fs::path node_file(const std::string& node, std::string_view suffix) {
    const fs::path name = node + std::string{suffix};
    if (node.empty() || name.is_absolute() || std::ranges::count(name, fs::path{".."}) > 0) {
        throw config::Error{"expected a node's name, or SCENARIO/NODE, got " + config::quote(node)};
    }
    return run_directory() / name;
}

fs::path prepare_node_file(const std::string& node, std::string_view suffix) {
    fs::create_directories(run_directory().parent_path());
    mkdir(run_directory().c_str(), S_IRWXU);
    fs::path file = node_file(node, suffix);
    mkdir(file.parent_path().c_str(), S_IRWXU);
    return file;
}

os::Descriptor connect_to_node(const std::string& node, const Doorway& doorway) {
    using namespace std::chrono_literals;
    for (auto waited = 0ms; waited < 3s; waited += 20ms) {
        if (os::Descriptor socket = os::connect_to(node_file(node, doorway.suffix), doorway.socket_type)) {
            return socket;
        }
        if (const int error = errno; error != ENOENT && error != ECONNREFUSED) {
            throw config::Error{fmt::format("cannot reach {}: {}", node_file(node, doorway.suffix).string(),
                                            std::strerror(error))};
        }
        std::this_thread::sleep_for(20ms);
    }
    throw config::Error{fmt::format("no {} named {} runs under the live clock; {} has: {}", doorway.owner,
                                    config::quote(node), run_directory().string(), running_nodes(doorway))};
}

}  // namespace spindrift::apps
