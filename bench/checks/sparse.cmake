set(rest x37)
accepts(--block 3x5 --sparsity 0,50 --threads 2 19x37)
accepts(--half-x --block 2x2 9x37)
accepts(--mode survey --count 2)
rejects("its own matrices" --mode blocks --block 2x2)
accepts(--file ${file} 2x8)

# A row is named after its file, whose name need not be UTF-8.
if(CMAKE_HOST_SYSTEM_NAME STREQUAL Linux)
    string(ASCII 233 latin_1)
    file(WRITE ${file}${latin_1} "${numbers}")
    prints("raw\\\\ufffd," --json --file ${file}${latin_1} 2x8)
endif()

rejects("bad --block" --block 0x4)
rejects("bad --sparsity" --sparsity 50,100)
rejects("cannot open" --file ${file}.missing 2x8)
rejects("holds 64 bytes" --file ${file} 3x8)
rejects("too big" 2000000000x2000000000)
