gtest = [dependency('gtest_main'), dependency('gmock')]

# Test code gains nothing from -O3, and takes three times as long to compile with it.
test_options = ['optimization=1']

test_support = declare_dependency(
  dependencies: [core, gtest],
  link_with: library('test_support', files('support/capture_file.cpp', 'support/frames.cpp'),
    dependencies: [core, dependency('libpcap')],
    override_options: test_options))

# Each folder adds 'NAME': {'sources': ..., 'dependencies': ...}, which becomes build/tests/NAME_tests.
suites = {}
subdir('common')
subdir('switch')
subdir('rnic_emu')
subdir('apps')

suite_programs = {}
unit_tests = []
foreach name, suite : suites
  program = executable(name + '_tests', suite['sources'],
    dependencies: [test_support] + suite['dependencies'],
    override_options: test_options)
  test(name, program, protocol: 'gtest', timeout: 600)
  suite_programs += {name: program}
  unit_tests += program
endforeach
alias_target('unit_tests', unit_tests)

executable('write_opcode_capture', 'rnic_emu/write_opcode_capture.cpp',
  dependencies: [test_support, rnic_support],
  override_options: test_options)

subdir('bench')
subdir('doubles')
subdir('fuzz')
subdir('verbs')
