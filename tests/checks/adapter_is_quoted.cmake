# Fails unless PAGE holds the pool adapter of SOURCE, letter for letter.
include(${CMAKE_CURRENT_LIST_DIR}/text_between.cmake)

text_between(adapter ${SOURCE} "/* adapter: begin */\n" "/* adapter: end */")
file(READ ${PAGE} page)
string(FIND "${page}" "${adapter}" position)
if(position EQUAL -1)
    message(FATAL_ERROR "${PAGE} does not quote the adapter in ${SOURCE}")
endif()
