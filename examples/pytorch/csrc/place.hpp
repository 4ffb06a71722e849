// Where work runs, and the launcher for it in a file that has included one.
#pragma once

#include <lowprec/config.hpp>
#include <type_traits>

namespace lowprec_torch {

namespace lp = lowprec;

struct place {
  int threads = 0;
  void* stream = nullptr;
};

template <class Launcher, class = void>
inline constexpr bool has_stream = false;
template <class Launcher>
inline constexpr bool has_stream<Launcher, decltype(void(&Launcher::stream))> = true;

template <class Launcher>
Launcher launcher_at(place where) {
  Launcher launcher;
  if constexpr (has_stream<Launcher>) {
    launcher.stream = static_cast<decltype(launcher.stream)>(where.stream);
  } else {
    launcher.threads = where.threads;
  }
  return launcher;
}

}  // namespace lowprec_torch
