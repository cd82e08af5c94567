# Read by find_package(halfk). Defines the target halfk::halfk.
include("${CMAKE_CURRENT_LIST_DIR}/halfk-targets.cmake")
