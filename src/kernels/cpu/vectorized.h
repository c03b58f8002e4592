#pragma once

/// Compiles a loop once for each instruction set. The best one is picked when the program loads, which is before
/// ThreadSanitizer is ready.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define TRAINCTL_VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define TRAINCTL_VECTORIZED
#endif
