#include <lowprec/launch/gpu/tuning.hpp>  // This path was released, so it stays.
