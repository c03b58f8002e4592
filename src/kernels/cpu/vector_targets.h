#pragma once

// It comes before Highway's headers. Kernels keep vectors in arrays, which those of unknown length do not allow, and
// gain nothing from the variants of a width. GCC cannot even construct such an array for a variant of NEON.
#ifdef __aarch64__
#define HWY_COMPILE_ONLY_STATIC
#endif
#define HWY_DISABLED_TARGETS \
  (HWY_ALL_SVE | HWY_RVV | HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
