add_library(anabranch_backend_cpu STATIC executor.cpp host_compiler.cpp stopwatch.cpp)
target_sources(anabranch_backend_cpu PRIVATE thread_arena.cpp)
target_link_libraries(anabranch_backend_cpu
  PUBLIC anabranch_passes PRIVATE anabranch_codegen TBB::tbb ${CMAKE_DL_LIBS})
