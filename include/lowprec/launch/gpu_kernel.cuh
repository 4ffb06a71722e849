#include <lowprec/launch/gpu/kernel.cuh>  // This path was released, so it stays.
