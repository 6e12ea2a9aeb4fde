// Transparent huge pages for the heap, on the many systems that give them only when asked.
#pragma once

namespace spindrift::os {

/// For the main thread's next GiB. The heap then no longer shrinks. It is a hint, and cannot fail.
void prefer_huge_heap();

}  // namespace spindrift::os
