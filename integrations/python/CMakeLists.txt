# Builds the extension halfk._halfk, on Python's stable ABI. It needs neither NumPy's headers nor PyTorch's.
cmake_minimum_required(VERSION 3.26)
project(halfk_python LANGUAGES C)

# The threads are PyTorch's or the extension's own, so keep a second OpenMP runtime out of the process.
set(CMAKE_DISABLE_FIND_PACKAGE_OpenMP ON)
set(BUILD_SHARED_LIBS OFF)
add_subdirectory(../.. halfk EXCLUDE_FROM_ALL)
find_package(Python REQUIRED COMPONENTS Development.SABIModule)

file(GLOB sources CONFIGURE_DEPENDS src/*.c)
Python_add_library(_halfk MODULE USE_SABI 3.11 WITH_SOABI ${sources})
set_target_properties(_halfk PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_compile_options(_halfk PRIVATE -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes -fno-fast-math)
target_include_directories(_halfk PRIVATE ..)
target_link_options(_halfk PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
target_link_libraries(_halfk PRIVATE halfk::halfk)
install(TARGETS _halfk LIBRARY DESTINATION halfk)
