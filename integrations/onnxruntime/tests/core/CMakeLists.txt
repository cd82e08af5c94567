find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

add_library(halfk_provider_model OBJECT model.c)
target_include_directories(halfk_provider_model SYSTEM PUBLIC ${CMOCKA_INCLUDE_DIR})
target_link_libraries(halfk_provider_model PUBLIC halfk_provider_core ${CMOCKA_LIBRARY})

foreach(suite fusions types partitions runs manual)
    add_executable(halfk_provider_test_${suite} test_${suite}.c)
    target_link_libraries(halfk_provider_test_${suite} PRIVATE halfk_provider_model)
    add_test(NAME provider_${suite} COMMAND halfk_provider_test_${suite})
endforeach()
target_compile_definitions(halfk_provider_test_manual PRIVATE MANUAL="${PROJECT_SOURCE_DIR}/../../docs/onnxruntime.md")
