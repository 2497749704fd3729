find_package(CLI11 REQUIRED)

# Objects, so that the tests can link the same launcher against the simulator.
add_library(anabranch_launcher OBJECT
  bench.cpp branch_fates.cpp doctor.cpp inspect.cpp job.cpp list_ops.cpp loading.cpp main.cpp npy.cpp
  output_folder.cpp plan_graph.cpp preview.cpp progress.cpp run.cpp)
target_sources(anabranch_launcher PRIVATE output_manifest.cpp report_file.cpp)
target_link_libraries(anabranch_launcher
  PUBLIC anabranch_preview anabranch_runtime anabranch_codegen ${ANABRANCH_LIBARCHIVE} TBB::tbb
  PRIVATE CLI11::CLI11)
target_compile_definitions(anabranch_launcher PRIVATE ANABRANCH_VERSION="${PROJECT_VERSION}")
if(ANABRANCH_WITH_CUDA)
  target_compile_definitions(anabranch_launcher PRIVATE ANABRANCH_WITH_CUDA)
endif()

add_executable(anabranch_cli)
set_target_properties(anabranch_cli PROPERTIES OUTPUT_NAME anabranch)
target_link_libraries(anabranch_cli PRIVATE anabranch_launcher anabranch)
