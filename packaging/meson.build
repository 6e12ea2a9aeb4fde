data_folder = get_option('datadir') / 'spindrift'
doc_folder = get_option('datadir') / 'doc' / 'spindrift'

install_subdir('../configs', install_dir: data_folder)
install_subdir('../examples', exclude_files: 'meson.build', install_dir: data_folder)
install_subdir('../docs', install_dir: doc_folder)
# The manual's links lead to them.
foreach folder : ['configs', 'examples']
  install_symlink(folder, pointing_to: '../../spindrift' / folder, install_dir: doc_folder)
endforeach
install_data('../README.md', '../CHANGELOG.md', '../LICENSE', install_dir: doc_folder)

foreach name, what : {'switch': 'switch', 'rnic': 'RNIC'}
  configure_file(
    input: 'daemon.service.in',
    output: 'spindrift-@0@@.service'.format(name),
    configuration: {'PROGRAM': 'spindrift-' + name, 'WHAT': what, 'BINDIR': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib/systemd/system')
endforeach

install_data('_spindrift', install_dir: get_option('datadir') / 'zsh/site-functions')
install_data('completion.bash', 'completion.bash', 'completion.bash',
  rename: ['spindrift', 'spindrift-switch', 'spindrift-rnic'],
  install_dir: get_option('datadir') / 'bash-completion/completions')

manual_pages = []
foreach command, summary : {
  'spindrift': 'run, compare and control RoCEv2 fabrics in user space',
  'spindrift run': 'run a whole fabric from one file',
  'spindrift compare': 'run a scenario with every combination of some values',
  'spindrift reproduce': 'hold the mechanisms against the claims of their papers',
  'spindrift explain': 'say where the time of a slow flow went',
  'spindrift ctl': 'show or change a running node',
  'spindrift top': 'show the rates and the load of a running node',
  'spindrift exec': 'run an unmodified verbs program on an RNIC',
  'spindrift probe': 'test two ports that are cabled together',
  'spindrift-switch': 'top-of-rack switch for RoCEv2, on DPDK',
  'spindrift-rnic': 'RDMA NIC in user space, on DPDK',
}
  page = command.replace(' ', '-') + '.1'
  manual_pages += custom_target(page,
    output: page,
    command: [find_program('help2man'), '--no-info', '--name', summary, '--version-string', meson.project_version(),
              '--source', 'Spindrift ' + meson.project_version(), '--include', files('manual.h2m'),
              '--output', '@OUTPUT@', 'apps' / command],
    depends: programs,
    install: true,
    install_dir: get_option('mandir') / 'man1')
endforeach

alias_target('installed', programs, verbs_library, clock_library, plugin_abi, manual_pages)
