// NCCL, RCCL and Python's ctypes open libibverbs themselves and look its functions up there, which would pass
// a preloaded library by. They get this one instead. It depends on the real ones, so they find the rest too.
#include <string_view>

#include "rnic_emu/verbs/interpose.hpp"

namespace spindrift::rnic::verbs {
namespace {

[[gnu::noinline]] const char* instead_of(const char* file) {
    const std::string_view path = file != nullptr ? file : "";
    const std::string_view name = path.substr(path.rfind('/') + 1);
    Dl_info own{};
    const bool is_replaced = name.starts_with("libibverbs.so") || name.starts_with("librdmacm.so");
    return is_replaced && dladdr(reinterpret_cast<void*>(&instead_of), &own) != 0 ? own.dli_fname : file;
}

}  // namespace

// Both end in a tail call, since the loader goes by who has called it.

SPINDRIFT_INTERPOSE(void*, dlopen, (const char* file, int flags)) {
    return SPINDRIFT_NEXT(dlopen)(instead_of(file), flags);
}

/// Ours have no versions.
SPINDRIFT_INTERPOSE(void*, dlvsym, (void* library, const char* name, const char* version)) {
    const std::string_view family = version;
    if (family.starts_with("IBVERBS_") || family.starts_with("RDMACM_")) {
        return dlsym(library, name);
    }
    return SPINDRIFT_NEXT(dlvsym)(library, name, version);
}

}  // namespace spindrift::rnic::verbs
