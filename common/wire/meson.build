wire = declare_dependency(
  include_directories: project_root,
  link_with: library('wire',
    files('address.cpp', 'cm.cpp', 'crc32.cpp', 'crc32_folding.cpp', 'icmp.cpp', 'icrc.cpp', 'icrc_patch.cpp', 'ip.cpp', 'roce_path.cpp'),
    include_directories: project_root,
    dependencies: isal))
