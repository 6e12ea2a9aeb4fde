// Programs also look for their device in /sys and /dev. These calls of the C library send them to the files
// that `spindrift exec` has written, and leave every other path alone.
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "rnic_emu/verbs/interpose.hpp"
#include "rnic_emu/verbs/library/port_files.hpp"
#include "rnic_emu/verbs/protocol.hpp"

namespace spindrift::rnic::verbs {
namespace {

/// For other paths it allocates nothing, since an allocator may open files.
class Detour {
public:
    explicit Detour(const char* path) : path_(path) {
        constexpr std::string_view sysfs = "/sys/class/infiniband";
        constexpr std::string_view devices = "/dev/infiniband/";
        const std::string_view text = path != nullptr ? path : "";
        if (text.starts_with(devices) && text.substr(devices.size()).starts_with(device_stem)) {
            path_ = "/dev/null";
        } else if (text.starts_with(sysfs) && (text.size() == sysfs.size() || text[sysfs.size()] == '/')) {
            if (const char* folder = std::getenv(variable::sysfs)) {
                std::snprintf(room_.data(), room_.size(), "%s%s", folder, path + sysfs.size());
                path_ = room_.data();
                // A folder may be read through its descriptor, which does not come by here.
                if (text.find("/gid") == std::string_view::npos &&
                    text.find("/device") == std::string_view::npos) {
                    const int before = errno;
                    refresh_port_files(folder);
                    errno = before;
                }
            }
        }
    }

    const char* path() const { return path_; }

private:
    const char* path_;
    std::array<char, PATH_MAX> room_;
};

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier,readability-identifier-naming): a
// call's list, and the C library's names
#define SPINDRIFT_DETOUR(Result, name, parameters, arguments) \
    SPINDRIFT_INTERPOSE(Result, name, parameters) {           \
        return SPINDRIFT_NEXT(name) arguments;                \
    }

// On x86-64 and Arm an optional argument is passed as a fixed one is.
SPINDRIFT_DETOUR(int, open, (const char* path, int flags, unsigned mode), (Detour{path}.path(), flags, mode))
SPINDRIFT_DETOUR(int, open64, (const char* path, int flags, unsigned mode),
                 (Detour{path}.path(), flags, mode))
SPINDRIFT_DETOUR(int, openat, (int folder, const char* path, int flags, unsigned mode),
                 (folder, Detour{path}.path(), flags, mode))
SPINDRIFT_DETOUR(int, __open_2, (const char* path, int flags), (Detour{path}.path(), flags))
SPINDRIFT_DETOUR(int, __openat_2, (int folder, const char* path, int flags),
                 (folder, Detour{path}.path(), flags))
SPINDRIFT_DETOUR(int, openat64, (int folder, const char* path, int flags, unsigned mode),
                 (folder, Detour{path}.path(), flags, mode))
SPINDRIFT_DETOUR(int, __open64_2, (const char* path, int flags), (Detour{path}.path(), flags))
SPINDRIFT_DETOUR(int, __openat64_2, (int folder, const char* path, int flags),
                 (folder, Detour{path}.path(), flags))
SPINDRIFT_DETOUR(void*, fopen, (const char* path, const char* mode), (Detour{path}.path(), mode))
SPINDRIFT_DETOUR(void*, fopen64, (const char* path, const char* mode), (Detour{path}.path(), mode))
SPINDRIFT_DETOUR(void*, opendir, (const char* path), (Detour{path}.path()))
SPINDRIFT_DETOUR(int, access, (const char* path, int mode), (Detour{path}.path(), mode))
SPINDRIFT_DETOUR(int, stat, (const char* path, void* status), (Detour{path}.path(), status))
SPINDRIFT_DETOUR(int, stat64, (const char* path, void* status), (Detour{path}.path(), status))
SPINDRIFT_DETOUR(int, lstat, (const char* path, void* status), (Detour{path}.path(), status))
SPINDRIFT_DETOUR(int, fstatat, (int folder, const char* path, void* status, int flags),
                 (folder, Detour{path}.path(), status, flags))
SPINDRIFT_DETOUR(int, lstat64, (const char* path, void* status), (Detour{path}.path(), status))
SPINDRIFT_DETOUR(int, fstatat64, (int folder, const char* path, void* status, int flags),
                 (folder, Detour{path}.path(), status, flags))
SPINDRIFT_DETOUR(int, statx, (int folder, const char* path, int flags, unsigned mask, void* status),
                 (folder, Detour{path}.path(), flags, mask, status))
// NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace spindrift::rnic::verbs
