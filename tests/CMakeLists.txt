find_package(GTest REQUIRED)
include(GoogleTest)
include_directories(${PROJECT_SOURCE_DIR})

if(ANABRANCH_WITH_CUDA)
  add_subdirectory(simulator)
  # Link this in place of `anabranch` to run the CUDA backend on the simulator.
  add_library(anabranch_simulated_cuda INTERFACE)
  target_link_libraries(anabranch_simulated_cuda INTERFACE
    anabranch_runtime anabranch_backend_cuda anabranch_kernels anabranch_simulator)

  add_executable(anabranch_simulated)
  target_link_libraries(anabranch_simulated PRIVATE anabranch_launcher anabranch_simulated_cuda)
  # What a profiler would attach to receive NVTX ranges.
  add_library(nvtx_listener MODULE nvtx_listener.cpp)
  set_target_properties(nvtx_listener PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  target_include_directories(nvtx_listener SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  if(ANABRANCH_NVJPEG_INCLUDE_DIR)
    add_subdirectory(fake_nvjpeg)
    # The launcher as it is built where there is no nvjpeg.h.
    add_executable(anabranch_without_nvjpeg ${PROJECT_SOURCE_DIR}/backend_cuda/no_nvjpeg.cpp)
    target_link_libraries(anabranch_without_nvjpeg PRIVATE anabranch_launcher anabranch_simulated_cuda)
  endif()
endif()

# The launcher as it is built where there is no jpegint.h.
add_executable(anabranch_without_jpegint ${PROJECT_SOURCE_DIR}/runtime/decode/no_mcu_hook.cpp)
target_link_libraries(anabranch_without_jpegint PRIVATE anabranch_launcher anabranch)

add_library(test_support STATIC random_spec.cpp support.cpp)
target_link_libraries(test_support PUBLIC anabranch_ops GTest::gmock GTest::gtest_main)

# The tests keep their compiled kernels to themselves.
set(properties ENVIRONMENT ANABRANCH_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache TIMEOUT 300)

add_executable(compiler_tests
  compiler/errors_test.cpp compiler/language_test.cpp compiler/passes_test.cpp
  compiler/plan_test.cpp compiler/random_test.cpp compiler/text_test.cpp)
target_link_libraries(compiler_tests PRIVATE test_support anabranch_codegen)
gtest_discover_tests(compiler_tests PROPERTIES ${properties})

# One body for every device, linked against the real CUDA runtime and against the simulator.
add_library(device_test_objects OBJECT
  devices/arithmetic_test.cpp devices/branches_test.cpp devices/compounds_test.cpp
  devices/draws_test.cpp devices/failures_test.cpp devices/functions_test.cpp
  devices/host_test.cpp devices/loader_test.cpp devices/loops_test.cpp devices/ops_test.cpp devices/outcomes_test.cpp devices/ragged_test.cpp
  devices/random_test.cpp devices/recipes_test.cpp)
target_sources(device_test_objects PRIVATE devices/cpu_quota_test.cpp devices/ranks_test.cpp)
target_link_libraries(device_test_objects PUBLIC test_support anabranch_runtime PNG::PNG)

add_executable(device_tests)
target_link_libraries(device_tests PRIVATE device_test_objects anabranch)
gtest_discover_tests(device_tests NO_PRETTY_VALUES PROPERTIES ${properties})

if(ANABRANCH_WITH_CUDA)
  add_executable(device_tests_simulated devices/counters_test.cpp)
  target_link_libraries(device_tests_simulated PRIVATE device_test_objects anabranch_simulated_cuda)
  gtest_discover_tests(device_tests_simulated NO_PRETTY_VALUES TEST_PREFIX simulated.
    TEST_FILTER */cuda_*:Counters.* PROPERTIES ${properties})
endif()

add_subdirectory(fuzz)
