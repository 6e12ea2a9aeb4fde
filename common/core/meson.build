core = declare_dependency(
  dependencies: [wire, dpdk_headers],
  link_with: library('core',
    files(
      'control_frames.cpp',
      'fault.cpp',
      'group_message.cpp',
      'heap_pool.cpp',
      'histogram.cpp',
      'ip_interface.cpp',
      'neighbour_table.cpp',
      'packet_pool.cpp',
      'pause.cpp',
      'random.cpp',
      'timer_queue.cpp',
    ),
    dependencies: [wire, dpdk_headers, boost_headers]))
