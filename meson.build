project('spindrift', 'cpp',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'optimization=3', 'debug=false', 'warning_level=2', 'default_library=static',
                    'b_staticpic=false'])

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wno-missing-field-initializers', '-Wnon-virtual-dtor',
  # Line tables are enough for perf and for backtraces, and compile much faster than full debug information.
  '-g1',
  # The virtual clock's results must not depend on whether the CPU fuses multiply and add.
  '-ffp-contract=off',
  # Packing a struct's fields into vectors makes wide loads wait for narrow stores, once for each packet.
  '-fno-tree-slp-vectorize',
  language: 'cpp')
if get_option('b_sanitize') != 'none'
  add_project_arguments('-fno-sanitize-recover=all', '-D_GLIBCXX_ASSERTIONS', language: 'cpp')
elif not get_option('debug')
  add_project_arguments('-DNDEBUG', language: 'cpp')
endif
if get_option('frame_pointers')
  add_project_arguments('-g2', '-fno-omit-frame-pointer', '-fno-optimize-sibling-calls',
                        cpp.get_supported_arguments('-mno-omit-leaf-frame-pointer'), language: 'cpp')
endif
if cpp.get_linker_id() == 'ld.bfd'
  add_project_link_arguments(cpp.get_supported_link_arguments('-fuse-ld=gold'), language: 'cpp')
endif

project_root = include_directories('.')
dpdk = dependency('libdpdk', version: '>=22.11', include_type: 'system')
dpdk_headers = dpdk.partial_dependency(compile_args: true, includes: true)
isal = dependency('libisal')
fmt = dependency('fmt')
boost_headers = dependency('boost', version: '>=1.81', include_type: 'system')

if get_option('fuzzers')
  subdir('tests/fuzz/instrumentation')
endif

# For libraries that no packet passes through: it halves their compile time.
cold_code = ['optimization=1']

subdir('common')
subdir('switch')
subdir('rnic_emu')
subdir('rnic_emu/verbs')
subdir('apps')
subdir('packaging')

if get_option('tests')
  subdir('examples')
  subdir('tests')
endif
