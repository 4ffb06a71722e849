#include <lowprec/launch/cpu/lanes.hpp>  // This path was released, so it stays.
