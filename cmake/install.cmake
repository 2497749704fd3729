# What `cmake --install` puts in place: the launcher, and one shared library for find_package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(parts ir frontend ops passes preludes codegen backend_cpu runtime mcu_hook preview)
if(ANABRANCH_WITH_CUDA)
  list(APPEND parts backend_cuda kernels)
endif()
list(TRANSFORM parts REPLACE .+ "$<TARGET_OBJECTS:anabranch_\\0>" OUTPUT_VARIABLE objects)
add_library(anabranch_shared SHARED ${objects})
set_target_properties(anabranch_shared PROPERTIES
  OUTPUT_NAME anabranch EXPORT_NAME anabranch LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(anabranch_shared PRIVATE anabranch INTERFACE nlohmann_json::nlohmann_json)
# The application brings its own CUDA runtime, so ours stays private. Exceptions and standard types
# cross this library's interface, so it shares the application's libstdc++, even if ANABRANCH_PORTABLE.
target_link_options(anabranch_shared PRIVATE LINKER:--exclude-libs,ALL)
get_target_property(link_options anabranch_shared LINK_OPTIONS)
list(REMOVE_ITEM link_options -static-libstdc++)
set_target_properties(anabranch_shared PROPERTIES LINK_OPTIONS "${link_options}")
target_compile_features(anabranch_shared INTERFACE cxx_std_23)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS ir/*.h frontend/*.h ops/*.h passes/*.h runtime/*.h)
target_sources(anabranch_shared PUBLIC FILE_SET HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR} FILES ${headers})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/anabranch)
install(TARGETS anabranch_cli)
install(TARGETS anabranch_shared EXPORT anabranch-targets
  FILE_SET HEADERS DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/anabranch)
install(EXPORT anabranch-targets NAMESPACE anabranch:: DESTINATION ${package})
write_basic_package_version_file(anabranch-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/anabranch-config.cmake ${PROJECT_BINARY_DIR}/anabranch-config-version.cmake
  DESTINATION ${package})
