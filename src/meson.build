sources = []
subdir('base')
subdir('config')
subdir('io')
subdir('text')
subdir('core')
subdir('kernels')
subdir('distributed')
subdir('nn')
subdir('models')
subdir('data')
subdir('optim')
subdir('checkpoint')
subdir('algorithms')
subdir('callbacks')
subdir('loggers')
subdir('parallel')
subdir('profiler')
subdir('train')
subdir('draft')
subdir('sweep')
subdir('report')
subdir('cli')

configure_file(output: 'version.h', configuration: {'TRAINCTL_VERSION': '"' + meson.project_version() + '"'})
script = fs.read('report/chart.js').replace('\nexport ', '\n')
script += fs.read('report/page.js').replace('import { Chart, numberText } from "./chart.js";', '')
configure_file(input: 'report/page_parts.h.in', output: 'page_parts.h', configuration: {'style': fs.read('report/page.css'), 'script': script})
includes = include_directories('.')

# These flags let loops with square roots and comparisons be vectorised. They change no result.
vector_flags = ['-O3', '-fno-math-errno', '-fno-trapping-math']
if get_option('b_sanitize').contains('address')
  # These checks, on every vector of an inner loop, make the longer tests several times slower. Bounds are still checked.
  vector_flags += ['-fno-sanitize-address-use-after-scope', '-fno-sanitize=null,alignment,pointer-overflow,object-size,vptr']
endif
kernels = static_library('kernels', kernel_sources, include_directories: includes, dependencies: libraries, cpp_args: vector_flags)
# c10d's headers need those of LibTorch's C++ front end, which no other file should reach.
c10d = static_library('c10d', 'distributed/backward.cpp', 'distributed/group.cpp', include_directories: includes,
                      dependencies: libraries, cpp_args: '-isystem' + torch_front_end)
# CUDA's headers go no further than this file either.
collectives = static_library('nccl', has_nccl ? 'distributed/nccl.cpp' : 'distributed/nccl_absent.cpp',
                             include_directories: includes, dependencies: libraries,
                             cpp_args: ['-isystem' + torch_front_end, nccl_args])
core = static_library('trainctl', sources, include_directories: includes, dependencies: libraries)
trainctl_dep = declare_dependency(link_with: [core, c10d, collectives, kernels], include_directories: includes, dependencies: libraries)
