/// \file
/// The version. The build and the packages read it from here.
#pragma once

#define LOWPREC_VERSION_MAJOR 0  ///< The first number.
#define LOWPREC_VERSION_MINOR 1  ///< The second.
#define LOWPREC_VERSION_PATCH 0  ///< The third.
