#include <lowprec/launch/cpu/avx2.hpp>  // This path was released, so it stays.
