suites += {'core': {
  'sources': files(
    'packet_pool_test.cpp',
    'shaper_test.cpp',
    'timer_queue_test.cpp',
  ),
  'dependencies': [],
}}
