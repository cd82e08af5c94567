# shellcheck shell=bash
# Sourced by bench/run: refuses a bad argument before minutes are spent on a build. It reads the flags from the
# benchmark's source, and refuses only what the program would. The program itself has the last word.

# sources_of ROOT FAMILY: the files that define its flags and their values, with its own first.
sources_of() {
    local header root=$1
    echo "$root/bench/bench_$2.c"
    sed -n 's|^#include "\(cases/.*\)\.h"|\1.c|p' "$root/bench/bench_$2.c" | while read -r header; do
        [ ! -e "$root/bench/$header" ] || echo "$root/bench/$header"
    done
    echo "$root/bench/harness/options.c"
    echo "$root/src/runtime/target.c"
}

# check_value FLAG KIND VALUE TEXT: KIND is what --help shows for the value, and TEXT has the names it may be.
check_value() {
    case $1:$2 in
    kernel:*) ;; # CMake puts their names together
    *:N) [[ $3 =~ ^[0-9]+$ ]] || fail "bad --$1 '$3': expected a whole number" ;;
    *:HxW) [[ $3 =~ ^[0-9]+(x[0-9]+)*$ || $4 = *\"$3\"* ]] || fail "bad --$1 '$3': expected numbers joined by x" ;;
    *:NAME) [[ $4 = *\"$3\"* ]] || fail "bad --$1 '$3': --help lists the names" ;;
    *:FILE) [ -f "$3" ] || fail "cannot open $3" ;;
    *:"[=FILE]") [ -z "$3" ] || [ -d "$(dirname "$3")" ] || fail "cannot write $3: its folder does not exist" ;;
    esac
}

# check_arguments ROOT FAMILY ARGUMENT...
check_arguments() {
    local family=$2 text word name kind shape='^0*[1-9][0-9]*(x0*[1-9][0-9]*)*$'
    local declared='", (NULL|"[^"]*"),[[:space:]]*"[^"]* '
    text=$(sources_of "$1" "$family" | tr '\n' '\0' | xargs -0 cat)
    shift 2
    while [ $# -gt 0 ]; do
        word=$1 && shift
        case $word in
        -h | --) continue ;;
        --*) ;;
        *)
            [[ $word =~ $shape ]] || fail "bad shape '$word': expected whole numbers from 1, joined by x"
            continue
            ;;
        esac
        name=${word#--} && name=${name%%=*}
        # A flag is declared as {"name", "KIND" or NULL, ...}, and may be abbreviated.
        [[ $name =~ ^[a-z0-9-]+$ && ($text =~ \{\"($name)$declared || $text =~ \{\"(${name}[a-z0-9-]*)$declared) ]] ||
            fail "bad flag '$word': see bench/run $family --help"
        name=${BASH_REMATCH[1]} kind=${BASH_REMATCH[2]//\"/}
        if [[ $word = *=* ]]; then
            [ "$kind" != NULL ] || fail "--$name takes no value"
            check_value "$name" "$kind" "${word#*=}" "$text"
        elif [[ $kind = \[* ]]; then
            [[ ${1:--} = -* || $1 =~ ^[0-9x]+$ ]] || fail "write --$name=$1, with no space"
        elif [ "$kind" != NULL ]; then
            [ $# -gt 0 ] || fail "--$name needs a value"
            check_value "$name" "$kind" "$1" "$text"
            shift
        fi
    done
}
