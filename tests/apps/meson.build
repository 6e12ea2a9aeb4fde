suites += {'apps': {
  'sources': files(
    'docs_test.cpp',
    'daemon/daemon_test.cpp',
  ),
  'dependencies': [
    apps,
    declare_dependency(compile_args: '-DSPINDRIFT_DOCS="@0@"'.format(meson.project_source_root() / 'docs')),
  ],
}}

suites += {'fabric': {
  'sources': files(
    'fabric/drawn_scenario.cpp',
    'fabric/loaded_fabric_test.cpp',
    'fabric/multicast_property_test.cpp',
    'fabric/threads_test.cpp',
    'fabric/whole_fabric_test.cpp',
    'host/palos_test.cpp',
    'host/verbs_server_test.cpp',
    'scenario/plan_test.cpp',
    'topology/topology_test.cpp',
    'traffic/broadcast_test.cpp',
    'traffic/serving_test.cpp',
    'traffic/workload_test.cpp',
    'workload/groups_test.cpp',
    'workload/traffic_files_test.cpp',
    'workload/workloads_test.cpp',
  ),
  'dependencies': [
    apps,
    rnic_support,
    declare_dependency(compile_args: '-DSPINDRIFT_CONFIGS="@0@"'.format(meson.project_source_root() / 'configs')),
  ],
}}
