/// \file
/// What generic code knows of a SIMD back end: the leaves that it provides, and how to call them.
#pragma once

#include <lowprec/exact/instructions.hpp>

namespace lowprec::detail {

/// A back end is a template argument of `vec`, so argument-dependent lookup on a user's vector
/// searches this namespace. It must never hold a function.
namespace backends {

/// The back end of device code, portable CPU code and users' own vectors. The CPU launcher's
/// others give `width` lanes to an instruction. Narrowing, `round_to`, `tame_nans` and Philox
/// need more than a register, and take lengths that are a multiple of their `tile`.
struct lanewise {};

template <class Base>
struct parted;

}  // namespace backends

using backends::lanewise;
using backends::parted;

template <class Backend>
inline constexpr bool is_simd = !same<Backend, lanewise>;

/// Whether a run of `Lanes` 32-bit lanes is whole registers of a SIMD back end.
template <class Backend, int Lanes>
inline constexpr bool fills_registers = Lanes % Backend::width == 0;
template <int Lanes>
inline constexpr bool fills_registers<lanewise, Lanes> = false;
template <class Base, int Lanes>
inline constexpr bool fills_registers<parted<Base>, Lanes> = Lanes % (2 * Base::width) == 0;

/// Whether 32-bit lanes lie in pairs of registers, the even lanes in one and the odd in the next.
template <class Backend>
inline constexpr bool is_parted = false;
template <class Base>
inline constexpr bool is_parted<parted<Base>> = true;

/// Calls a back end's leaf on each run of `Step` lanes. Recursion unrolls it on any compiler.
LOWPREC_DETAIL_ANY_CALLEE
template <class Leaf, class Backend, int N, int Step, int At = 0, class... Arguments>
LOWPREC_INLINE void for_each_register(Arguments... arguments) {
  if constexpr (At < N) {
    Backend::run(Leaf{}, At, arguments...);
    for_each_register<Leaf, Backend, N, Step, At + Step>(arguments...);
  }
}

/// Tags for what a SIMD back end provides. Each `run(tag, at, ...)` starts at lane `at`.
namespace leaf {
struct broadcast {};
template <op Op>
struct apply {};
template <bool Left>
struct shift {};
template <int LaneBits, int Lanes>
struct copy {};
template <int LaneBits, bool Signed>
struct widen {};
template <int LaneBits>
struct narrow {};
template <class From>
struct to_floats {};
struct tame_nans {};
template <class To>
struct round_to {};
struct largest_word {};
struct any_negative {};
struct add_products {};
template <int Rounds>
struct philox {};
struct top_halves {};
// What `parted` needs of the back end below it.
struct shift_signed {};
struct join_halves {};
template <int Rounds>
struct philox_fields {};
}  // namespace leaf

/// Whether a back end has a conversion. Generic code stands in for those that it lacks.
template <class Backend, class Leaf, class = void>
inline constexpr bool converts = false;
template <class Backend, class Leaf>
inline constexpr bool converts<Backend, Leaf, decltype(Backend::run(Leaf{}, 0, nullptr, nullptr))> =
    true;

}  // namespace lowprec::detail
