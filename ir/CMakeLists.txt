add_library(anabranch_ir STATIC
  batch.cpp buffer_pool.cpp builder.cpp callback.cpp evaluate.cpp executor.cpp files.cpp
  interpreter.cpp meter.cpp op.cpp output_types.cpp parse.cpp print.cpp stats.cpp type.cpp verify.cpp)
target_compile_features(anabranch_ir PUBLIC cxx_std_23)
target_include_directories(anabranch_ir PUBLIC ${PROJECT_SOURCE_DIR})

# NVTX is only headers, which load a profiler's library if one is attached.
if(ANABRANCH_WITH_CUDA)
  target_include_directories(anabranch_ir SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
target_link_libraries(anabranch_ir PRIVATE ${CMAKE_DL_LIBS})
