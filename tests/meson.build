catch2 = dependency('catch2-with-main', version: '>=3', include_type: 'system', allow_fallback: true, required: get_option('tests'))
if not catch2.found()
  subdir_done()
endif

unit_tests = executable(
  'unit_tests',
  files(
    'unit/algorithms_test.cpp',
    'unit/base_test.cpp',
    'unit/checkpoint_test.cpp',
    'unit/config_test.cpp',
    'unit/data_test.cpp',
    'unit/kernel_passes_test.cpp',
    'unit/kernel_products_test.cpp',
    'unit/kernel_updates_test.cpp',
    'unit/nn_test.cpp',
    'unit/optim_test.cpp',
    'unit/parallel_test.cpp',
    'unit/precision_test.cpp',
    'unit/text_test.cpp',
    'unit/train_test.cpp',
  ),
  dependencies: [trainctl_dep, catch2],
  cpp_args: '-DGOLDEN_DIR="@0@"'.format(meson.current_source_dir() / 'golden'),
  override_options: ['optimization=0', 'unity=off'],
  build_by_default: false,
)
test('unit', unit_tests, timeout: 600)

rank_tests = executable('rank_tests', 'unit/ranks_test.cpp', dependencies: [trainctl_dep, catch2],
                        override_options: ['optimization=0'], build_by_default: false)
test('ranks', rank_tests)

# Preloaded into a build without CUDA, it stands in for libtorch_cuda.
subdir('simulated_gpu')
subdir('simulated_nccl')
shared_module('simulated_gpu', simulated_gpu_sources, link_whole: simulated_nccl,
              dependencies: torch, override_options: ['optimization=1'],
              build_by_default: false)
