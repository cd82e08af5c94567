# Adds to bench_common each peer that is found: oneDNN and MKL in the conda environment HALFK_PEERS, and the
# system's XNNPACK.

# A peer is NAME.c, and a NAME_FAMILY.c for each family that it races in.
function(add_peer name)
    file(GLOB sources CONFIGURE_DEPENDS peers/${name}.c peers/${name}_*.c)
    target_sources(bench_common PRIVATE ${sources})
    target_compile_definitions(bench_common PUBLIC HAVE_${name})
    target_link_libraries(bench_common PUBLIC ${ARGN})
endfunction()

if(NOT EXISTS ${HALFK_PEERS}/include/dnnl.h)
    message(FATAL_ERROR "HALFK_PEERS (${HALFK_PEERS}) holds no oneDNN: bench/run --peers installs it")
endif()
target_include_directories(bench_common SYSTEM PRIVATE ${HALFK_PEERS}/include)

# One OpenMP runtime serves halfk and the peers: the environment's, which answers to GCC's calls and LLVM's. It
# comes first in the link, so the compiler's own is not needed. CMake would warn of that, if it saw the folder.
target_link_options(bench_common PUBLIC
    -L${HALFK_PEERS}/lib LINKER:-rpath,${HALFK_PEERS}/lib $<$<PLATFORM_ID:Linux>:LINKER:--as-needed>)
add_peer(onednn omp dnnl)

if(EXISTS ${HALFK_PEERS}/include/mkl.h)
    # MKL's threading layer costs a short dot product a tenth of its time, so bench_dot goes without.
    set(mkl_threading $<IF:$<STREQUAL:$<TARGET_PROPERTY:NAME>,bench_dot>,mkl_sequential,mkl_intel_thread>)
    # These need each other, but do not say so.
    add_peer(mkl -Wl,--push-state,--no-as-needed mkl_intel_lp64 ${mkl_threading} mkl_core -lomp -Wl,--pop-state)
endif()

# XNNPACK has no version number of its own, and later ones have another interface.
execute_process(COMMAND dpkg-query --show "--showformat=\${Version}" libxnnpack-dev
                OUTPUT_VARIABLE xnnpack_version ERROR_QUIET)
if(xnnpack_version MATCHES "git2022")
    target_compile_definitions(bench_common PRIVATE XNNPACK_VERSION="${xnnpack_version}")
    add_peer(xnnpack XNNPACK pthreadpool)
else()
    message(STATUS "XNNPACK is left out: its adapter needs a libxnnpack-dev of 2022, as in Debian 12")
endif()
