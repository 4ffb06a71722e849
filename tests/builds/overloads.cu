// In device code, an unqualified call must reach lowprec's function and not one of the compiler's.
#include <lowprec/lowprec.hpp>
#include <type_traits>

namespace lp = lowprec;

template <class T>
__global__ void keeps_its_type(T* x) {
  static_assert(std::is_same_v<decltype(fma(x[0], x[1], x[2])), T>);
  static_assert(std::is_same_v<decltype(fma(2, x[1], x[2])), T>);
  static_assert(std::is_same_v<decltype(fmin(x[0], x[1])), T>);
  static_assert(std::is_same_v<decltype(fmax(x[0], x[1])), T>);
  static_assert(std::is_same_v<decltype(fmin(x[0], 2)), T>);
  static_assert(std::is_same_v<decltype(fmax(2, x[1])), T>);
  static_assert(std::is_same_v<decltype(copysign(x[0], x[1])), T>);
  x[0] = fma(fmin(x[0], 2), fmax(2, x[1]), x[2]);
}

template __global__ void keeps_its_type(lp::bf16*);
template __global__ void keeps_its_type(lp::vec<lp::bf16, 8>*);
template __global__ void keeps_its_type(lp::vec<float, 8>*);

__global__ void mixes_with_float(const lp::bf16* x, float* y) {
  static_assert(std::is_same_v<decltype(fma(x[0], y[0], y[1])), float>);
  y[0] = fma(x[0], y[0], y[1]);
}
