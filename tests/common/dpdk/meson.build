suites += {'dpdk': {
  'sources': files('lcore_test.cpp', 'setup_test.cpp'),
  'dependencies': [live],
}}
