fabric = declare_dependency(
  dependencies: daemon,
  link_with: library('fabric',
    files(
      'addresses.cpp',
      'ideal_time.cpp',
      'routing.cpp',
      'routing_paths.cpp',
      'topology.cpp',
      'topology_config.cpp',
      'topology_file.cpp',
      'topology_keys.cpp',
      'topology_match.cpp',
      'virtual_network.cpp',
      'workload_keys.cpp',
      'workload_plan.cpp',
      'workload_results.cpp',
    ),
    dependencies: daemon))
