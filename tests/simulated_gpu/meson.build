simulated_gpu_sources = files('attention.cpp', 'driver.cpp', 'norms.cpp', 'operators.cpp')
