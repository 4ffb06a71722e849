lowprec_require(benchmark)

add_executable(bench_cpu cpu.cpp stream.cpp)
target_link_libraries(bench_cpu PRIVATE lowprec::optim benchmark::benchmark lowprec_threads lowprec_warnings)
set_source_files_properties(stream.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native")

if(CMAKE_CUDA_COMPILER)
  target_include_directories(bench_cpu SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(bench_cpu PRIVATE LOWPREC_BENCH_CUDA_HEADERS)

  foreach(name gpu gpu_sweep)
    add_library(bench_${name}_objects OBJECT ${name}.cu)
    target_link_libraries(bench_${name}_objects PUBLIC lowprec::optim benchmark::benchmark lowprec_warnings)
    target_compile_options(bench_${name}_objects PRIVATE --no-compress)
    add_executable(bench_${name})
    target_link_libraries(bench_${name} PRIVATE bench_${name}_objects CUDA::cudart_static)
    if(TARGET ptx_interpreter)
      # For rehearsing without a GPU. Its times mean nothing.
      add_executable(bench_${name}_interpreted EXCLUDE_FROM_ALL)
      target_link_libraries(bench_${name}_interpreted PRIVATE bench_${name}_objects ptx_interpreter)
    endif()
  endforeach()
endif()
