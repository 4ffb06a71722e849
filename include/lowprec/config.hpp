/// \file
/// The one place that tests compilers and targets.
#pragma once

#if defined(__CUDACC_RTC__)
#include <cuda/std/cassert>
#include <cuda/std/cstddef>
#include <cuda/std/cstdint>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda/std/utility>
#define LOWPREC_DETAIL_HOSTED 0
#define LOWPREC_DETAIL_STD ::cuda::std
#else
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>
#define LOWPREC_DETAIL_HOSTED 1
#define LOWPREC_DETAIL_STD ::std
#endif

// NVRTC refuses a host function, even one that is never used, and lacks two of GCC's words.
#if defined(__CUDACC_RTC__)
#define LOWPREC_DETAIL_HOST __device__
#define LOWPREC_DETAIL_MEMCPY ::memcpy
#define LOWPREC_DETAIL_EXTENSION
#else
#define LOWPREC_DETAIL_HOST
#define LOWPREC_DETAIL_MEMCPY __builtin_memcpy
#define LOWPREC_DETAIL_EXTENSION __extension__
#endif

// The GPU being compiled for, such as 900; 0 in host code.
#if defined(__CUDA_ARCH__)
#define LOWPREC_DETAIL_GPU __CUDA_ARCH__
#define LOWPREC_DETAIL_UNROLL _Pragma("unroll")
#else
#define LOWPREC_DETAIL_GPU 0
#define LOWPREC_DETAIL_UNROLL
#endif

// For a loop over a tile's few blocks, whose values GCC would otherwise keep in memory.
#if defined(__CUDACC__)
#define LOWPREC_DETAIL_UNROLL_BLOCKS LOWPREC_DETAIL_UNROLL
#else
#define LOWPREC_DETAIL_UNROLL_BLOCKS _Pragma("GCC unroll 4")
#endif

// fp6 and fp4 conversions exist only on the `a` and `f` targets of sm_100 and later.
#if LOWPREC_DETAIL_GPU >= 1000 && defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
#define LOWPREC_DETAIL_GPU_FP4 1
#else
#define LOWPREC_DETAIL_GPU_FP4 0
#endif

// Stochastic conversions exist only on sm_100a and sm_103a.
#if LOWPREC_DETAIL_GPU && \
    (defined(__CUDA_ARCH_FEAT_SM100_ALL) || defined(__CUDA_ARCH_FEAT_SM103_ALL))
#define LOWPREC_DETAIL_GPU_STOCHASTIC 1
#else
#define LOWPREC_DETAIL_GPU_STOCHASTIC 0
#endif

// Clang's CUDA has `__ldg`, but none of its kin.
#if defined(__clang__) && defined(__CUDA__)
#define LOWPREC_DETAIL_CACHE_HINTS 0
#else
#define LOWPREC_DETAIL_CACHE_HINTS 1
#endif

// Clang's CUDA has an `fma`, `fmin` and `fmax` in double for every type with `numeric_limits`, and
// in device code they win a tie with ours. This attribute settles the tie first.
#if defined(__clang__) && defined(__CUDA__)
#define LOWPREC_DETAIL_PREFERRED                                                        \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wgcc-compat\"") \
      __attribute__((enable_if(true, ""))) _Pragma("clang diagnostic pop")
#else
#define LOWPREC_DETAIL_PREFERRED
#endif

#if defined(__CUDA_ARCH_LIST__)
#define LOWPREC_DETAIL_GPU_LIST __CUDA_ARCH_LIST__
#else
#define LOWPREC_DETAIL_GPU_LIST 0
#endif

#if defined(__x86_64__) && !LOWPREC_DETAIL_GPU
#define LOWPREC_DETAIL_X86 1
#else
#define LOWPREC_DETAIL_X86 0
#endif

#if defined(__GNUC__) && !defined(__clang__)
#define LOWPREC_DETAIL_GCC 1
#else
#define LOWPREC_DETAIL_GCC 0
#endif

#if defined(__aarch64__) && !LOWPREC_DETAIL_GPU
#define LOWPREC_DETAIL_ARM 1
#else
#define LOWPREC_DETAIL_ARM 0
#endif

// What the user's own flags let the host compiler assume: 0 for nothing, then AVX, AVX2, AVX-512.
#if defined(__AVX512F__)
#define LOWPREC_DETAIL_AVX 3
#elif defined(__AVX2__)
#define LOWPREC_DETAIL_AVX 2
#elif defined(__AVX__)
#define LOWPREC_DETAIL_AVX 1
#else
#define LOWPREC_DETAIL_AVX 0
#endif

#if defined(__FMA__)
#define LOWPREC_DETAIL_X86_FMA 1
#else
#define LOWPREC_DETAIL_X86_FMA 0
#endif

#define LOWPREC_DETAIL_TEXT(x) #x
#define LOWPREC_DETAIL_VALUE_TEXT(x) LOWPREC_DETAIL_TEXT(x)

/// \def LOWPREC_HOST_DEVICE
/// Marks an inline function or a template for both host and device code.
#if defined(__CUDACC__)
#define LOWPREC_DETAIL_CUDA 1
#define LOWPREC_HOST_DEVICE __host__ __device__
#else
#define LOWPREC_DETAIL_CUDA 0
// The tag keeps a linker from swapping in a copy that was built for another processor.
#define LOWPREC_HOST_DEVICE                                                \
  __attribute__((abi_tag("x" LOWPREC_DETAIL_VALUE_TEXT(LOWPREC_DETAIL_AVX) \
                             LOWPREC_DETAIL_VALUE_TEXT(LOWPREC_DETAIL_X86_FMA))))
#endif

// Thrust and CUB ask CUDA's copy of the standard library.
#if LOWPREC_DETAIL_CUDA && __has_include(<cuda/std/limits>)
#define LOWPREC_DETAIL_CUDA_STD 1
#else
#define LOWPREC_DETAIL_CUDA_STD 0
#endif

#if LOWPREC_DETAIL_HOSTED && __has_include(<library_types.h>)
#define LOWPREC_DETAIL_CUDA_LIBRARY_TYPES 1
#else
#define LOWPREC_DETAIL_CUDA_LIBRARY_TYPES 0
#endif

/// \def LOWPREC_INLINE
/// Marks a host and device function that must be inlined into a launcher's loop. Put it on rules
/// and on whatever they call: only inlined code takes on the instruction set of the loop.
#if defined(__clang__) || LOWPREC_DETAIL_GPU
#define LOWPREC_INLINE LOWPREC_HOST_DEVICE inline __attribute__((always_inline))
#define LOWPREC_DETAIL_HOST_INLINE __attribute__((always_inline))
// Clang flattens one level only, so the level below a loop must ask too.
#define LOWPREC_DETAIL_FLATTEN_AGAIN __attribute__((always_inline, flatten))
#else
// GCC flattens a loop to any depth, in half the time that forcing each level takes. Forcing only
// some is worse: it leaves calls to whatever is below a forced level.
#define LOWPREC_INLINE LOWPREC_HOST_DEVICE inline
#define LOWPREC_DETAIL_HOST_INLINE
#define LOWPREC_DETAIL_FLATTEN_AGAIN
#endif

/// \def LOWPREC_INLINE_LAMBDA
/// The same for a lambda, after its parameters: `[](auto& x) LOWPREC_INLINE_LAMBDA { ... }`.
#if defined(__clang__) || LOWPREC_DETAIL_GPU
#define LOWPREC_INLINE_LAMBDA __attribute__((always_inline))
#else
#define LOWPREC_INLINE_LAMBDA
#endif

// For rare work, which would otherwise be copied into every caller.
#define LOWPREC_DETAIL_OUT_OF_LINE LOWPREC_HOST_DEVICE __attribute__((noinline))

// The second lets an asm operand stay in memory. Given that choice, clang always takes it.
#if defined(__clang__)
#define LOWPREC_DETAIL_CLANG 1
#define LOWPREC_DETAIL_OR_MEMORY ""
#else
#define LOWPREC_DETAIL_CLANG 0
#define LOWPREC_DETAIL_OR_MEMORY "m"
#endif

#if defined(__cpp_exceptions) && LOWPREC_DETAIL_HOSTED
#define LOWPREC_DETAIL_EXCEPTIONS 1
#else
#define LOWPREC_DETAIL_EXCEPTIONS 0
#endif

#if defined(_OPENMP)
#define LOWPREC_DETAIL_OPENMP 1
#else
#define LOWPREC_DETAIL_OPENMP 0
#endif

// Precedes a host and device template that is also instantiated with host-only types.
#if defined(__NVCC__)
#define LOWPREC_DETAIL_ANY_CALLEE _Pragma("nv_exec_check_disable")
#else
#define LOWPREC_DETAIL_ANY_CALLEE
#endif

/// Low-precision arithmetic for host and device code.
namespace lowprec {

// NVRTC has no standard library, only CUDA's copy of it.
namespace stdx = LOWPREC_DETAIL_STD;

using stdx::int16_t;
using stdx::int32_t;
using stdx::int64_t;
using stdx::int8_t;
using stdx::size_t;
using stdx::uint16_t;
using stdx::uint32_t;
using stdx::uint64_t;
using stdx::uint8_t;

namespace detail {

inline constexpr int gpu_arch = LOWPREC_DETAIL_GPU;

template <class...>
inline constexpr bool never = false;

template <bool Condition>
using require = stdx::enable_if_t<Condition, int>;

template <class A, class B>
inline constexpr bool same = stdx::is_same_v<A, B>;

}  // namespace detail
}  // namespace lowprec
