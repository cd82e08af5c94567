# Fails if the public HEADERS hold what MSVC would refuse or warn of: GNU's extensions, or text beyond ASCII.
foreach(header IN LISTS HEADERS)
    file(READ ${header} text)
    # Only the library's own build sees this.
    string(REPLACE "#define HALFK_API __attribute__" "" text "${text}")
    if(text MATCHES "__attribute__|__builtin|__restrict__|__typeof|_Atomic|_Float16|__fp16|[^\t\n -~]+")
        message(FATAL_ERROR "${header} has ${CMAKE_MATCH_0}")
    endif()
endforeach()
