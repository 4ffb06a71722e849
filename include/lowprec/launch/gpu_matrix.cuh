#include <lowprec/launch/gpu/matrix.cuh>  // This path was released, so it stays.
