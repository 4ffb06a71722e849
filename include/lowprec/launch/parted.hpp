#include <lowprec/launch/cpu/parted.hpp>  // This path was released, so it stays.
