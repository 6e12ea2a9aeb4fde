// For the libraries that stand between a program and the C library.
#pragma once

#include <atomic>

#include <dlfcn.h>

/// Defines the function that a program gets under this name. The label keeps it apart from the C library's
/// declaration, which differs between its versions.
#define SPINDRIFT_INTERPOSE(Result, name, parameters)   \
    Result interposed_##name parameters __asm__(#name); \
    Result interposed_##name parameters

// NOLINTBEGIN(bugprone-macro-parentheses): a type
/// The function of that name and type which the program would have got otherwise. A guarded static could call
/// back into what is interposed.
#define SPINDRIFT_NEXT_AS(Function, name)                                    \
    ([] {                                                                    \
        static std::atomic<void*> found;                                     \
        if (found.load(std::memory_order_relaxed) == nullptr) {              \
            found = dlsym(RTLD_NEXT, #name);                                 \
        }                                                                    \
        return reinterpret_cast<std::add_pointer_t<Function>>(found.load()); \
    }())
// NOLINTEND(bugprone-macro-parentheses)

#define SPINDRIFT_NEXT(name) SPINDRIFT_NEXT_AS(decltype(interposed_##name), name)
