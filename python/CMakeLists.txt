find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(nanobind CONFIG REQUIRED)
nanobind_build_library(nanobind-static AS_SYSINCLUDE)

# Objects, so that the tests can link the same module against the simulator.
add_library(anabranch_python OBJECT
  arrays.cpp fields.cpp loader.cpp module.cpp ops.cpp pipeline.cpp preview.cpp sources.cpp)
target_sources(anabranch_python PRIVATE threads.cpp)
target_link_libraries(anabranch_python PUBLIC anabranch_preview anabranch_runtime nanobind-static)
target_compile_definitions(anabranch_python PRIVATE ANABRANCH_VERSION="${PROJECT_VERSION}")
set_target_properties(anabranch_python PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_options(anabranch_python PRIVATE -Wno-attributes)

file(GLOB package_files CONFIGURE_DEPENDS anabranch/*.*)
add_custom_target(python_package)

# Makes the package importable from `folder` of the build tree, with this CUDA runtime.
function(anabranch_python_package target folder runtime)
  set(package ${PROJECT_BINARY_DIR}/${folder}/anabranch)
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE anabranch_python ${runtime})
  # A framework loads its own CUDA runtime and libstdc++, whose symbols must not bind to ours.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script,${exports} LINKER:--gc-sections)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
  nanobind_extension(${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  foreach(path IN LISTS package_files)
    cmake_path(GET path FILENAME name)
    file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
  endforeach()
  add_dependencies(python_package ${target})
endfunction()

anabranch_python_package(anabranch_core python anabranch)
if(TARGET anabranch_simulated_cuda)
  anabranch_python_package(anabranch_core_simulated python-simulated anabranch_simulated_cuda)
endif()

if(SKBUILD)
  install(TARGETS anabranch_core LIBRARY DESTINATION anabranch)
  install(TARGETS anabranch_cli RUNTIME DESTINATION anabranch/bin)
endif()
