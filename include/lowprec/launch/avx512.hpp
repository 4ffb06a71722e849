#include <lowprec/launch/cpu/avx512.hpp>  // This path was released, so it stays.
