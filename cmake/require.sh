# shellcheck shell=bash
# Sourced by the run scripts: gets what a fresh machine lacks from its package manager.

# package_name MANAGER NEED: what that manager calls it. Any other need is a package name already.
package_name() {
    case $1:$2 in
    apt-get:compiler) echo gcc libc6-dev make ;;
    brew:compiler) echo llvm ;;
    apk:compiler) echo build-base ;;
    *:compiler) echo gcc make ;;
    apt-get:cmocka) echo libcmocka-dev ;;
    dnf:cmocka | zypper:cmocka) echo libcmocka-devel ;;
    apk:cmocka) echo cmocka-dev ;;
    *) echo "$2" ;;
    esac
}

# install_packages NEED...: says so, then installs them. Where it cannot, it prints the command and exits.
install_packages() {
    local manager need command packages=""
    for manager in apt-get dnf pacman zypper apk brew none; do
        command -v $manager >/dev/null && break
    done
    for need; do packages+=" $(package_name $manager "$need")"; done
    case $manager in
    apt-get) command="apt-get update -qq && apt-get install -y -qq --no-install-recommends$packages" ;;
    dnf | zypper) command="$manager install -y$packages" ;;
    pacman) command="pacman -S --needed --noconfirm$packages" ;;
    apk) command="apk add$packages" ;;
    brew) command="brew install$packages" ;;
    none) echo "No known package manager. Install these, then run this again:$packages" >&2 && exit 1 ;;
    esac
    local sudo=sudo
    if [ $manager = brew ] || [ "$(id -u)" = 0 ]; then sudo=""; fi
    echo "Installing with $manager:$packages" >&2
    $sudo sh -c "$command" >&2 && return
    echo "That failed. Run this, then try again: ${sudo:+sudo }sh -c '$command'" >&2
    exit 1
}

has() {
    case $1 in
    compiler) command -v "${CC:-cc}" && command -v make ;;
    cmocka) echo '#include <cmocka.h>' | "${CC:-cc}" -I/opt/homebrew/include -E - ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

# require NEED...: each is `compiler`, `cmocka`, or a program whose package has its name.
require() {
    local need missing=()
    for need; do has "$need" || missing+=("$need"); done
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}
