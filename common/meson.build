# The verbs library links it too.
os = declare_dependency(
  include_directories: project_root,
  link_with: library('os',
    files(
      'os/huge_heap.cpp',
      'os/local_socket.cpp',
      'os/memory_limit.cpp',
      'os/shared_memory.cpp',
    ),
    include_directories: project_root,
    pic: true))

icrc_sources = files('wire/crc32.cpp', 'wire/crc32_arm.cpp', 'wire/crc32_x86.cpp', 'wire/icrc.cpp')
wire = declare_dependency(
  include_directories: project_root,
  link_with: library('wire',
    icrc_sources,
    files(
      'wire/address.cpp',
      'wire/cm.cpp',
      'wire/icmp.cpp',
      'wire/icrc_patch.cpp',
      'wire/ip.cpp',
      'wire/roce_path.cpp',
    ),
    include_directories: project_root,
    dependencies: isal))

core = declare_dependency(
  dependencies: [wire, dpdk_headers],
  link_with: library('core',
    files(
      'core/engine.cpp',
      'core/heap_pool.cpp',
      'core/histogram.cpp',
      'core/hot_lines.cpp',
      'core/packet_pool.cpp',
      'core/random.cpp',
      'core/timer_queue.cpp',
      'net/control_frames.cpp',
      'net/group_message.cpp',
      'net/ip_interface.cpp',
      'net/neighbour_table.cpp',
      'net/pause.cpp',
    ),
    dependencies: [wire, dpdk_headers, boost_headers]))

plugin_kit = [find_program('python3'), '-B', files('../packaging/plugin_kit.py'), meson.project_version()]
plugin_abi = custom_target('plugin_abi',
  output: ['abi.cpp', 'spindrift.pc'],
  command: [plugin_kit, 'stamp', '@OUTPUT@', '@DEPFILE@'],
  depfile: 'abi.d',
  install: true,
  install_dir: [false, get_option('datadir') / 'pkgconfig'])
meson.add_install_script(plugin_kit, 'install', get_option('includedir') / 'spindrift')

config = declare_dependency(
  dependencies: core,
  link_with: library('config',
    plugin_abi[0],
    files(
      'config/document.cpp',
      'config/numerals.cpp',
      'config/quantity.cpp',
      'config/read_file.cpp',
      'config/section.cpp',
      'config/text.cpp',
      'config/text_lines.cpp',
      'config/toml.cpp',
      'config/unread.cpp',
      'config/value.cpp',
      'config/writer.cpp',
      'scheme/loader.cpp',
      'scheme/registry.cpp',
    ),
    dependencies: [core, fmt, boost_headers, dependency('dl'), dependency('tomlplusplus', include_type: 'system')],
    override_options: cold_code))

driver_uses = [config, os, dpdk.partial_dependency(link_args: true), fmt, dependency('libpcap'), dependency('threads')]
driver = declare_dependency(
  dependencies: core,
  link_with: [library('driver',
    files(
      'capture/capture.cpp',
      'capture/reader.cpp',
      'driver/dpdk/lanes.cpp',
      'driver/dpdk/lcore.cpp',
      'driver/dpdk/mempool.cpp',
      'driver/dpdk/port.cpp',
      'driver/fault.cpp',
      'driver/virtual/crew.cpp',
      'driver/virtual/partition.cpp',
      'driver/virtual/virtual_driver.cpp',
    ),
    dependencies: driver_uses),
  library('driver_control',
    files(
      'driver/dpdk/clock.cpp',
      'driver/dpdk/cpus.cpp',
      'driver/dpdk/device.cpp',
      'driver/dpdk/device_spec.cpp',
      'driver/dpdk/eal.cpp',
      'driver/dpdk/host_checks.cpp',
      'driver/dpdk/host_survey.cpp',
      'driver/dpdk/interrupt_pause.cpp',
      'driver/dpdk/live_driver.cpp',
      'driver/dpdk/memif_relay.cpp',
      'driver/dpdk/nic.cpp',
      'driver/dpdk/runtime.cpp',
      'driver/driver.cpp',
      'driver/replay/replay_driver.cpp',
    ),
    dependencies: driver_uses,
    override_options: cold_code)])
