# Link settings that let our executables and Python module run where GCC 16 is not installed.
option(ANABRANCH_PORTABLE "Link libstdc++ and libarchive statically" ${PROJECT_IS_TOP_LEVEL})

find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)
set(ANABRANCH_LIBARCHIVE LibArchive::LibArchive)
if(NOT ANABRANCH_PORTABLE)
  return()
endif()

# oneTBB, simdjson and PyTorch load the system's older libstdc++ into the same process, so our copy
# exports nothing. libgcc_s stays shared: exceptions pass through oneTBB, and glibc unwinds exiting
# threads, and both need the process to have a single unwinder.
add_link_options(-static-libstdc++ LINKER:--exclude-libs,libstdc++.a LINKER:--gc-sections)
# libgcc.a has no unwinder. It supplies the bfloat16 helpers of std::format, which libgcc_s lacks
# before GCC 13.
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -lgcc")

# The shared libarchive loads libxml2 and 31 MB of ICU data. From the static one, --gc-sections keeps
# only the tar reader and the zip writer, whose dependencies vary with the release.
cmake_path(GET LibArchive_LIBRARY PARENT_PATH libarchive_directory)
find_library(ANABRANCH_STATIC_LIBARCHIVE libarchive.a PATHS ${libarchive_directory} NO_DEFAULT_PATH)
if(ANABRANCH_STATIC_LIBARCHIVE)
  set(libarchive_libraries ${ANABRANCH_STATIC_LIBARCHIVE} ZLIB::ZLIB)
  foreach(name nettle bz2 lzma zstd)
    find_library(ANABRANCH_${name}_LIBRARY ${name})
    if(ANABRANCH_${name}_LIBRARY)
      list(APPEND libarchive_libraries ${ANABRANCH_${name}_LIBRARY})
    endif()
  endforeach()
  set(libarchive_options LINKER:--exclude-libs,libarchive.a LINKER:--gc-sections)
  include(CheckSourceCompiles)
  block()
    set(CMAKE_REQUIRED_INCLUDES ${LibArchive_INCLUDE_DIRS})
    set(CMAKE_REQUIRED_LIBRARIES ${libarchive_libraries})
    set(CMAKE_REQUIRED_LINK_OPTIONS ${libarchive_options} -shared LINKER:--no-undefined)
    check_source_compiles(CXX [[
      #include <archive.h>
      int main() {
        archive* tar = archive_read_new();
        archive_read_support_format_tar(tar);
        archive_read_support_filter_gzip(tar);
        archive* zip = archive_write_new();
        archive_write_set_format_zip(zip);
        return archive_read_open_filename(tar, "", 512) + archive_write_open_filename(zip, "");
      }]] ANABRANCH_CAN_LINK_STATIC_LIBARCHIVE)
  endblock()
endif()
if(ANABRANCH_CAN_LINK_STATIC_LIBARCHIVE)
  add_library(anabranch_libarchive INTERFACE)
  target_include_directories(anabranch_libarchive SYSTEM INTERFACE ${LibArchive_INCLUDE_DIRS})
  target_link_libraries(anabranch_libarchive INTERFACE ${libarchive_libraries})
  target_link_options(anabranch_libarchive INTERFACE ${libarchive_options})
  set(ANABRANCH_LIBARCHIVE anabranch_libarchive)
else()
  message(STATUS "Anabranch: linking libarchive dynamically, as there is no usable libarchive.a")
endif()
