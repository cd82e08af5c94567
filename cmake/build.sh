# shellcheck shell=bash
# Sourced by the run scripts: a CMake build that shows its progress. All of it goes to stderr.

# forget_if_moved SOURCE BUILD: CMake refuses a cache that was made for other paths, so drop what it generated.
forget_if_moved() {
    local cache=$2/CMakeCache.txt
    [ -e "$cache" ] || return 0
    [ "$(sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' "$cache")" -ef "$1" ] &&
        [ "$(sed -n 's/^CMAKE_CACHEFILE_DIR:INTERNAL=//p' "$cache")" -ef "$2" ] && return 0
    grep -qx 'CMAKE_PROJECT_NAME:STATIC=halfk' "$cache" || return 0
    echo "The build in $2 was made elsewhere, so it starts afresh." >&2
    rm "$cache"
    find "$2" -type d -name CMakeFiles -prune -exec rm -r {} +
}

# Turns make's "[ 42%]" and Ninja's "[21/50]" into a line for each tenth, and passes diagnostics on.
show_progress() {
    local line percent shown=0 start=$SECONDS
    while IFS= read -r line; do
        if [[ $line =~ ^\[\ *([0-9]+)%\] ]]; then
            percent=${BASH_REMATCH[1]}
        elif [[ $line =~ ^\[([0-9]+)/([1-9][0-9]*)\] ]]; then
            percent=$((100 * BASH_REMATCH[1] / BASH_REMATCH[2]))
        else
            echo "$line" && continue
        fi
        ((percent / 10 > shown / 10)) || continue
        shown=$percent
        echo "  $percent% built, after $((SECONDS - start)) s"
    done
}

# configure SOURCE BUILD CMAKE_OPTION...
configure() {
    forget_if_moved "$1" "$2"
    echo "Configuring $2" >&2
    cmake -S "$1" -B "$2" "${@:3}" | sed -n 's/^-- \(.* left out.*\)/  \1/p' >&2
}

# build BUILD [--target NAME]
build() {
    echo "Building $1" >&2
    cmake --build "$@" --parallel "$(getconf _NPROCESSORS_ONLN)" | show_progress >&2
}
