add_library(anabranch_runtime STATIC arm_counts.cpp collate.cpp device.cpp handover.cpp report.cpp)
target_link_libraries(anabranch_runtime
  PUBLIC anabranch_ops anabranch_passes PRIVATE anabranch_backend_cpu TBB::tbb)

add_subdirectory(decode)
add_subdirectory(preview)

find_package(simdjson REQUIRED)
find_package(Threads REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
target_sources(anabranch_runtime PRIVATE
  batch_maker.cpp loader.cpp prefetcher.cpp ranks.cpp sampler.cpp source.cpp source_spec.cpp
  sources/arrays.cpp sources/coco.cpp sources/coco_mask.cpp sources/csv.cpp sources/image_folder.cpp
  sources/json_lines.cpp sources/manifest.cpp sources/npy_columns.cpp sources/table.cpp
  sources/web_dataset.cpp)
target_sources(anabranch_runtime PRIVATE
  cpu_quota.cpp sources/file_version.cpp sources/mapped_file.cpp sources/shard_patterns.cpp
  sources/coco_joints.cpp sources/totals_row.cpp)
target_link_libraries(anabranch_runtime
  PRIVATE ${ANABRANCH_LIBARCHIVE} simdjson::simdjson Threads::Threads ${CSV_LIBRARY})

# What programs link: the runtime with the real CUDA runtime, which loads without a driver.
add_library(anabranch INTERFACE)
add_library(anabranch::anabranch ALIAS anabranch)
target_link_libraries(anabranch INTERFACE anabranch_runtime)

if(ANABRANCH_WITH_CUDA)
  target_compile_definitions(anabranch_runtime PRIVATE ANABRANCH_WITH_CUDA)
  target_link_libraries(anabranch_runtime PRIVATE anabranch_backend_cuda)
  target_link_libraries(anabranch INTERFACE anabranch_backend_cuda anabranch_kernels CUDA::cudart_static)
endif()
