core = declare_dependency(
  dependencies: [wire, dpdk_headers],
  link_with: library('core',
    files(
      'heap_pool.cpp',
      'packet_pool.cpp',
      'random.cpp',
      'timer_queue.cpp',
    ),
    dependencies: [wire, dpdk_headers, boost_headers]))
