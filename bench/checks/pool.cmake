include(${CMAKE_CURRENT_LIST_DIR}/depthwise.cmake)
accepts(--average 5x9x7)
