catch2 = dependency('catch2-with-main', version: '>=3', include_type: 'system', allow_fallback: true, required: get_option('tests'))
if not catch2.found()
  subdir_done()
endif

unit_tests = executable(
  'unit_tests',
  files(
    'algorithms/algorithms_test.cpp',
    'base/base_test.cpp',
    'checkpoint/checkpoint_test.cpp',
    'config/config_test.cpp',
    'data/box_annotations_test.cpp',
    'data/data_test.cpp',
    'data/dense_test.cpp',
    'io/drawing_test.cpp',
    'io/mask_test.cpp',
    'kernels/attention_test.cpp',
    'kernels/column_embedding_test.cpp',
    'kernels/frozen_linear_test.cpp',
    'kernels/image_kernels_test.cpp',
    'kernels/kernel_memory_test.cpp',
    'kernels/kernel_passes_test.cpp',
    'kernels/kernel_products_test.cpp',
    'kernels/kernel_updates_test.cpp',
    'kernels/matmul_test.cpp',
    'kernels/newton_schulz_test.cpp',
    'metrics/box_precision_test.cpp',
    'models/decoder_test.cpp',
    'models/encoder_test.cpp',
    'models/named_backbone_test.cpp',
    'nn/nn_test.cpp',
    'nn/frozen_prefix_test.cpp',
    'optim/optim_test.cpp',
    'parallel/parallel_test.cpp',
    'nn/precision_test.cpp',
    'text/text_test.cpp',
    'train/train_test.cpp',
  ),
  dependencies: [trainctl_dep, catch2],
  cpp_args: '-DGOLDEN_DIR="@0@"'.format(meson.current_source_dir() / 'golden'),
  override_options: ['optimization=0', 'unity=off'],
  build_by_default: false,
)
test('unit', unit_tests, timeout: 600)

rank_tests = executable('rank_tests', 'distributed/ranks_test.cpp', dependencies: [trainctl_dep, catch2],
                        override_options: ['optimization=0'], build_by_default: false)
test('ranks', rank_tests)

# pytest compares what it prints with jinja2, transformers and TRL.
text_parts = [parquet_readers]
foreach part : parts
  text_parts += part.name() in ['base', 'config', 'io', 'remote', 'text'] ? part : []
endforeach
executable('apply_template', 'text/apply_template.cpp', include_directories: includes, link_with: text_parts,
           dependencies: libraries, override_options: ['optimization=0'], build_by_default: false)

# Preloaded into a build without CUDA, it stands in for libtorch_cuda.
subdir('simulated_gpu')
subdir('simulated_nccl')
shared_module('simulated_gpu', simulated_gpu_sources, link_whole: simulated_nccl,
              dependencies: torch, override_options: ['optimization=1'],
              build_by_default: false)
