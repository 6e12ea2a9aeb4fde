suites += {'wire': {
  'sources': files('crc32_test.cpp', 'frame_test.cpp', 'selective_report_test.cpp'),
  'dependencies': [],
}}
