data_folder = get_option('datadir') / 'spindrift'
doc_folder = get_option('datadir') / 'doc' / 'spindrift'

install_subdir('../configs', install_dir: data_folder)
install_subdir('../examples', install_dir: data_folder)
install_subdir('../docs', install_dir: doc_folder)
install_data('../README.md', '../CHANGELOG.md', '../LICENSE', install_dir: doc_folder)

foreach name, what : {'switch': 'switch', 'rnic': 'RNIC'}
  configure_file(
    input: 'daemon.service.in',
    output: 'spindrift-@0@@.service'.format(name),
    configuration: {'PROGRAM': 'spindrift-' + name, 'WHAT': what, 'BINDIR': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib/systemd/system')
endforeach

# Each is made from what the programs print for --help.
from_help = []
foreach file, folder : {
  'spindrift.1': get_option('mandir') / 'man1',
  'spindrift-switch.1': get_option('mandir') / 'man1',
  'spindrift-rnic.1': get_option('mandir') / 'man1',
  'spindrift': get_option('datadir') / 'bash-completion/completions',
  'spindrift-switch': get_option('datadir') / 'bash-completion/completions',
  'spindrift-rnic': get_option('datadir') / 'bash-completion/completions',
  '_spindrift': get_option('datadir') / 'zsh/site-functions',
}
  from_help += custom_target(file + '-from-help',
    output: file,
    command: [find_program('python3'), '-B', files('from_help.py'), '@OUTPUT@', programs],
    depend_files: files('completion.py', 'help_text.py', 'manual.py'),
    install: true,
    install_dir: folder)
endforeach

alias_target('installed', programs, verbs_library, from_help)
