# Sets ONNXRUNTIME_INCLUDE_DIR. ONNX Runtime's wheels lack its headers, so unless the environment variable of that name
# says where they are, they come from conda-forge. They are the same on every platform. `cmake -P` prints the folder.
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/conda.cmake)

file(TO_CMAKE_PATH "$ENV{ONNXRUNTIME_INCLUDE_DIR}" headers)
if(NOT headers AND NOT ONNXRUNTIME_INCLUDE_DIR)
    set(headers ${halfk_cache}/onnxruntime-headers)
    set(halfk_without_conda "Or set the environment variable ONNXRUNTIME_INCLUDE_DIR to ONNX Runtime's headers.")
    halfk_fetch_conda(${headers} linux-64/onnxruntime-cpp-1.24.2-hc421db2_0_cpu
        b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c include)
endif()
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h PATHS ${headers} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
    PATH_SUFFIXES onnxruntime onnxruntime/core/session include include/onnxruntime include/onnxruntime/core/session)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
    message(FATAL_ERROR "${headers} does not hold ONNX Runtime's onnxruntime_ep_c_api.h, from version 1.24 or later.")
endif()
if(CMAKE_SCRIPT_MODE_FILE)
    execute_process(COMMAND ${CMAKE_COMMAND} -E echo ${ONNXRUNTIME_INCLUDE_DIR})
endif()
