live_dependencies = [capture, dpdk.partial_dependency(link_args: true), fmt, dependency('libpcap'), dependency('threads')]
live = declare_dependency(
  dependencies: [capture, dpdk_headers],
  link_with: [
    library('live_polling',
      files('interrupt_thread.cpp', 'lcore.cpp', 'mempool.cpp', 'port.cpp'),
      dependencies: live_dependencies),
    library('live_control',
      files('clock.cpp', 'cpus.cpp', 'device.cpp', 'device_spec.cpp', 'eal.cpp', 'host_checks.cpp',
            'host_survey.cpp', 'runtime.cpp'),
      dependencies: live_dependencies,
      override_options: cold_code),
  ])
