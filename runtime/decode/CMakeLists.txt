find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBP_DEMUX_LIBRARY webpdemux REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)

target_sources(anabranch_runtime PRIVATE decoder.cpp format.cpp huffman.cpp jpeg.cpp options.cpp png.cpp
  webp.cpp)
target_link_libraries(anabranch_runtime
  PRIVATE JPEG::JPEG PNG::PNG ${WEBP_DEMUX_LIBRARY} ${WEBP_LIBRARY} ${EXIF_LIBRARY})

# jpegint.h is private: Debian ships it, while upstream and conda-forge do not. One in another
# directory than jpeglib.h belongs to another installation.
add_library(anabranch_mcu_hook STATIC)
target_include_directories(anabranch_mcu_hook PRIVATE ${PROJECT_SOURCE_DIR})
if(EXISTS ${JPEG_INCLUDE_DIR}/jpegint.h)
  target_sources(anabranch_mcu_hook PRIVATE mcu_hook.cpp)
  target_compile_definitions(anabranch_mcu_hook PRIVATE ANABRANCH_JPEGINT_PATH="${JPEG_INCLUDE_DIR}/jpegint.h")
  target_link_libraries(anabranch_mcu_hook PRIVATE JPEG::JPEG)
else()
  target_sources(anabranch_mcu_hook PRIVATE no_mcu_hook.cpp)
  message(STATUS "Anabranch: building without fast JPEG crops, as ${JPEG_INCLUDE_DIR} has no jpegint.h")
endif()
target_link_libraries(anabranch_runtime PRIVATE anabranch_mcu_hook)
