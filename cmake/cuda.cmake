# Sets ANABRANCH_WITH_CUDA, and enables the language, if a CUDA Toolkit that is new enough is found.
option(ANABRANCH_CUDA "Build the CUDA backend if there is a CUDA Toolkit" ON)

# A validator for find_program: nvcc rejects host compilers that are newer than it supports.
function(anabranch_check_host_compiler is_valid compiler)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${compiler} -std=c++20 -E -x cu /dev/null
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${is_valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the oldest supported architecture, whose PTX the driver compiles for later ones.
# A driver that is older than the toolkit cannot do that, so binaries are added for this machine's
# GPUs and, in a wheel, for every major architecture.
function(anabranch_select_architectures result)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE supported)
  string(REGEX MATCHALL "[0-9]+" supported "${supported}")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE present ERROR_QUIET)
  string(REPLACE "." "" present "${present}")
  string(REGEX MATCHALL "[0-9]+" present "${present}")
  set(${result} 75)
  foreach(architecture IN LISTS supported)
    if(architecture GREATER 75 AND (architecture IN_LIST present OR (SKBUILD AND architecture MATCHES "0$")))
      list(APPEND ${result} ${architecture}-real)
    endif()
  endforeach()
  return(PROPAGATE ${result})
endfunction()

set(ANABRANCH_WITH_CUDA OFF)
if(ANABRANCH_CUDA)
  # The runtime's library API, which loads what NVRTC compiles, arrived in 12.8.
  find_package(CUDAToolkit 12.8 QUIET)
endif()

if(ANABRANCH_CUDA AND CUDAToolkit_FOUND)
  set(ANABRANCH_WITH_CUDA ON)
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  if(NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
    find_program(CMAKE_CUDA_HOST_COMPILER NAMES g++ g++-15 g++-14 g++-13 g++-12 g++-11
      VALIDATOR anabranch_check_host_compiler)
    if(NOT CMAKE_CUDA_HOST_COMPILER)
      message(FATAL_ERROR "nvcc ${CUDAToolkit_VERSION} supports no g++ on PATH as its host compiler. "
        "Install an older GCC, set CUDAHOSTCXX to one, or configure with -DANABRANCH_CUDA=OFF.")
    endif()
  endif()
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    anabranch_select_architectures(CMAKE_CUDA_ARCHITECTURES)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  # Each executable chooses its runtime: the real one, or the tests' simulator.
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  # These directories hold the libstdc++ of nvcc's host compiler, which is older than ours.
  set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES "")
  message(STATUS "Anabranch: building with CUDA ${CUDAToolkit_VERSION}")
else()
  message(STATUS "Anabranch: building for the CPU only, without the CUDA Toolkit (12.8 or later)")
endif()
