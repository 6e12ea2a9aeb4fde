daemon_uses = declare_dependency(
  compile_args: '-DSPINDRIFT_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [config, live, rnic, switch_config, fmt])

daemon = declare_dependency(
  dependencies: daemon_uses,
  link_with: library('daemon',
    files(
      'daemon/command.cpp',
      'daemon/daemon.cpp',
      'daemon/log.cpp',
      'daemon/node_config.cpp',
      'daemon/node_driver.cpp',
      'daemon/node_keys.cpp',
      'daemon/node_live.cpp',
      'daemon/node_replay.cpp',
      'daemon/options.cpp',
      'daemon/output_folder.cpp',
      'daemon/policy_keys.cpp',
      'daemon/rnic_config.cpp',
      'daemon/rnic_daemon.cpp',
      'daemon/rnic_report.cpp',
      'daemon/rnic_workloads.cpp',
      'daemon/share_series.cpp',
      'daemon/summary.cpp',
      'daemon/switch_daemon.cpp',
      'daemon/table.cpp',
      'daemon/tenant_report.cpp',
      'daemon/traffic_files.cpp',
      'daemon/workload_json.cpp',
      'daemon/workload_keys.cpp',
      'daemon/workload_report.cpp',
      'daemon/workload_tables.cpp',
    ),
    dependencies: [
      daemon_uses,
      dependency('boost', modules: 'program_options', include_type: 'system'),
      dependency('nlohmann_json'),
      dependency('spdlog'),
    ],
    override_options: cold_code))

subdir('compare')
subdir('fabric')

foreach name : ['rnic', 'switch']
  executable('spindrift-' + name, name + '_main.cpp', dependencies: daemon, override_options: cold_code, install: true)
endforeach
executable('spindrift', 'spindrift_main.cpp', dependencies: [compare, fabric], override_options: cold_code, install: true)
