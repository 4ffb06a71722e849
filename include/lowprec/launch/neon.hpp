#include <lowprec/launch/cpu/neon.hpp>  // This path was released, so it stays.
