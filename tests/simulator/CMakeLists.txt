# Link this in place of cudart, with CUDA_RUNTIME_LIBRARY None. See docs/simulator.md.
add_library(anabranch_simulator STATIC
  api_device.cpp
  api_graph.cpp
  api_kernel.cpp
  api_memory.cpp
  api_stream.cpp
  block_order.cpp
  collective_instructions.cpp
  conversion_instructions.cpp
  decoder.cpp
  device.cpp
  device_memory.cpp
  float_instructions.cpp
  graph.cpp
  integer_instructions.cpp
  interpreter.cpp
  memory_instructions.cpp
  module.cpp
  move_instructions.cpp
  pinned_memory.cpp
  ptx.cpp
  shared_memory.cpp
)
target_include_directories(anabranch_simulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
set_target_properties(anabranch_simulator PROPERTIES POSITION_INDEPENDENT_CODE ON)

# Optimised in every build type, since tests push whole images through it. Kernels can see neither
# errno nor floating-point flags, and preserving those stops the lane loops from vectorising.
target_compile_options(anabranch_simulator PRIVATE
  -O3 -g1 -fwrapv -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-semantic-interposition)

# The simulator runs where it is built. It stops at AVX2 because Valgrind does.
include(CheckCXXSourceRuns)
check_cxx_source_runs([[
  int main() {
    return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("bmi2"));
  }]] ANABRANCH_HOST_HAS_AVX2)
if(ANABRANCH_HOST_HAS_AVX2)
  target_compile_options(anabranch_simulator PRIVATE -march=x86-64-v3)
endif()

add_executable(simulator_tests
  tests/compiled_kernels.cu
  tests/execution_test.cpp
  tests/fault_test.cpp
  tests/harness.cpp
  tests/instruction_test.cpp
  tests/loop_test.cpp
  tests/runtime_test.cpp
)
set_target_properties(simulator_tests PROPERTIES CUDA_RUNTIME_LIBRARY None CUDA_ARCHITECTURES 75)
target_compile_options(simulator_tests PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--no-compress> $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
target_link_libraries(simulator_tests PRIVATE
  anabranch_simulator CUDA::nvrtc GTest::gtest_main)
gtest_discover_tests(simulator_tests)
