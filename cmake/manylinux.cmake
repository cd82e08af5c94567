# Builds against glibc 2.28, whatever this system has, so that the result loads on any Linux since 2018.
# HALFK_PROCESSOR in the environment is x86_64 or aarch64, and CC names a compiler for it.
include(${CMAKE_CURRENT_LIST_DIR}/conda.cmake)

set(halfk_without_conda "With --target native, build-wheel uses this system's glibc.")
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR $ENV{HALFK_PROCESSOR})
set(packages ${halfk_cache}/manylinux-${CMAKE_SYSTEM_PROCESSOR})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    halfk_fetch_conda(${packages} noarch/sysroot_linux-64-2.28-h4ee821c_9
        c47299fe37aebb0fcf674b3be588e67e4afb86225be4b0d452c7eb75c086b851)
    halfk_fetch_conda(${packages} noarch/kernel-headers_linux-64-4.18.0-he073ed8_9
        41557eeadf641de6aeae49486cef30d02a6912d8da98585d687894afd65b356a)
else()
    halfk_fetch_conda(${packages} noarch/sysroot_linux-aarch64-2.28-h585391f_9
        1bd2db6b2e451247bab103e4a0128cf6c7595dd72cb26d70f7fadd9edd1d1bc3)
    halfk_fetch_conda(${packages} noarch/kernel-headers_linux-aarch64-4.18.0-h05a177a_9
        5d224bf4df9bac24e69de41897c53756108c5271a0e5d2d2f66fd4e2fbc1d84b)
endif()
set(CMAKE_SYSROOT ${packages}/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu/sysroot)

# Debian's compilers would look in their own folders first, and never in lib64.
set(CMAKE_C_FLAGS_INIT "-isystem=/usr/include -B\"${CMAKE_SYSROOT}/usr/lib64\"")
