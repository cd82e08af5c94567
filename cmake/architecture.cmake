# Sets halfk_architecture to x86-64, arm64 or other, which gets only the scalar kernels. It asks the compiler, since
# CMAKE_SYSTEM_PROCESSOR has many spellings, and knows nothing of -m32 or CMAKE_OSX_ARCHITECTURES.
include(CheckCSourceCompiles)

function(halfk_ask_preprocessor answer condition)
    set(CMAKE_REQUIRED_QUIET ON)
    check_c_source_compiles("#if !(${condition})\n#error\n#endif\nint main(void) { return 0; }" ${answer})
endfunction()

halfk_ask_preprocessor(HALFK_TARGETS_X86_64 "defined(__x86_64__) && __SIZEOF_POINTER__ == 8")
halfk_ask_preprocessor(HALFK_TARGETS_ARM64 "defined(__aarch64__) && __SIZEOF_POINTER__ == 8 && !defined(__AARCH64EB__)")

if(HALFK_TARGETS_X86_64)
    set(halfk_architecture x86-64)
elseif(HALFK_TARGETS_ARM64)
    set(halfk_architecture arm64)
else()
    set(halfk_architecture other)
endif()

if(APPLE AND CMAKE_OSX_ARCHITECTURES MATCHES ";")
    message(WARNING "halfk: a build for several architectures at once has only the slow scalar kernels. "
                    "Build for each one, and join the libraries with lipo.")
endif()
