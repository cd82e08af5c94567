# The test of one benchmark: it runs tiny shapes, writes valid JSON, and rejects bad input with one line.
# No time is judged. Set FAMILY, PROGRAM and, if it needs one, EMULATOR.
cmake_minimum_required(VERSION 3.21)

macro(run)
    execute_process(COMMAND ${EMULATOR} ${PROGRAM} --quick --rounds 1 ${ARGN}
                    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE errors)
    # An emulator may add warnings of its own.
    string(REGEX REPLACE "qemu[^\n]*warning[^\n]*\n" "" errors "${errors}")
    set(outcome "bench_${FAMILY} ${ARGN} gave status ${status}:\n${output}${errors}")
endmacro()

function(accepts)
    run(--json ${ARGN})
    string(JSON seconds ERROR_VARIABLE invalid GET "${output}" rows 0 contenders 0 seconds)
    string(JSON error ERROR_VARIABLE unchecked GET "${output}" rows 0 contenders 0 error)
    if(NOT status EQUAL 0 OR invalid OR unchecked OR NOT error LESS 0.01)
        message(SEND_ERROR "Expected JSON with a time and a small error, but ${outcome}")
    endif()
endfunction()

function(prints pattern)
    run(${ARGN})
    if(NOT status EQUAL 0 OR NOT "${errors}${output}" MATCHES "${pattern}")
        message(SEND_ERROR "Expected '${pattern}', but ${outcome}")
    endif()
endfunction()

function(rejects pattern)
    run(${ARGN})
    if(NOT status EQUAL 1 OR output OR NOT errors MATCHES "^bench_${FAMILY}: error: [^\n]*${pattern}[^\n]*\n$")
        message(SEND_ERROR "Expected one line with '${pattern}', but ${outcome}")
    endif()
endfunction()

# 64 bytes of text, which are ordinary numbers as fp16 and as float32.
set(file ${CMAKE_CURRENT_BINARY_DIR}/${FAMILY}.raw)
string(REPEAT "0123456789:;<=>?" 4 numbers)
file(WRITE ${file} "${numbers}")

# The family's own checks. They also set `rest`, which follows the first size in a small shape.
include(${CMAKE_CURRENT_LIST_DIR}/checks/${FAMILY}.cmake)

accepts(5${rest})
accepts(--isa scalar 5${rest})
prints("halfk +[0-9.]+ [nmu]?s" 5${rest})
prints("of [1-9][0-9]+ sizes take" --mode sweep 5${rest})
prints("^Usage: " --help)

rejects("bad flag" --frobnicate)
rejects("needs a value" --threads)
rejects("bad --threads" --threads 0)
rejects("bad --isa" --isa mmx)
rejects("bad --mask" --mask mmx)
rejects("bad --precision" --precision roughly)
rejects("no row" --filter nothing-has-this-name)
rejects("cannot write" --json=${file}/results.json)
rejects("write --json=out.json" --json out.json 5${rest})
rejects("bad --kernel.*scalar" --kernel abacus)
rejects("negative" -5${rest})
foreach(shape 0${rest} 99999999999999999999999${rest} junk 5${rest}x 5${rest}x2)
    rejects("bad shape" 5${rest} ${shape})
endforeach()

# A failed run leaves an earlier file as it was, and one that succeeds replaces it.
set(results ${CMAKE_CURRENT_BINARY_DIR}/${FAMILY}.json)
file(WRITE ${results} earlier)
rejects("no row" --json=${results} --filter nothing-has-this-name)
file(READ ${results} after_failure)
prints("halfk" --json=${results} 5${rest})
file(READ ${results} after_success)
if(NOT after_failure STREQUAL earlier OR NOT after_success MATCHES "^{.*}\n$")
    message(SEND_ERROR "A failure left '${after_failure}' in the file, and a success '${after_success}'")
endif()

set(ENV{HALFK_MAX_ISA} mmx)
prints("warning: HALFK_MAX_ISA=mmx" 5${rest})
