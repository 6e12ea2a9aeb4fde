// Reaches the DPDK function that a double has taken the place of.
#pragma once

#include <dlfcn.h>

#define ORIGINAL(name) \
    reinterpret_cast<decltype(&::name)>(dlsym(RTLD_NEXT, #name))  // NOLINT(bugprone-macro-parentheses)
