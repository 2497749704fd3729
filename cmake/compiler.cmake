# Requires GCC 16. Clang 22, which the fuzz preset needs, works with the libstdc++ of GCC 16.
set(compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
set(help "Set CXX to the g++ of GCC 16, and configure again with --fresh. See docs/development.md.")

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
  # By default Clang takes the libstdc++ under /usr, which may belong to an older GCC.
  find_program(ANABRANCH_GCC NAMES g++-16 g++ REQUIRED)
  execute_process(COMMAND ${ANABRANCH_GCC} -dumpversion
    OUTPUT_VARIABLE gcc_version OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(gcc_version VERSION_LESS 16)
    message(FATAL_ERROR
      "Clang needs the libstdc++ of GCC 16, but ANABRANCH_GCC (${ANABRANCH_GCC}) is GCC ${gcc_version}.")
  endif()
  execute_process(COMMAND ${ANABRANCH_GCC} -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
  cmake_path(GET libgcc PARENT_PATH gcc_directory)
  string(APPEND CMAKE_CXX_FLAGS " --gcc-install-dir=${gcc_directory}")
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Anabranch needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is ${compiler}. ${help}")
endif()
