#!/usr/bin/env bash
# Tests bench/run and tests/run in a copy of the checkout, whose project is a stand-in that builds in a second.
# Usage: scripts.sh WORK_FOLDER
set -euo pipefail

source=$(cd "$(dirname "$0")/.." && pwd)
work=$1
rm -rf "$work/checkout" "$work/moved"
mkdir -p "$work/checkout/tests"
cp -R "$source"/{bench,cmake,src} "$work/checkout"
cp "$source/tests/run" "$work/checkout/tests"
cd "$work/checkout"
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.21)
project(halfk NONE)
file(CONFIGURE OUTPUT program CONTENT "#!/bin/sh\necho built from ${PROJECT_SOURCE_DIR}\n")
# Not file(COPY), which keeps an old copy that is less than a second older.
configure_file(${PROJECT_BINARY_DIR}/program staged/program COPYONLY FILE_PERMISSIONS OWNER_READ OWNER_EXECUTE OWNER_WRITE)
add_custom_target(bench_gemm ALL COMMAND ${CMAKE_COMMAND} -E copy staged/program bench/bench_gemm COMMENT Linking)
enable_testing()
add_test(NAME nothing COMMAND ${CMAKE_COMMAND} -E true)
END
unset HALFK_BUILD_DIR MAKEFLAGS

# expect STATUS PATTERN COMMAND...
expect() {
    local status=0 output
    output=$("${@:3}" 2>&1) || status=$?
    [ $status = "$1" ] && [[ $output =~ $2 ]] && return
    echo "Expected status $1 and '$2', but ${*:3} gave $status:"$'\n'"$output" >&2
    exit 1
}

expect 1 "not a family" bench/run gem
expect 1 "bad flag '--frobnicate'" bench/run gemm --frobnicate
expect 1 "bad flag '--block'" bench/run gemm --block 4x4
expect 1 "bad flag '--layout'" bench/run --layout packed
expect 1 "bad shape '12xbanana'" bench/run gemm 12xbanana
expect 1 "bad shape '0x4x4'" bench/run gemm 0x4x4
expect 1 "bad --threads 'many'" bench/run --peers gemm --threads many
expect 1 "bad --precision 'roughly'" bench/run gemm --precision=roughly
expect 1 "bad --block" bench/run sparse --block 4by4
expect 1 "--isa needs a value" bench/run gemm --isa
expect 1 "--quick takes no value" bench/run gemm --quick=yes
expect 1 "cannot open missing.f16" bench/run gemm --a missing.f16 4x4x4
expect 1 "write --json=out.json" bench/run gemm --json out.json
expect 2 "cannot use '--frobnicate'" tests/run --frobnicate
expect 0 "^$" find . -maxdepth 1 -name 'build*'

expect 0 "100% built.*built from .*/checkout$" bench/run gemm --prec fast --isa avx2 --b CMakeLists.txt --json 4x4x4
expect 0 "100% built.*tests passed" tests/run

mv "$work/checkout" "$work/moved"
cd "$work/moved"
expect 0 "starts afresh.*built from .*/moved$" bench/run gemm
expect 0 "starts afresh.*tests passed" tests/run
