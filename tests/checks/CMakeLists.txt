# Checks of the headers, the archive and the docs, as a user's own compiler meets them.

set(include_dir ${PROJECT_SOURCE_DIR}/include)
set(strictly -Wall -Wextra -Wpedantic -Werror -I${include_dir})

separate_arguments(c_flags NATIVE_COMMAND "${CMAKE_C_FLAGS} ${CMAKE_EXE_LINKER_FLAGS}")
set(cc ${CMAKE_C_COMPILER} ${c_flags})
if(CMAKE_C_COMPILER_TARGET AND CMAKE_C_COMPILER_ID MATCHES Clang)
    list(APPEND cc --target=${CMAKE_C_COMPILER_TARGET})
endif()

# The headers are the same on every target, so the build machine's C++ compiler serves.
find_program(HALFK_TEST_CXX NAMES $ENV{CXX} c++ g++ clang++)

foreach(header halfk mlas lyra)
    set(path ${include_dir}/halfk/${header}.h)
    add_test(NAME headers.${header}_is_c11
        COMMAND ${cc} -std=c11 -Wall -Wextra -Wpedantic -Werror -Wno-unused-command-line-argument
                -fsyntax-only -x c ${path})
    if(HALFK_TEST_CXX)
        add_test(NAME headers.${header}_is_cxx17
            COMMAND ${HALFK_TEST_CXX} -std=c++17 ${strictly} -fsyntax-only -x c++ ${path})
    endif()
endforeach()
if(HALFK_TEST_CXX)
    add_test(NAME headers.mlas_params_have_defaults_in_cxx
        COMMAND ${HALFK_TEST_CXX} -std=c++17 ${strictly} -fsyntax-only ${CMAKE_CURRENT_SOURCE_DIR}/mlas_defaults.cpp)
endif()

function(add_script_test name script)
    list(TRANSFORM ARGN PREPEND -D)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} ${ARGN} -P ${CMAKE_CURRENT_SOURCE_DIR}/${script})
endfunction()

if(library_type STREQUAL STATIC_LIBRARY)
    add_script_test(archive.symbols_have_our_prefix symbols.cmake NM=${CMAKE_NM} ARCHIVE=$<TARGET_FILE:halfk>)

    add_test(NAME archive.links_without_openmp
        COMMAND ${cc} -I${include_dir} ${CMAKE_CURRENT_SOURCE_DIR}/without_openmp.c $<TARGET_FILE:halfk>
                -o without_openmp)
    add_test(NAME archive.runs_without_openmp
        COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} ${CMAKE_CURRENT_BINARY_DIR}/without_openmp)
    set_tests_properties(archive.links_without_openmp PROPERTIES FIXTURES_SETUP without_openmp)
    set_tests_properties(archive.runs_without_openmp PROPERTIES FIXTURES_REQUIRED without_openmp)

    add_library(halfk_module MODULE module.c)
    target_link_libraries(halfk_module PRIVATE halfk::halfk)
    add_executable(halfk_reloading reloading.c)
    target_include_directories(halfk_reloading PRIVATE ${include_dir})
    target_link_libraries(halfk_reloading PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
    add_test(NAME archive.a_module_may_be_reloaded COMMAND halfk_reloading $<TARGET_FILE:halfk_module>)
endif()

if(amx IN_LIST kernel_sets AND CMAKE_SYSTEM_NAME STREQUAL Linux)
    add_executable(halfk_amx_opt_out amx_opt_out.c)
    target_link_libraries(halfk_amx_opt_out PRIVATE halfk::halfk)
    add_test(NAME environment.a_cap_below_amx_asks_for_no_permission COMMAND halfk_amx_opt_out)
    set_tests_properties(environment.a_cap_below_amx_asks_for_no_permission PROPERTIES
        SKIP_RETURN_CODE 77 ENVIRONMENT HALFK_MAX_ISA=avx512fp16)
endif()

set(readme ${PROJECT_SOURCE_DIR}/README.md)
add_custom_command(OUTPUT readme.c DEPENDS ${readme} first_c_block.cmake
    COMMAND ${CMAKE_COMMAND} -DPAGE=${readme} -DOUTPUT=readme.c -P ${CMAKE_CURRENT_SOURCE_DIR}/first_c_block.cmake)
add_executable(halfk_readme readme.c)
target_link_libraries(halfk_readme PRIVATE halfk::halfk)
add_test(NAME docs.readme_program_runs COMMAND halfk_readme)
set_tests_properties(docs.readme_program_runs PROPERTIES PASS_REGULAR_EXPRESSION "^4 0 10 0 on ")

add_script_test(docs.embedding_quotes_the_adapter adapter_is_quoted.cmake
    SOURCE=${PROJECT_SOURCE_DIR}/tests/pthread_pool.c PAGE=${PROJECT_SOURCE_DIR}/docs/embedding.md)
