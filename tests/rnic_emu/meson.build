rnic_support = declare_dependency(
  dependencies: [rnic, fmt],
  link_with: library('rnic_support',
    files('support/link.cpp', 'support/node.cpp', 'support/script.cpp'),
    dependencies: [rnic, fmt],
    override_options: test_options))

suites += {'rnic': {
  'sources': files(
    'cm_test.cpp',
    'congestion_test.cpp',
    'datagram_test.cpp',
    'device_test.cpp',
    'holes_test.cpp',
    'rc_property_test.cpp',
    'recovery_test.cpp',
    'requester_test.cpp',
    'responder_test.cpp',
    'runs_test.cpp',
    'soft_roce_replay_test.cpp',
    'transports_test.cpp',
  ),
  'dependencies': [rnic_support],
}}
