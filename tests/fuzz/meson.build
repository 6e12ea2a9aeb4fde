fuzz_support = declare_dependency(
  dependencies: [test_support, rnic_support],
  link_with: library('fuzz_support', files('forge.cpp', 'rnic_rig.cpp', 'target.cpp'),
    dependencies: [test_support, rnic_support],
    override_options: test_options,
    build_by_default: false))
switch_rig = suite_programs['switch'].extract_objects(switch_rig_source)
configs = declare_dependency(compile_args: '-DSPINDRIFT_CONFIGS="@0@"'.format(meson.project_source_root() / 'configs'))

fuzz_targets = []
foreach name, uses : {
  'frame': [],
  'switch': [switching],
  'rnic': [],
  'cm': [apps],
  'registration': [apps],
  'verbs_rings': [apps],
  'control': [apps],
  'files': [apps, configs],
}
  # Without libFuzzer a target has no `main`. It is then a library that nothing builds, for clang-tidy's sake.
  fuzz_targets += build_target(name, name + '.cpp',
    target_type: get_option('fuzzers') ? 'executable' : 'static_library',
    objects: name in ['switch', 'registration'] ? [switch_rig] : [],
    dependencies: [fuzz_support] + uses,
    link_args: '-fsanitize=fuzzer',
    override_options: test_options,
    build_by_default: false)
endforeach
alias_target('fuzzers', fuzz_targets)
