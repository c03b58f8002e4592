# It becomes a part of the simulated GPU's library, where trainctl finds it in place of libtrainctl_nccl.so.
simulated_nccl = static_library('simulated_nccl', 'backend.cpp', 'hung_gpu.cpp', include_directories: includes,
                                dependencies: torch, cpp_args: '-isystem' + torch_front_end,
                                override_options: ['optimization=0'], build_by_default: false)
