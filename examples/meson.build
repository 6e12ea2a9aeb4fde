# Users build these against an install. Here they are compiled for the warnings and for clang-tidy.
foreach name : ['aimd', 'round_robin']
  shared_module(name, name + '.cpp',
    name_prefix: '',
    cpp_args: '-DSPINDRIFT_ABI=unstamped',
    dependencies: [core.partial_dependency(includes: true, compile_args: true)],
    override_options: cold_code)
endforeach
