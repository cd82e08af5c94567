# Cross-builds a wheel for Windows, with the headers and the import library of Python's stable ABI there.
include(${CMAKE_CURRENT_LIST_DIR}/x86_64-w64-mingw32.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/conda.cmake)

halfk_fetch_conda(${halfk_cache}/windows-python win-64/python-3.11.16-hb12b558_0_cpython
    2d6b42b3749d92a07ebb74fb02e1c4a3b8082cc2dede986351f8fd07a803de56 include libs python3.dll)
set(Python_INCLUDE_DIR ${halfk_cache}/windows-python/include CACHE PATH "" FORCE)
set(Python_SABI_LIBRARY ${halfk_cache}/windows-python/libs/python3.lib CACHE FILEPATH "" FORCE)
list(APPEND CMAKE_FIND_ROOT_PATH ${halfk_cache}/windows-python) # without the DLL, FindPython takes the library as static
