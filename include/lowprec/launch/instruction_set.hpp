#include <lowprec/launch/cpu/instruction_set.hpp>  // This path was released, so it stays.
