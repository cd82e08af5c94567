# Checks of the headers, the archive and the docs, as a user's own compiler meets them.

set(include_dir ${PROJECT_SOURCE_DIR}/include)
set(strictly -Wall -Wextra -Wpedantic -Werror -I${include_dir})

separate_arguments(c_flags NATIVE_COMMAND "${CMAKE_C_COMPILER_ARG1} ${CMAKE_C_FLAGS} ${CMAKE_EXE_LINKER_FLAGS}")
set(cc ${CMAKE_C_COMPILER} ${c_flags})
if(CMAKE_C_COMPILER_ID MATCHES Clang)
    list(APPEND cc -Wno-unused-command-line-argument)
    if(CMAKE_C_COMPILER_TARGET)
        list(APPEND cc --target=${CMAKE_C_COMPILER_TARGET})
    endif()
endif()

# add_script_test(NAME SCRIPT VARIABLE...): runs a CMake script, which sees those variables.
function(add_script_test name script)
    set(definitions "")
    foreach(variable IN LISTS ARGN)
        string(REPLACE ";" "$<SEMICOLON>" value "${${variable}}")
        list(APPEND definitions "-D${variable}=${value}")
    endforeach()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} ${definitions} -P ${CMAKE_CURRENT_SOURCE_DIR}/${script})
endfunction()

# ---- The headers, each by itself ----

file(GLOB HEADERS CONFIGURE_DEPENDS ${include_dir}/halfk/*.h)
add_test(NAME headers.are_c11 COMMAND ${cc} -std=c11 ${strictly} -fsyntax-only -x c ${HEADERS})
add_script_test(headers.suit_msvc plain_headers.cmake HEADERS)

# The headers are the same on every target, so the build machine's C++ compiler serves.
find_program(HALFK_TEST_CXX NAMES $ENV{CXX} c++ g++ clang++)
if(HALFK_TEST_CXX)
    set(cxx ${HALFK_TEST_CXX} -std=c++17 ${strictly})
    add_test(NAME headers.are_cxx17 COMMAND ${cxx} -fsyntax-only -x c++ ${HEADERS})
    add_test(NAME headers.mlas_params_have_defaults_in_cxx
        COMMAND ${cxx} -fsyntax-only ${CMAKE_CURRENT_SOURCE_DIR}/mlas_defaults.cpp)
    set(CHECKS ${CMAKE_CURRENT_SOURCE_DIR})
    add_script_test(headers.mlas_shares_no_symbol_with_the_real_one mlas_beside_mlas.cmake cxx CHECKS)
endif()

# mlas.h has CBLAS's names for the transposes, with a cblas.h before it, after it, or absent.
foreach(order BEFORE AFTER ABSENT)
    set(source -fsyntax-only -DCBLAS_${order} ${CMAKE_CURRENT_SOURCE_DIR}/mlas_beside_cblas.c)
    string(TOLOWER ${order} name)
    add_test(NAME headers.mlas_with_cblas_${name} COMMAND ${cc} -std=c11 ${strictly} ${source})
    if(HALFK_TEST_CXX)
        add_test(NAME headers.mlas_with_cblas_${name}_in_cxx COMMAND ${cxx} -x c++ ${source})
    endif()
endforeach()

# ---- The library in a process ----

if(library_type STREQUAL STATIC_LIBRARY)
    set(NM ${CMAKE_NM})
    set(ARCHIVE $<TARGET_FILE:halfk>)
    add_script_test(archive.symbols_have_our_prefix symbols.cmake NM ARCHIVE)
    if(CMAKE_SYSTEM_NAME STREQUAL Linux)
        add_script_test(archive.calls_only_what_every_libc_has imports.cmake NM ARCHIVE)
    endif()

    # It names the archive and not the target, which would bring its dependencies.
    add_executable(halfk_without_openmp without_openmp.c)
    target_include_directories(halfk_without_openmp PRIVATE ${include_dir})
    target_link_libraries(halfk_without_openmp PRIVATE $<TARGET_FILE:halfk> $<$<NOT:$<BOOL:${WIN32}>>:Threads::Threads>)
    add_dependencies(halfk_without_openmp halfk)
    add_test(NAME archive.needs_no_openmp_or_libm COMMAND halfk_without_openmp)
endif()

add_library(halfk_module MODULE module.c)
target_link_libraries(halfk_module PRIVATE halfk::halfk)
add_executable(halfk_reloading reloading.c)
target_include_directories(halfk_reloading PRIVATE ${include_dir})
target_link_libraries(halfk_reloading PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_test(NAME library.may_be_unloaded_and_reloaded COMMAND halfk_reloading $<TARGET_FILE:halfk_module>)
set_tests_properties(library.may_be_unloaded_and_reloaded PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=active)

if(TARGET halfk_amx AND CMAKE_SYSTEM_NAME STREQUAL Linux)
    add_executable(halfk_amx_opt_out amx_opt_out.c)
    target_link_libraries(halfk_amx_opt_out PRIVATE halfk::halfk)
    add_test(NAME environment.a_cap_below_amx_asks_for_no_permission COMMAND halfk_amx_opt_out)
    set_tests_properties(environment.a_cap_below_amx_asks_for_no_permission PROPERTIES
        SKIP_RETURN_CODE 77 ENVIRONMENT HALFK_MAX_ISA=avx512fp16)
endif()

# ---- The docs ----

if(NOT CMAKE_CROSSCOMPILING)
    set(COMPILER ${cc} -std=c11 -Wall -Werror -Wno-unused -I${include_dir})
    set(LIBRARIES $<TARGET_FILE:halfk> -Wl,-rpath,$<TARGET_FILE_DIR:halfk> ${OpenMP_C_LIBRARIES} -pthread -lm)
    file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
    foreach(PAGE IN LISTS pages ITEMS ${PROJECT_SOURCE_DIR}/README.md)
        cmake_path(GET PAGE STEM name)
        add_script_test(docs.examples_in_${name} examples.cmake PAGE COMPILER LIBRARIES)
    endforeach()
endif()

set(SOURCE ${PROJECT_SOURCE_DIR}/tests/pthread_pool.c)
set(PAGE ${PROJECT_SOURCE_DIR}/docs/embedding.md)
add_script_test(docs.embedding_quotes_the_adapter adapter_is_quoted.cmake SOURCE PAGE)
