/// \file
/// CUDA's own types, by their bits. Only their names are needed here, so this includes none of
/// CUDA's headers, adds no operator to them, and is indifferent to PyTorch's macros.
#pragma once

#include <lowprec/vec/vec.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier)
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
struct __nv_fp8_e4m3;
struct __nv_fp8x2_e4m3;
struct __nv_fp8x4_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8x2_e5m2;
struct __nv_fp8x4_e5m2;
struct __nv_fp8_e8m0;
struct __nv_fp6_e2m3;
struct __nv_fp6_e3m2;
struct __nv_fp4_e2m1;
struct __nv_fp4x2_e2m1;
struct __nv_fp4x4_e2m1;
// NOLINTEND(bugprone-reserved-identifier)

namespace lowprec {

/// \cond
// clang-format off
template <> struct same_bits_as<__half> { using type = fp16; };
template <> struct same_bits_as<__half2> { using type = vec<fp16, 2>; };
template <> struct same_bits_as<__nv_bfloat16> { using type = bf16; };
template <> struct same_bits_as<__nv_bfloat162> { using type = vec<bf16, 2>; };
template <> struct same_bits_as<__nv_fp8_e4m3> { using type = fp8_e4m3; };
template <> struct same_bits_as<__nv_fp8x2_e4m3> { using type = vec<fp8_e4m3, 2>; };
template <> struct same_bits_as<__nv_fp8x4_e4m3> { using type = vec<fp8_e4m3, 4>; };
template <> struct same_bits_as<__nv_fp8_e5m2> { using type = fp8_e5m2; };
template <> struct same_bits_as<__nv_fp8x2_e5m2> { using type = vec<fp8_e5m2, 2>; };
template <> struct same_bits_as<__nv_fp8x4_e5m2> { using type = vec<fp8_e5m2, 4>; };
template <> struct same_bits_as<__nv_fp8_e8m0> { using type = e8m0; };
template <> struct same_bits_as<__nv_fp6_e2m3> { using type = fp6_e2m3; };
template <> struct same_bits_as<__nv_fp6_e3m2> { using type = fp6_e3m2; };
template <> struct same_bits_as<__nv_fp4_e2m1> { using type = fp4_e2m1; };
template <> struct same_bits_as<__nv_fp4x2_e2m1> { using type = vec<fp4_e2m1, 2>; };
template <> struct same_bits_as<__nv_fp4x4_e2m1> { using type = vec<fp4_e2m1, 4>; };
// clang-format on
/// \endcond

}  // namespace lowprec
