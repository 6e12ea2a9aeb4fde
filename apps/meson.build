version_argument = '-DSPINDRIFT_VERSION="@0@"'.format(meson.project_version())
daemon_uses = declare_dependency(
  compile_args: version_argument,
  dependencies: [config, live, rnic, verbs_server, switch_config, fmt])

daemon = declare_dependency(
  dependencies: daemon_uses,
  link_with: library('daemon',
    files(
      'control/config_changes.cpp',
      'control/control_plane.cpp',
      'control/keys.cpp',
      'control/plant.cpp',
      'control/prometheus.cpp',
      'control/readings.cpp',
      'control/socket.cpp',
      'control/telemetry.cpp',
      'control/view.cpp',
      'control/views.cpp',
      'daemon/cdf_file.cpp',
      'daemon/command.cpp',
      'daemon/daemon.cpp',
      'daemon/daemon_plant.cpp',
      'daemon/dialects.cpp',
      'daemon/file_rows.cpp',
      'daemon/flags.cpp',
      'daemon/flow_file.cpp',
      'daemon/log.cpp',
      'daemon/node_config.cpp',
      'daemon/node_driver.cpp',
      'daemon/node_keys.cpp',
      'daemon/node_live.cpp',
      'daemon/node_replay.cpp',
      'daemon/options.cpp',
      'daemon/output_folder.cpp',
      'daemon/own_files.cpp',
      'daemon/policy_keys.cpp',
      'daemon/run_directory.cpp',
      'daemon/rnic_config.cpp',
      'daemon/rnic_daemon.cpp',
      'daemon/rnic_report.cpp',
      'daemon/rnic_workloads.cpp',
      'daemon/share_series.cpp',
      'daemon/size_units.cpp',
      'daemon/summary.cpp',
      'daemon/switch_daemon.cpp',
      'daemon/table.cpp',
      'daemon/tenant_report.cpp',
      'daemon/verbs_access.cpp',
      'daemon/workload_json.cpp',
      'daemon/workload_keys.cpp',
      'daemon/workload_report.cpp',
      'daemon/workload_tables.cpp',
    ),
    dependencies: [
      daemon_uses,
      isal,
      dependency('boost', modules: 'program_options', include_type: 'system'),
      dependency('nlohmann_json'),
      dependency('prometheus-cpp-pull'),
      dependency('spdlog'),
    ],
    override_options: cold_code))

verbs_library_folder = get_option('libdir') / 'spindrift'
verbs_library = shared_module('spindrift-verbs', verbs_library_sources,
  # The structs of verbs overlay each other, as C allows.
  cpp_args: [version_argument, '-fno-strict-aliasing'],
  link_args: ['-Wl,--version-script=' + verbs_library_exports, '-Wl,-Bsymbolic', '-Wl,-z,defs'],
  link_depends: verbs_library_exports,
  dependencies: [
    os,
    dependency('libibverbs').partial_dependency(compile_args: true),
    dependency('librdmacm').partial_dependency(compile_args: true),
  ],
  override_options: ['optimization=2'],
  install: true,
  install_dir: verbs_library_folder)

subdir('report')
subdir('compare')
subdir('ctl')
subdir('exec')
subdir('fabric')

programs = []
foreach name : ['rnic', 'switch']
  programs += executable('spindrift-' + name, name + '_main.cpp',
    dependencies: daemon, override_options: cold_code, install: true)
endforeach
programs += executable('spindrift', 'spindrift_main.cpp', dependencies: [compare, ctl, exec, fabric], override_options: cold_code, install: true)
