#include <lowprec/launch/cpu/loops.hpp>  // This path was released, so it stays.
