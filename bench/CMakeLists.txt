lowprec_require(benchmark)

add_executable(bench_cpu cpu.cpp stream.cpp)
target_link_libraries(bench_cpu PRIVATE lowprec::optim benchmark::benchmark lowprec_threads lowprec_warnings)
set_source_files_properties(stream.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native")

if(CMAKE_CUDA_COMPILER)
  target_include_directories(bench_cpu SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(bench_cpu PRIVATE LOWPREC_BENCH_CUDA_HEADERS)

  add_library(bench_gpu_objects OBJECT gpu.cu)
  target_link_libraries(bench_gpu_objects PUBLIC lowprec::optim benchmark::benchmark lowprec_warnings)
  target_compile_options(bench_gpu_objects PRIVATE --no-compress)
  add_executable(bench_gpu)
  target_link_libraries(bench_gpu PRIVATE bench_gpu_objects CUDA::cudart_static)
  if(TARGET ptx_interpreter)
    # For rehearsing without a GPU. Its times mean nothing.
    add_executable(bench_gpu_interpreted EXCLUDE_FROM_ALL)
    target_link_libraries(bench_gpu_interpreted PRIVATE bench_gpu_objects ptx_interpreter)
  endif()
endif()
