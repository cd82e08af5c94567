# Fails if ARCHIVE calls a system function that is not listed here. Each of these is in glibc, in musl, and in
# Android's Bionic at API 24, and none is in libm.
set(allowed
    bcmp calloc free getenv malloc memchr memcmp memcpy memmove memset qsort snprintf strchr strcmp strcspn strlen
    strncmp vsnprintf
    pthread_atfork pthread_getspecific pthread_key_create pthread_key_delete pthread_once pthread_setspecific
    dladdr dlopen getauxval posix_memalign syscall)

execute_process(COMMAND ${NM} -P --undefined-only ${ARCHIVE} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\n[^ \n]+ [Uw]" symbols "${listing}")
list(TRANSFORM symbols REPLACE "\n([^ ]+).*" "\\1")
if(NOT symbols MATCHES posix_memalign)
    message(FATAL_ERROR "${NM} found none of the library's imports in ${ARCHIVE}")
endif()

# Names that start with an underscore are the compiler's.
list(FILTER symbols EXCLUDE REGEX "^(halfk_|Mlas|_|GOMP_|omp_)")
list(REMOVE_ITEM symbols ${allowed})
list(REMOVE_DUPLICATES symbols)
if(symbols)
    message(FATAL_ERROR "Calls that some C library may lack: ${symbols}")
endif()
