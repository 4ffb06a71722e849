#include <lowprec/launch/cpu/float_environment.hpp>  // This path was released, so it stays.
