# What the cross toolchain files share. They set `triple`, CMAKE_SYSTEM_PROCESSOR and the emulator first.
# The compiler is Debian's cross GCC, unless CC or CMAKE_C_COMPILER names a Clang.
set(CMAKE_SYSTEM_NAME Linux)
if(NOT CMAKE_C_COMPILER AND NOT "$ENV{CC}" MATCHES clang)
    set(CMAKE_C_COMPILER ${triple}-gcc)
endif()
set(CMAKE_C_COMPILER_TARGET ${triple})

# Debian keeps the target's libraries beside the host's, under /usr/lib/<triple>, so there is no sysroot.
set(CMAKE_LIBRARY_ARCHITECTURE ${triple})
