# A user's project. ROUTE says how it gets lowprec, and FROM where from.
cmake_minimum_required(VERSION 3.21)
project(consumer CXX)

if(ROUTE STREQUAL "subdirectory")
  add_subdirectory(${FROM} lowprec)
elseif(ROUTE STREQUAL "fetch")
  include(FetchContent)
  FetchContent_Declare(lowprec GIT_REPOSITORY ${FROM} GIT_TAG main)
  FetchContent_MakeAvailable(lowprec)
else()
  find_package(lowprec 0.1 CONFIG REQUIRED)
endif()

get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
if(CUDA IN_LIST languages OR DEFINED doctest_DIR OR TARGET number_tests)
  message(FATAL_ERROR "lowprec did more than provide its targets")
endif()

add_executable(consumer manual.cpp)
target_link_libraries(consumer PRIVATE lowprec::optim lowprec::lowprec)

# The manual's other programs. Each checks itself, and so fails the build if it is wrong.
foreach(program snippets own_storage own_optimizer)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE lowprec::optim)
  add_custom_command(TARGET ${program} POST_BUILD COMMAND ${program})
endforeach()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  set_target_properties(consumer PROPERTIES CUDA_ARCHITECTURES 90-virtual)
  target_sources(consumer PRIVATE gpu.cu)
endif()
