suites += {'core': {
  'sources': files(
    'ip_interface_test.cpp',
    'histogram_test.cpp',
    'fault_test.cpp',
    'packet_pool_test.cpp',
    'pause_test.cpp',
    'shaper_test.cpp',
    'timer_queue_test.cpp',
  ),
  'dependencies': [],
}}
