# clang's flags for the build that the unit tests and the fuzzers share. Paths are relative, for ccache's sake.
instrumentation = ['-fsanitize=fuzzer-no-link', '-pthread']
unchecked = run_command('realpath', '--relative-to', meson.project_build_root(), files('unchecked.txt'), check: true)
add_project_arguments(instrumentation, '-fsanitize-ignorelist=' + unchecked.stdout().strip(), language: 'cpp')

# Parsing the standard library again for each file would take a third of the time. meson's own precompiled headers are
# for one target each.
includes = []
foreach header : ['algorithm', 'any', 'array', 'atomic', 'chrono', 'cmath', 'deque', 'filesystem', 'functional', 'map',
                  'memory', 'mutex', 'optional', 'set', 'span', 'sstream', 'string', 'variant', 'vector']
  includes += ['-include', header]
endforeach
cpu_flags = []
foreach flag : run_command('pkg-config', '--cflags', 'libdpdk', check: true).stdout().split()
  cpu_flags += flag.startswith('-m') ? [flag] : []
endforeach
run_command(cpp.cmd_array()[-1], '-std=' + get_option('cpp_std'), '-O' + get_option('optimization'),
  '-fsanitize=' + get_option('b_sanitize'), instrumentation, '-D_GLIBCXX_ASSERTIONS', '-D_FILE_OFFSET_BITS=64',
  cpu_flags,
  includes, '-fpch-instantiate-templates', '-Xclang', '-fno-pch-timestamp',
  '-x', 'c++-header', '/dev/null', '-o', meson.project_build_root() / 'standard.pch',
  check: true)
dpdk_headers = declare_dependency(dependencies: dpdk_headers, compile_args: ['-include-pch', 'standard.pch'])
