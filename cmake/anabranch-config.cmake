if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  set(anabranch_FOUND FALSE)
  set(anabranch_NOT_FOUND_MESSAGE "Anabranch needs GCC 16 or later, not ${CMAKE_CXX_COMPILER_VERSION}")
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(nlohmann_json)
include(${CMAKE_CURRENT_LIST_DIR}/anabranch-targets.cmake)
