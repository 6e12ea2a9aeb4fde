verbs_server = declare_dependency(
  dependencies: [rnic, os],
  link_with: library('verbs_server',
    files(
      'service/channel.cpp',
      'service/cm_ids.cpp',
      'service/cm_ports.cpp',
      'service/connection.cpp',
      'service/process_memory.cpp',
      'service/queue_commands.cpp',
      'service/queues.cpp',
      'service/regions.cpp',
      'service/server.cpp',
      'service/session.cpp',
      'service/tap.cpp',
      'service/windows.cpp',
    ),
    dependencies: [rnic, os]))

# apps/ makes the library of these, so that it lies beside the program that preloads it.
verbs_library_exports = meson.current_source_dir() / 'library/exports.map'
verbs_library_sources = files(
  'library/address_handles.cpp',
  'library/cm_addresses.cpp',
  'library/cm_connections.cpp',
  'library/cm_ids.cpp',
  'library/cm_queues.cpp',
  'library/completions.cpp',
  'library/context.cpp',
  'library/device_files.cpp',
  'library/events.cpp',
  'library/forks.cpp',
  'library/loading.cpp',
  'library/memory.cpp',
  'library/multicast.cpp',
  'library/port_files.cpp',
  'library/posts.cpp',
  'library/qp_states.cpp',
  'library/queries.cpp',
  'library/queue_pairs.cpp',
  'library/refused.cpp',
  'library/shared_receive_queues.cpp',
  'library/sockets.cpp',
)

clock_library_exports = meson.current_source_dir() / 'clock/exports.map'
clock_library_sources = files(
  'clock/clocks.cpp',
  'clock/execs.cpp',
  'clock/restarts.cpp',
  'clock/signals.cpp',
  'clock/time.cpp',
  'clock/timers.cpp',
  'clock/waits.cpp',
)
