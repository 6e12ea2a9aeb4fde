// Protection domains, and memory regions and windows.
#include <fcntl.h>
#include <sys/mman.h>

#include "rnic_emu/verbs/library/objects.hpp"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace spindrift::rnic::verbs {
namespace {

struct Mr : ibv_mr {
    std::uint64_t iova = 0;
    unsigned access = 0;
    /// The word of its `Mark`.
    Cookie mark = 0;
};

/// Pinning would find a hole or a read-only page now, and spare the first transfer its page faults.
int touch(void* address, std::size_t length, bool for_writing) {
    const std::size_t into_page =
        reinterpret_cast<std::uintptr_t>(address) % static_cast<std::size_t>(getpagesize());
    void* const page = static_cast<std::byte*>(address) - into_page;
    if (length == 0) {
        return 0;
    }
    if (length > SIZE_MAX / 2) {
        return EINVAL;
    }
    // Linux before 5.14 cannot populate.
    const bool can_populate = madvise(page, 0, MADV_POPULATE_READ) == 0;
    const int result = can_populate ? madvise(page, into_page + length,
                                              for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ)
                                    : msync(page, into_page + length, MS_ASYNC);
    return result == 0 ? 0 : EFAULT;
}

/// Of pages that have been touched. Writing has made those of a private mapping anonymous.
bool is_shared(const void* address, std::size_t length) {
    constexpr std::uint64_t of_file_or_shared = std::uint64_t{1} << 61;
    const auto page_size = static_cast<std::size_t>(getpagesize());
    const auto first = reinterpret_cast<std::uintptr_t>(address);
    const std::size_t end = (first + length + page_size - 1) / page_size;
    const os::Descriptor pagemap{open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)};
    std::array<std::uint64_t, 512> room{};
    for (std::size_t page = first / page_size; page < end; page += room.size()) {
        const auto entries = std::span{room}.first(std::min(room.size(), end - page));
        if (pread(pagemap.get(), entries.data(), entries.size_bytes(),
                  static_cast<off_t>(page * sizeof room[0])) != static_cast<ssize_t>(entries.size_bytes()) ||
            std::ranges::any_of(entries,
                                [](std::uint64_t each) { return (each & of_file_or_shared) == 0; })) {
            return false;
        }
    }
    return true;
}

/// Gives the region its keys, unless it has some. The program will have it at `kept`. An errno value.
int enter(Mr& mr, const Mr& kept) {
    constexpr auto rights = static_cast<unsigned>(Access::all);
    constexpr unsigned hints = IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;
    if (const unsigned others = mr.access & ~rights & ~hints & ~unsigned{IBV_ACCESS_MW_BIND}; others != 0) {
        return refuse(
            others == IBV_ACCESS_ON_DEMAND ? EOPNOTSUPP : EINVAL,
            "ibv_reg_mr: access has %#x, which is on-demand paging or no flag that the device knows", others);
    }
    const bool is_written = (mr.access & IBV_ACCESS_LOCAL_WRITE) != 0;
    if (!is_written && (mr.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0) {
        return refuse(
            EINVAL,
            "ibv_reg_mr: access is %#x; REMOTE_WRITE and REMOTE_ATOMIC need IBV_ACCESS_LOCAL_WRITE too",
            mr.access);
    }
    if (const int error = touch(mr.addr, mr.length, is_written)) {
        return refuse(error, "ibv_reg_mr: the %zu bytes at %p are not all mapped%s", mr.length, mr.addr,
                      is_written ? " and writable" : "");
    }
    mr.mark = Context::of(mr.context).new_cookie();
    const auto [error, created] =
        Context::of(mr.context)
            .ask(RegisterMemory{mr.pd->handle,
                                static_cast<Access>(mr.access & rights),
                                reinterpret_cast<std::uintptr_t>(mr.addr),
                                mr.length,
                                (mr.access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : mr.iova,
                                mr.lkey,
                                static_cast<std::uint8_t>(is_shared(mr.addr, mr.length)),
                                {reinterpret_cast<std::uintptr_t>(&kept.mark), mr.mark},
                                static_cast<std::uint8_t>((mr.access & IBV_ACCESS_MW_BIND) != 0)});
    if (error == 0) {
        Context::of(mr.context).enter_region(mr.handle = mr.lkey = mr.rkey = created.handle);
    }
    return error;
}

ibv_mw* allocate_window(ibv_pd* pd, ibv_mw_type type) {
    if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) {
        return fail_null(refuse(EINVAL, "ibv_alloc_mw: type is %d, and must be 1 or 2", type));
    }
    const auto [error, created] =
        Context::of(pd->context).ask(AllocateWindow{pd->handle, type == IBV_MW_TYPE_2});
    return error == 0 ? new ibv_mw{pd->context, pd, created.handle, created.handle, type} : fail_null(error);
}

int deallocate_window(ibv_mw* window) {
    const int error = Context::of(window->context).destroy(Kind::window, window->handle);
    if (error == 0) {
        delete window;
    }
    return fail_errno(error);
}

}  // namespace

void install_windows(Context& context) {
    context.context.ops.alloc_mw = allocate_window;
    context.context.ops.bind_mw = bind_window;
    context.context.ops.dealloc_mw = deallocate_window;
}

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    const auto [error, created] = Context::of(context).ask(AllocatePd{});
    return error == 0 ? new Pd{{context, created.handle}} : fail_null(error);
}

int ibv_dealloc_pd(ibv_pd* pd) {
    const Pd* own = static_cast<Pd*>(pd);
    const int error =
        own->address_handles > 0 ? EBUSY : Context::of(pd->context).destroy(Kind::pd, pd->handle);
    if (error == 0) {
        delete own;
    }
    return fail_errno(
        error == EBUSY
            ? refuse(error,
                     "ibv_dealloc_pd: a QP, an SRQ, a region, a window or an address handle is still in it")
            : error);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova, unsigned access) {
    auto mr = std::make_unique<Mr>(Mr{{pd->context, pd, addr, length}, iova, access});
    const int error = enter(*mr, *mr);
    return error == 0 ? mr.release() : fail_null(error);
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova, int access) {
    return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, std::size_t length, int access) {
    return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<std::uintptr_t>(addr), access);
}

/// The region keeps its keys, as on hardware: programs rely on that.
int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, std::size_t length, int access) {
    Mr& old = *static_cast<Mr*>(mr);
    Mr changed = old;
    changed.pd = (flags & IBV_REREG_MR_CHANGE_PD) != 0 ? pd : old.pd;
    changed.access = (flags & IBV_REREG_MR_CHANGE_ACCESS) != 0 ? access : old.access;
    if ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0) {
        changed.addr = addr;
        changed.length = length;
        changed.iova = reinterpret_cast<std::uintptr_t>(addr);
    }
    const bool is_valid = flags != 0 && (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) == 0 &&
                          changed.pd != nullptr && changed.pd->context == old.context;
    if (fail_errno(is_valid ? enter(changed, old) : EINVAL) != 0) {
        return IBV_REREG_MR_ERR_INPUT;
    }
    old = changed;
    return 0;
}

int ibv_dereg_mr(ibv_mr* mr) {
    const int error = Context::of(mr->context).destroy(Kind::region, mr->handle);
    if (error == 0) {
        Context::of(mr->context).leave_region(mr->handle);
        delete static_cast<Mr*>(mr);
    }
    return fail_errno(error == EBUSY ? refuse(error, "ibv_dereg_mr: a window is still bound to it") : error);
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
