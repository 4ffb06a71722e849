#include <lowprec/launch/cpu/transpose.hpp>  // This path was released, so it stays.
