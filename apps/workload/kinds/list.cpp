// The kinds of workload.
#include "apps/workload/kinds/broadcast/kind.hpp"
#include "apps/workload/kinds/collective/kind.hpp"
#include "apps/workload/kinds/flows/kind.hpp"
#include "apps/workload/kinds/incast.hpp"
#include "apps/workload/kinds/permutation.hpp"
#include "apps/workload/kinds/poisson/kind.hpp"
#include "apps/workload/kinds/program.hpp"
#include "apps/workload/kinds/stream/kind.hpp"
#include "apps/workload/kinds/trace/kind.hpp"
#include "apps/workload/kinds/training/kind.hpp"

namespace spindrift::apps::workload {

scheme::Registry<Kind>& kinds() {
    static scheme::Registry<Kind> registry{"kind of workload",
                                           "workload",
                                           {},
                                           {
                                               kind_of<StreamKind>(),
                                               kind_of<FlowsKind>(),
                                               kind_of<PoissonKind>(),
                                               kind_of<IncastKind>(),
                                               kind_of<PermutationKind>(),
                                               kind_of<AllreduceKind>(),
                                               kind_of<AllgatherKind>(),
                                               kind_of<ReduceScatterKind>(),
                                               kind_of<AlltoallKind>(),
                                               kind_of<BroadcastKind>(),
                                               kind_of<TraceKind>(),
                                               kind_of<TrainingKind>(),
                                               kind_of<ProgramKind>(),
                                           }};
    return registry;
}

}  // namespace spindrift::apps::workload
