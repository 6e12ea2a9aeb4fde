# A verbs program like any other, which tests/system/test_verbs_isolation.py runs under `spindrift exec`.
executable('verbs_cases',
  files('cm_cases.cpp', 'fork_cases.cpp', 'main.cpp', 'noise.cpp', 'queue_cases.cpp', 'rig.cpp', 'sharing_cases.cpp',
    'window_cases.cpp'),
  dependencies: [os, dependency('libibverbs'), dependency('librdmacm'), dependency('threads')],
  override_options: test_options)
