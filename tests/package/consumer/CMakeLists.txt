# Someone else's project. LANGUAGE is C or CXX, and at most one of FROM_DIRECTORY and FROM_GIT is set.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES ${LANGUAGE})

if(FROM_DIRECTORY)
    add_subdirectory(${FROM_DIRECTORY} halfk)
elseif(FROM_GIT)
    include(FetchContent)
    FetchContent_Declare(halfk GIT_REPOSITORY ${FROM_GIT} GIT_TAG main)
    FetchContent_MakeAvailable(halfk)
else()
    find_package(halfk ${WANTED_VERSION} REQUIRED)
endif()

foreach(setting IN ITEMS
        CMAKE_BUILD_TYPE CMAKE_C_FLAGS CMAKE_CXX_FLAGS CMAKE_C_STANDARD CMAKE_POSITION_INDEPENDENT_CODE
        BUILD_SHARED_LIBS BUILD_TESTING CPACK_GENERATOR
        HALFK_BUILD_TESTS HALFK_BUILD_BENCH HALFK_BUILD_EXAMPLES HALFK_INSTALL)
    if(${setting})
        message(FATAL_ERROR "halfk set ${setting} to '${${setting}}' in its parent")
    endif()
endforeach()

add_executable(multiply multiply.c)
set_source_files_properties(multiply.c PROPERTIES LANGUAGE ${LANGUAGE})
set_target_properties(multiply PROPERTIES EXPORT_COMPILE_COMMANDS ON)
target_link_libraries(multiply PRIVATE halfk::halfk)
