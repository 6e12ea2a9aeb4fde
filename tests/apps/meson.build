suites += {'apps': {
  'sources': files('daemon_test.cpp', 'docs_test.cpp'),
  'dependencies': [
    fabric,
    dependency('nlohmann_json'),
    declare_dependency(compile_args: '-DSPINDRIFT_DOCS="@0@"'.format(meson.project_source_root() / 'docs')),
  ],
}}

suites += {'fabric': {
  'sources': files(
    'fabric/drawn_scenario.cpp',
    'fabric/groups_test.cpp',
    'fabric/loaded_fabric_test.cpp',
    'fabric/multicast_property_test.cpp',
    'fabric/network_test.cpp',
    'fabric/plan_test.cpp',
    'fabric/topology_test.cpp',
    'fabric/traffic_files_test.cpp',
    'fabric/whole_fabric_test.cpp',
    'fabric/workloads_test.cpp',
  ),
  'dependencies': [
    fabric,
    dependency('nlohmann_json'),
    declare_dependency(compile_args: '-DSPINDRIFT_CONFIGS="@0@"'.format(meson.project_source_root() / 'configs')),
  ],
}}
