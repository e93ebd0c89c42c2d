/* Vector types and CPU detection. The compiler flags of the including module pick the vector width. */
#ifndef CACHEFIT_VECTOR_H
#define CACHEFIT_VECTOR_H

#include <stdint.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define CF_INLINE static inline __attribute__((always_inline))

/* CPU detection */

#if defined(__x86_64__)
#define cf_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
#define cf_has_avx2_fma() (cf_has_avx2() && __builtin_cpu_supports("fma"))
#define cf_has_avx512() \
    (cf_has_avx2_fma() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") \
     && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
#else
#define cf_has_avx2() 0
#define cf_has_avx2_fma() 0
#define cf_has_avx512() 0
#endif

/* Defining CF_VECTOR_BYTES runs another width's code on this CPU, slowly: the way to test it. */
#ifndef CF_VECTOR_BYTES
#if defined(__AVX512F__)
#define CF_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define CF_VECTOR_BYTES 32
#else
#define CF_VECTOR_BYTES 16
#endif
#endif

/* Floating-point vectors: float32, or float64 when CF_DOUBLE is defined */

#ifdef CF_DOUBLE
typedef double cf_real;
#define cf_real_sqrt __builtin_sqrt
#else
typedef float cf_real;
#define cf_real_sqrt __builtin_sqrtf
#endif

#define CF_LANES ((int)(CF_VECTOR_BYTES / sizeof(cf_real)))
typedef cf_real cf_vec __attribute__((vector_size(CF_VECTOR_BYTES)));
typedef cf_real cf_unaligned_vec __attribute__((vector_size(CF_VECTOR_BYTES), aligned(1), may_alias));

CF_INLINE cf_vec cf_load(const cf_real *from) { return *(const cf_unaligned_vec *)from; }
CF_INLINE void cf_store(cf_real *to, cf_vec value) { *(cf_unaligned_vec *)to = value; }
CF_INLINE cf_vec cf_splat(cf_real value) { return value - (cf_vec){0}; }

CF_INLINE cf_vec cf_sqrt(cf_vec value) {
    cf_vec root;
    for (int lane = 0; lane < CF_LANES; lane++) root[lane] = cf_real_sqrt(value[lane]);
    return root;
}

#endif
