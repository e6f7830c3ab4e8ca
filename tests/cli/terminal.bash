# shellcheck shell=bash
# A real terminal: a tmux server of the test's own.
export LC_ALL=C.UTF-8

term() {
    tmux -u -S "$BATS_TEST_TMPDIR/socket" -f /dev/null "$@" 3>&-
}

# terminal COMMAND...: at 80x24
terminal() {
    term start-server \; set -g status off \; set -g escape-time 0 \; new-session -d -x 80 -y 24 "$@"
}

screen() {
    term capture-pane -p
}

has() {
    screen | grep -qE -- "$1"
}

lacks() {
    ! has "$1"
}

shows() {
    for pattern in "$@"; do
        eventually has "$pattern"
    done
}

press() {
    term send-keys "$@"
}

type_line() {
    term send-keys -l -- "$1" \; send-keys Enter
}

# For teardown.
close_terminal() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || screen || true
    term kill-server 2>/dev/null || true
}
