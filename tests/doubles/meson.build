# Preloaded into a program, each turns DPDK's null devices into something else.
double_uses = [dpdk.partial_dependency(compile_args: true, includes: true, link_args: true), dependency('dl')]
shared_module('nic_double', 'nic_calls.cpp', 'nic_model.cpp',
  name_prefix: '',
  include_directories: project_root,
  dependencies: double_uses,
  override_options: test_options)
foreach name : ['mirror', 'script']
  shared_module(name, name + '.cpp', icrc_sources,
    name_prefix: '',
    include_directories: project_root,
    gnu_symbol_visibility: 'hidden',
    dependencies: [double_uses, isal])
endforeach
