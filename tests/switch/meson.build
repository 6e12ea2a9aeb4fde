switch_rig_source = files('rig.cpp')

suites += {'switch': {
  'sources': switch_rig_source + files(
    'balancer_test.cpp',
    'bridge_test.cpp',
    'config_test.cpp',
    'garbage_test.cpp',
    'lossless_test.cpp',
    'multicast_registration_test.cpp',
    'multicast_test.cpp',
    'neighbour_test.cpp',
    'queueing_test.cpp',
    'rerouting_test.cpp',
    'routing_test.cpp',
    'spraying_test.cpp',
    'trimming_test.cpp',
    'withdrawal_test.cpp',
  ),
  'dependencies': [switching, fmt],
}}

executable('switch_bench', '../bench/switch_bench.cpp',
  dependencies: [switching, test_support, dependency('benchmark', required: false, disabler: true)],
  build_by_default: false)

executable('engine_bench', '../bench/engine_bench.cpp', dependencies: [switching, test_support, fmt])
executable('multicast_bench', '../bench/multicast_bench.cpp', dependencies: [switching, driver, test_support, fmt])
