exec = declare_dependency(
  dependencies: daemon,
  link_with: library('exec',
    files('exec.cpp', 'sysfs.cpp'),
    cpp_args: '-DSPINDRIFT_LIBRARY_FROM_PROGRAMS="@0@"'.format('..' / verbs_library_folder),
    dependencies: daemon,
    override_options: cold_code))
