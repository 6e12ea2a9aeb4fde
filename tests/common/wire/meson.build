suites += {'wire': {
  'sources': files('crc32_test.cpp'),
  'dependencies': [],
}}
