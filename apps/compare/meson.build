compare = declare_dependency(
  dependencies: daemon,
  link_with: library('compare',
    files('compare.cpp', 'jobs.cpp', 'options.cpp', 'plan.cpp', 'report.cpp', 'result.cpp'),
    dependencies: [
      daemon,
      report,
      dependency('nlohmann_json'),
    ],
    override_options: cold_code))
