project('yaml-cpp', 'cpp', version: '0.8.0', default_options: ['cpp_std=c++17', 'warning_level=0', 'werror=false'])

sources = run_command('find', 'src', '-name', '*.cpp', check: true).stdout().split()
include = include_directories('include')
flags = ['-DYAML_CPP_STATIC_DEFINE']
# This version uses uint16_t without its header, which GCC 15 does not let pass.
library = static_library('yaml-cpp', sources, include_directories: include, cpp_args: flags + ['-include', 'cstdint'])
yaml_cpp_dep = declare_dependency(link_with: library, include_directories: include, compile_args: flags)
