# Settings for lowprec's own programs. None of them reaches a project that uses it.

option(LOWPREC_USE_CUDA "Build the CUDA parts if nvcc is there" ON)
option(LOWPREC_WARNINGS_AS_ERRORS "Fail on any warning" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(LOWPREC_USE_CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    unset(CMAKE_CUDA_COMPILER CACHE) # It may have been installed since the last look.
  endif()
  include(CheckLanguage)
  check_language(CUDA)
else()
  set(CMAKE_CUDA_COMPILER "") # Hides one that the cache has.
endif()
if(CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75-virtual 90)
  endif()
  set(CMAKE_CUDA_STANDARD 17)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()
find_package(OpenMP QUIET COMPONENTS CXX)

add_library(lowprec_warnings INTERFACE)
target_compile_options(lowprec_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
if(LOWPREC_WARNINGS_AS_ERRORS)
  target_compile_options(lowprec_warnings INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()

# OpenMP if it is there, for the host code of CUDA files too.
add_library(lowprec_threads INTERFACE)
if(OpenMP_CXX_FOUND)
  target_link_libraries(lowprec_threads INTERFACE OpenMP::OpenMP_CXX)
  target_compile_options(lowprec_threads INTERFACE
    $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${OpenMP_CXX_FLAGS}>)
endif()
