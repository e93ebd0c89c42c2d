#!/bin/sh
# As root, installs Valgrind and perf if they are missing; otherwise prints the command that would.
# cachefit works without them, so this never fails the build.

have() { command -v "$1" >/dev/null 2>&1; }

have_perf() {
    # Ubuntu's perf is a wrapper that refuses other kernels; cachefit then uses a binary behind it.
    for program in perf /usr/lib/linux-tools/*/perf; do
        "$program" --version >/dev/null 2>&1 && return
    done
    return 1
}

perf_package=perf
if have apt-get; then
    install="apt-get install -y --no-install-recommends"
    perf_package=linux-perf
    grep -Eqs '^ID(_LIKE)?=.*ubuntu' /etc/os-release && perf_package=linux-tools-generic
elif have dnf; then install="dnf install -y"
elif have yum; then install="yum install -y"
elif have zypper; then install="zypper --non-interactive install"
elif have pacman; then install="pacman -S --noconfirm --needed"
elif have apk; then install="apk add"
else install=
fi

missing=
have valgrind || missing=" valgrind"
have_perf || missing="$missing $perf_package"
[ -n "$missing" ] || exit 0

if [ -z "$install" ]; then
    echo "Missing:$missing. Install with your package manager; going on without." >&2
elif [ "$(id -u)" != 0 ]; then
    echo "Missing:$missing. Going on without. To install: sudo $install$missing" >&2
else
    export DEBIAN_FRONTEND=noninteractive
    have apt-get && apt-get update -qq
    # One at a time, so that a package this system lacks does not hold back the other.
    for package in $missing; do
        $install "$package" </dev/null || echo "Could not install $package; going on without it." >&2
    done
fi
exit 0
