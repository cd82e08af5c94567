# Writes the first C block of the Markdown PAGE to OUTPUT.
include(${CMAKE_CURRENT_LIST_DIR}/text_between.cmake)

text_between(program ${PAGE} "```c\n" "```")
file(WRITE ${OUTPUT} "${program}")
