configure_file(output: 'version.h', configuration: {'TRAINCTL_VERSION': '"' + meson.project_version() + '"'})
includes = include_directories('.')

# These flags let loops with square roots and comparisons be vectorised. They change no result.
vector_flags = ['-O3', '-fno-math-errno', '-fno-trapping-math']
if get_option('b_sanitize').contains('address')
  # These checks, on every vector of an inner loop, make the longer tests several times slower. Bounds are still checked.
  vector_flags += ['-fno-sanitize-address-use-after-scope', '-fno-sanitize=null,alignment,pointer-overflow,object-size,vptr']
endif

# The folders that loop over data are optimised in full. The others run once a step at most, and build faster without.
light = get_option('optimization') == '2' ? ['-O1'] : []
folder_flags = {
  'base': [],
  'config': light,
  'io': [],
  'remote': light,
  'text': [],
  'core': [],
  'kernels': vector_flags,
  'distributed': light,
  'nn': [],
  'metrics': [],
  'data': [],
  'models': light,
  'objectives': light,
  'optim': [],
  'checkpoint': light,
  'algorithms': [],
  'callbacks': light,
  'loggers': light,
  'parallel': light,
  'profiler': light,
  'recipe': light,
  'train': light,
  'inference': light,
  'export': light,
  'draft': light,
  'sweep': light,
  'report': light,
}

# Highway compiles these once for each instruction set by including them again, so each is a unit of its own.
highway_sources = []
c10d_sources = []
nccl_sources = []
parquet_sources = []
no_parquet_sources = []

# A library for each folder, so that a unity build joins only files of one folder.
parts = []
foreach folder, flags : folder_flags
  sources = []
  subdir(folder)
  parts += static_library(folder, sources, include_directories: includes, dependencies: libraries, cpp_args: flags)
endforeach
parts += static_library('highway', highway_sources, include_directories: includes, dependencies: libraries,
                        cpp_args: vector_flags, override_options: ['unity=off'])
# c10d's headers need those of LibTorch's C++ front end, which no other file should reach.
parts += static_library('c10d', c10d_sources, include_directories: includes,
                        dependencies: libraries, cpp_args: [light, '-isystem' + torch_front_end])
parquet_readers = static_library('parquet_readers', parquet.found() ? parquet_sources : no_parquet_sources,
                                 include_directories: includes, dependencies: [libraries, parquet])
trainctl_dep = declare_dependency(link_with: [parts, parquet_readers], include_directories: includes, dependencies: libraries)

sources = []
subdir('cli')
cli = static_library('cli', sources, include_directories: includes, dependencies: libraries, cpp_args: light)
