project('trainctl', 'cpp', version: '0.1.0', license: 'Apache-2.0', meson_version: '>=1.1',
        default_options: ['cpp_std=c++20', 'buildtype=release', 'optimization=2', 'warning_level=2', 'default_library=static',
                          'unity=on', 'unity_size=20'])

cpp = meson.get_compiler('cpp')
fs = import('fs')

add_project_arguments(
  # Designated initialisers leave members out on purpose.
  '-Wno-missing-field-initializers',
  # Keeps inline code from oneDNN's and fmt's headers apart from the copies, of other versions, inside LibTorch.
  '-fvisibility=hidden', '-fvisibility-inlines-hidden',
  language: 'cpp',
)
# Constructors then leave padding alone, which the test for members that `describe` forgets relies on.
add_project_arguments(cpp.get_supported_arguments('-flifetime-dse=1'), language: 'cpp')

# LibTorch

torch_root = get_option('libtorch') == '' ? '' : fs.expanduser(get_option('libtorch'))
if torch_root != '' and not fs.is_absolute(torch_root)
  torch_root = meson.project_source_root() / torch_root
endif
if torch_root != '' and not fs.is_file(torch_root / 'include/ATen/ATen.h')
  error(f'-Dlibtorch: @torch_root@ has no include/ATen/ATen.h; name the folder of a LibTorch')
endif
torch_lib_dirs = torch_root == '' ? [] : [torch_root / 'lib']
torch_args = torch_root == '' ? [] : ['-isystem', torch_root / 'include']
if not cpp.has_header('gloo/context.h', args: torch_args)
  torch_args += ['-isystem', meson.project_source_root() / 'src/distributed/gloo_declarations']
endif
torch_front_end = (torch_root == '' ? '/usr' : torch_root) / 'include/torch/csrc/api/include'
torch = declare_dependency(
  # LibTorch is built with NDEBUG, and some of its classes have other members without it.
  compile_args: [torch_args, '-DNDEBUG', '-DUSE_DISTRIBUTED', '-DUSE_C10D_GLOO'],
  dependencies: [cpp.find_library('torch_cpu', dirs: torch_lib_dirs), cpp.find_library('c10', dirs: torch_lib_dirs)],
)

# CUDA. The program loads libtorch_cuda when it finds a driver, so only the module for NCCL links it.

nccl_args = []
has_nccl = false
if torch_root != '' and fs.is_file(torch_root / 'lib/libtorch_cuda.so')
  torch_cuda = [cpp.find_library('torch_cuda', dirs: torch_lib_dirs), cpp.find_library('c10_cuda', dirs: torch_lib_dirs)]
  # Where conda and PyTorch's wheels put CUDA's headers. NVIDIA's installer comes last, as its version may differ.
  folders = [torch_root / 'targets/x86_64-linux/include']
  foreach package : ['cu13', 'cuda_runtime', 'cuda_nvcc', 'cuda_cccl', 'cublas', 'cusolver', 'cusparse', 'nccl']
    folders += torch_root / '../nvidia' / package / 'include'
  endforeach
  foreach folder : folders + ['/usr/local/cuda/include']
    nccl_args += fs.is_dir(folder) ? ['-isystem' + folder] : []
  endforeach
  nccl_args += '-DUSE_C10D_NCCL'
  # The newest LibTorch has only this backend. `__has_include` could find the older one in another LibTorch.
  if not fs.is_file(torch_root / 'include/torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp')
    nccl_args += '-DTRAINCTL_NCCL2'
  endif
  has_nccl = cpp.check_header('torch/csrc/distributed/c10d/NCCLUtils.hpp', args: [torch_args, nccl_args], required: get_option('nccl'))
endif

# Optional libraries. The AWS SDK's pkg-config files carry flags that would break the build, so it is found by name.

onednn = cpp.find_library('dnnl', has_headers: 'oneapi/dnnl/dnnl.hpp', required: get_option('onednn'))
s3 = [cpp.find_library('aws-cpp-sdk-s3', has_headers: 'aws/s3/S3_EXPORTS.h', required: get_option('s3'))]
parquet = dependency('parquet', version: '>=20', include_type: 'system', required: get_option('parquet'))
has_s3 = s3[0].found()
if has_s3
  s3 += [cpp.find_library('aws-cpp-sdk-core'), cpp.find_library('aws-crt-cpp')]
endif

# Libraries that the system must have, and those that subprojects/ can build when it does not.

libraries = [torch, onednn, s3, dependency('threads'), dependency('dl'), dependency('openmp'), dependency('iconv')]
foreach name : ['zlib', 'libarchive', 'libcrypto', 'libxxhash', 'nlohmann_json', 'simdjson', 'libutf8proc', 'oniguruma', 'libpng', 'libwebp', 'libwebpdemux',
                'libtiff-4', 'expat', 'libmagic']
  libraries += dependency(name, include_type: 'system')
endforeach
libraries += dependency('libhwy', version: '>=1.3', include_type: 'system')
libraries += dependency('libturbojpeg', version: '>=3', include_type: 'system')
libraries += cpp.find_library('crc32c', has_headers: 'crc32c/crc32c.h')
cpp.has_header('fast_float/fast_float.h', required: true)
libraries += dependency('libcurl', version: '>=7.87', include_type: 'system')
foreach name, version : {'yaml-cpp': '>=0.8', 'spdlog': '>=1.12', 'CLI11': '>=2.4'}
  libraries += dependency(name, version: version, include_type: 'system', allow_fallback: true)
endforeach

subdir('src')

# CUDA's headers and libraries go no further than this module.
nccl_module = []
if has_nccl
  nccl_module = shared_module('trainctl_nccl', nccl_sources, include_directories: includes,
                              dependencies: [torch, torch_cuda], cpp_args: [light, '-isystem' + torch_front_end, nccl_args],
                              install: true, install_dir: 'lib/trainctl', install_rpath: ':'.join(torch_lib_dirs))
endif

# It is written again when a commit is made or the code changes, so a build that has nothing to do stays silent.
git = find_program('git', required: false)
git_log = git.found() ? run_command(git, 'rev-parse', '--git-path', 'logs/HEAD', check: false).stdout().strip() : ''
commit = custom_target('commit', output: 'commit.cpp', command: find_program('tools/helpers/write_commit'), capture: true,
                       depends: [parts, cli], depend_files: git_log != '' and fs.is_file(git_log) ? git_log : [])
program = executable('trainctl', commit, link_whole: cli, link_depends: nccl_module, dependencies: trainctl_dep, install: true,
                     install_rpath: ':'.join(torch_lib_dirs))
subdir('packaging')
subdir('tests')
