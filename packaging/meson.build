# What `meson install` puts beside the program. See docs/installing.md.

data = get_option('datadir')
manual = data / 'doc/trainctl'
foreach folder : ['recipes', 'hparams', 'python']
  install_subdir('..' / folder, install_dir: data / 'trainctl', exclude_directories: '__pycache__')
endforeach
install_subdir('../docs', install_dir: manual)
install_data('../README.md', '../LICENSE', '../NOTICE', install_dir: manual)

# A wheel runs this one where pyarrow, whose libraries the other needs, is not installed.
no_parquet = static_library('no_parquet', no_parquet_sources, include_directories: includes, dependencies: libraries,
                            build_by_default: false)
executable('trainctl_without_parquet', commit, link_whole: cli, link_with: [parts, no_parquet], dependencies: libraries,
           include_directories: includes, build_by_default: false)

if not meson.can_run_host_binaries()
  subdir_done()
endif
foreach path, arguments : {
  data / 'trainctl/trainctl.schema.json': ['describe', '--schema'],
  data / 'bash-completion/completions/trainctl': ['completion', 'bash'],
  data / 'zsh/site-functions/_trainctl': ['completion', 'zsh'],
  get_option('mandir') / 'man1/trainctl.1': ['describe', '--man'],
}
  custom_target(fs.name(path) + ' for installing', output: fs.name(path), command: [program, arguments], capture: true,
                install: true, install_dir: fs.parent(path))
endforeach
