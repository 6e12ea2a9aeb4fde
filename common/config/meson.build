config = declare_dependency(
  dependencies: core,
  link_with: library('config',
    files(
      'document.cpp',
      'numerals.cpp',
      'quantity.cpp',
      'read_file.cpp',
      'section.cpp',
      'text.cpp',
      'text_lines.cpp',
      'toml.cpp',
      'unread.cpp',
      'value.cpp',
      'writer.cpp',
    ),
    dependencies: [core, fmt, boost_headers, dependency('tomlplusplus', include_type: 'system')],
    override_options: cold_code))
