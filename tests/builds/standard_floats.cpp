// C++23's narrow floats follow the rules of lowprec's own. Compiling this is the test.
#if __has_include(<stdfloat>)
#include <stdfloat>
#endif

#include <lowprec/lowprec.hpp>

#if defined(__STDCPP_FLOAT16_T__) && defined(__STDCPP_BFLOAT16_T__)
namespace lp = lowprec;
using half = std::float16_t;
using brain = std::bfloat16_t;

static_assert(lp::cast<half>(1 + 3 * 0x1p-12F, lp::toward_zero) == 1);
static_assert(lp::cast<brain>(1 + 0x1p-12F, lp::toward_positive) == 1 + 0x1p-7F);
static_assert(lp::cast<half>(1e6, lp::nearest_even, lp::saturate) == 65504.0F);
static_assert(lp::cast<half>(1 + 0x1p-12F, lp::stochastic{0xC0000000}) > 1);
static_assert(lp::cast<std::float32_t>(1 + 0x1.8p-24, lp::toward_zero) == 1);
static_assert(lp::cast<lp::fp8_e4m3>(1.125F16).bits() == 0x39);

static_assert(std::is_convertible_v<lp::fp8_e4m3, half> && std::is_convertible_v<half, lp::fp16>);
static_assert(std::is_convertible_v<lp::bf16, std::float32_t> &&
              std::is_convertible_v<lp::bf16, brain>);
static_assert(!std::is_convertible_v<lp::bf16, half> && !std::is_convertible_v<half, lp::bf16>);
static_assert(!std::is_convertible_v<lp::fp16, brain>);
static_assert(static_cast<brain>(lp::fp16{257}) == 256.0F);

template <class A, class B>
constexpr bool meet = requires(A a, B b) {
  a + b;
}
|| requires(A a, B b) { a < b; };
static_assert(!meet<lp::bf16, half> && !meet<brain, lp::fp16> && meet<lp::bf16, std::float32_t>);
static_assert(lp::fp16{2048} + half{1} == 2048 && lp::fp8_e4m3{2} * brain{3} == 6);
static_assert(lp::fp16{1} < half{2} && fma(lp::fp16{1}, -60000.0F16, 70000) == 10000);
static_assert(lp::expansion<lp::fp16>{2048} + half{1} == 2049);

constexpr bool has_standard_floats = true;
#endif

#ifdef LOWPREC_TEST_STANDARD_FLOATS
static_assert(has_standard_floats);
#endif
