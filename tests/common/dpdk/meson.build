suites += {'dpdk': {
  'sources': files('interrupt_thread_test.cpp', 'lcore_test.cpp', 'setup_test.cpp'),
  'dependencies': [live],
}}
