# The preludes of emitted code, as text.
add_library(anabranch_preludes STATIC)
anabranch_embed(anabranch_preludes arithmetic ${PROJECT_SOURCE_DIR}/ir/arithmetic.h)
foreach(name abi memory block warp lanes lane_memory resample)
  anabranch_embed(anabranch_preludes ${name} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.h)
endforeach()

if(ANABRANCH_WITH_CUDA)
  add_library(anabranch_kernels STATIC compact.cu lap.cu split.cu)
  target_include_directories(anabranch_kernels PUBLIC ${PROJECT_SOURCE_DIR})
  target_include_directories(anabranch_kernels SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  if(ANABRANCH_TESTS)
    # The simulator reads the PTX out of the binary.
    target_compile_options(anabranch_kernels PRIVATE --no-compress)
  endif()
endif()
