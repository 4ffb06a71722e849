/// \file
/// Puts a CPU thread in the default floating-point environment for a while.
#pragma once

#include <lowprec/config.hpp>

#if !LOWPREC_DETAIL_X86 && !LOWPREC_DETAIL_ARM
#include <cfenv>
#endif

namespace lowprec::detail {

/// Rounds to nearest, keeps subnormals and traps nothing while it lives. Linking with -ffast-math,
/// or a framework's switch, may have set a thread otherwise.
class default_float_environment {
 public:
  default_float_environment(const default_float_environment&) = delete;
  default_float_environment& operator=(const default_float_environment&) = delete;

#if LOWPREC_DETAIL_X86
  default_float_environment() {
    asm volatile("stmxcsr %0" : "=m"(saved_));
    set(0x1F80);
  }
  ~default_float_environment() { set(saved_); }

 private:
  static void set(uint32_t control) { asm volatile("ldmxcsr %0" : : "m"(control) : "memory"); }
  uint32_t saved_ = 0;
#elif LOWPREC_DETAIL_ARM
  default_float_environment() {
    asm volatile("mrs %0, fpcr" : "=r"(saved_));
    set(0);
  }
  ~default_float_environment() { set(saved_); }

 private:
  static void set(uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }
  uint64_t saved_ = 0;
#else
  default_float_environment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~default_float_environment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

/// Calls `work` in the default environment. The call is kept a call, so that no float operation
/// can be moved to the other side of the switch.
template <class Work>
void in_default_float_environment(const Work& work) {
  const default_float_environment environment;
  [&]() __attribute__((noinline)) { work(); }
  ();
}

}  // namespace lowprec::detail
