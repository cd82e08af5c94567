# onnxruntime/ is a project of its own: see its README.
foreach(example IN ITEMS mlas_gemm mobilenet_block transformer_block)
    add_executable(${example} ${example}.c)
    target_link_libraries(${example} PRIVATE halfk::halfk m)
    if(HALFK_BUILD_TESTS)
        add_test(NAME example_${example} COMMAND ${example})
    endif()
endforeach()
