ctl = declare_dependency(
  dependencies: daemon,
  link_with: library('ctl',
    files('ctl.cpp', 'top.cpp'),
    dependencies: [daemon, dependency('nlohmann_json')],
    override_options: cold_code))
