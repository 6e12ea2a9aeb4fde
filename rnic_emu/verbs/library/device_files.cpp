// Programs also look for their device in /sys and /dev. These calls of the C library send them to the files
// that `spindrift exec` has written, and leave every other path alone.
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <dlfcn.h>

#include "rnic_emu/verbs/protocol.hpp"

namespace spindrift::rnic::verbs {
namespace {

/// It allocates nothing, since an allocator may open files.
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
            }
        }
    }

    const char* path() const { return path_; }

private:
    const char* path_;
    std::array<char, PATH_MAX> room_;
};

template <typename Function>
Function* next(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// The labels keep these apart from the C library's declarations, which differ between its versions.
#define SPINDRIFT_DETOUR(Result, name, parameters, arguments)                          \
    Result detour_##name parameters __asm__(#name);                                    \
    Result detour_##name parameters {                                                  \
        static auto* const real = next<decltype(detour_##name)>(#name);                \
        return real arguments; /* NOLINT(bugprone-macro-parentheses): a call's list */ \
    }

// On x86-64 and Arm an optional argument is passed as a fixed one is.
SPINDRIFT_DETOUR(int, open, (const char* path, int flags, unsigned mode), (Detour{path}.path(), flags, mode))
SPINDRIFT_DETOUR(int, open64, (const char* path, int flags, unsigned mode),
                 (Detour{path}.path(), flags, mode))
SPINDRIFT_DETOUR(void*, fopen, (const char* path, const char* mode), (Detour{path}.path(), mode))
SPINDRIFT_DETOUR(void*, fopen64, (const char* path, const char* mode), (Detour{path}.path(), mode))
SPINDRIFT_DETOUR(void*, opendir, (const char* path), (Detour{path}.path()))
SPINDRIFT_DETOUR(int, access, (const char* path, int mode), (Detour{path}.path(), mode))
SPINDRIFT_DETOUR(int, stat, (const char* path, void* status), (Detour{path}.path(), status))
SPINDRIFT_DETOUR(int, stat64, (const char* path, void* status), (Detour{path}.path(), status))
SPINDRIFT_DETOUR(int, statx, (int folder, const char* path, int flags, unsigned mask, void* status),
                 (folder, Detour{path}.path(), flags, mask, status))

}  // namespace spindrift::rnic::verbs
