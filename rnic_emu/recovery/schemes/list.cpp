// The built-in recovery schemes. The first is the default.
#include "rnic_emu/api/counters.hpp"
#include "rnic_emu/recovery/plugin.hpp"
#include "rnic_emu/recovery/schemes/fasr/fasr.hpp"
#include "rnic_emu/recovery/schemes/irn.hpp"
#include "rnic_emu/recovery/schemes/nic_sr.hpp"

namespace spindrift::rnic::recovery {

namespace {

/// What the transport does by itself.
struct GoBackN {
    static constexpr std::string_view name = "gbn";
};

}  // namespace

scheme::Registry<Kind>& kinds() {
    static scheme::Registry<Kind> registry{"recovery scheme",
                                           "rnic",
                                           counts_of(Counters{}),
                                           {
                                               kind_of<GoBackN>(),
                                               kind_of<NicSr>(),
                                               kind_of<Irn>(),
                                               kind_of<Fasr>(),
                                           }};
    return registry;
}

}  // namespace spindrift::rnic::recovery
