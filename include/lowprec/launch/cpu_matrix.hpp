#include <lowprec/launch/cpu/matrix.hpp>  // This path was released, so it stays.
