# Fails if ARCHIVE defines a global symbol that could collide with one of its user's.
execute_process(COMMAND ${NM} -g -P --defined-only ${ARCHIVE} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\n[^ \n]+ [A-Za-z] " symbols "${listing}")
list(TRANSFORM symbols REPLACE "\n([^ ]+).*" "\\1")
if(NOT symbols MATCHES halfk_gemm)
    message(FATAL_ERROR "${NM} found none of the library's symbols in ${ARCHIVE}")
endif()

# Mach-O adds an underscore. Names with two underscores or a dot are the compiler's, and no C name matches them.
list(FILTER symbols EXCLUDE REGEX "^_?(halfk_|Mlas)|^__|\\.")
if(symbols)
    message(FATAL_ERROR "Global symbols without our prefix: ${symbols}")
endif()
