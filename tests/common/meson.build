suites += {'wire': {
  'sources': files(
    'wire/crc32_test.cpp',
    'wire/frame_test.cpp',
    'wire/selective_report_test.cpp',
  ),
  'dependencies': [isal],
}}
suites += {'core': {
  'sources': files(
    'core/histogram_test.cpp',
    'core/packet_pool_test.cpp',
    'core/timer_queue_test.cpp',
    'net/ip_interface_test.cpp',
    'net/pause_test.cpp',
    'net/shaper_test.cpp',
  ),
  'dependencies': [],
}}
suites += {'config': {
  'sources': files(
    'config/document_test.cpp',
    'config/value_test.cpp',
  ),
  'dependencies': [config, fmt],
}}
suites += {'driver': {
  'sources': files(
    'driver/driver_test.cpp',
    'driver/fault_test.cpp',
    'driver/lanes_test.cpp',
    'driver/lcore_test.cpp',
    'driver/setup_test.cpp',
  ),
  'dependencies': [driver, config, fmt],
}}
# A process starts DPDK only once.
suites += {'interrupts': {
  'sources': files('driver/interrupt_pause_test.cpp'),
  'dependencies': [driver, config, fmt],
}}
