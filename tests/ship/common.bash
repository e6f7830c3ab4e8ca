# shellcheck shell=bash
# What the checks of `make ship` share. Each takes the build folder, and tests what is committed.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
# shellcheck disable=SC2034
build=$(realpath "${1:?usage: $0 BUILD_FOLDER}")
work=$(mktemp -d)
chmod 755 "$work"
trap 'rm -rf --one-file-system "$work"' EXIT
cd "$work"

die() {
    echo "not ok - $*" >&2
    exit 1
}

needs_root() {
    [[ $(id -u) == 0 ]] || die "$0 needs root"
}

clone() {
    git clone -q "file://$checkout" "$1"
}

# Root has no limits, and so would hide a file that others cannot read.
as_ordinary_user() {
    if [[ $(id -u) == 0 ]]; then
        setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
    else
        "$@"
    fi
}

# finds_the_demos_leak WHAT COMMAND...: the command runs the demo, and reports. Where no scan can run, it is only growth.
finds_the_demos_leak() {
    "${@:2}" 2>&1 | tee "$work/demo.log"
    grep -qE '^heaptrend: 1 (leak|growing site) in daemon' "$work/demo.log" || die "$1: not one finding"
    grep -qE '^1 .* remember_client +daemon\.c:[0-9]+' "$work/demo.log" || die "$1: not the demo's leak"
    echo "ok - $1"
}

# bare_root FOLDER RELEASE: Debian with nothing but its essential packages and apt, from this machine's mirror
bare_root() {
    local mirror
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    debootstrap --variant=minbase "$2" "$1" "${mirror:?apt knows no Debian mirror; run apt-get update}" >debootstrap.log ||
        die "debootstrap: $(tail -3 debootstrap.log)"
    cp /etc/hosts "$1/etc"
    apt-config dump --no-empty Acquire::http Acquire::https >"$1/etc/apt/apt.conf.d/50host"
    # The page's tests get axe-core from npm, and Debian's npm reads this file.
    ! command -v npm >/dev/null || echo "registry=$(npm config get registry)" >"$1/etc/npmrc"
    echo force-unsafe-io >"$1/etc/dpkg/dpkg.cfg.d/throwaway"
}

# inside ROOT SHELL_COMMAND: its mounts and processes end with it
inside() {
    # shellcheck disable=SC2016
    unshare --mount --pid --fork --kill-child sh -ec '
        mount --bind "$0" "$0"; mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; mount --rbind /sys "$0/sys"
        cd "$0"; pivot_root . mnt; umount -l /mnt
        env -i HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive sh -ec "$1"' "$1" "$2"
}
