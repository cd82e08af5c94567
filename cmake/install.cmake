# The install rules: the library, its headers, a CMake package and halfk.pc. All of it can be moved afterwards.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# What a static link needs besides the archive. The OpenMP runtime is named, not searched for on the user's
# side: it has to be the one that the archive was compiled for, and FindOpenMP needs C to be enabled.
set(system_libraries "")
if(NOT WIN32)
    set(system_libraries -pthread)
endif()
if(OpenMP_C_FOUND)
    foreach(name IN LISTS OpenMP_C_LIB_NAMES)
        cmake_path(GET OpenMP_${name}_LIBRARY PARENT_PATH directory)
        if(NOT directory IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
            list(APPEND system_libraries -L${directory})
        endif()
        list(APPEND system_libraries -l${name})
    endforeach()
endif()
list(JOIN system_libraries " " system_link_flags)

get_target_property(library_type halfk TYPE)
if(library_type STREQUAL STATIC_LIBRARY)
    get_property(build_libraries TARGET halfk PROPERTY INTERFACE_LINK_LIBRARIES)
    set_property(TARGET halfk PROPERTY INTERFACE_LINK_LIBRARIES
        "$<BUILD_INTERFACE:${build_libraries}>" "$<INSTALL_INTERFACE:${system_libraries}>")
    # With no shared library to choose instead, `pkg-config --libs` has to work without --static.
    set(pc_libraries "-lhalfk ${system_link_flags}")
else()
    set(pc_libraries "-lhalfk")
endif()

install(TARGETS halfk EXPORT halfk INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/halfk TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/halfk)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/halfk)
install(EXPORT halfk NAMESPACE halfk:: FILE halfk-targets.cmake DESTINATION ${package_directory})
# A program that was written for one release compiles with every later one.
write_basic_package_version_file(halfk-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/halfk-config.cmake ${PROJECT_BINARY_DIR}/halfk-config-version.cmake
    DESTINATION ${package_directory})

file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/halfk.pc.in halfk.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/halfk.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# A build has one CPack configuration, which belongs to the top project.
if(PROJECT_IS_TOP_LEVEL)
    include(cmake/cpack.cmake)
endif()
