project('spdlog', 'cpp', version: '1.17.0')

# Used as headers only: one file includes it.
spdlog_dep = declare_dependency(include_directories: 'include', dependencies: dependency('threads'))
