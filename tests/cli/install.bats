# make install, and the manual page and completions that it installs. tests/ship has the slow checks.
load common

CHECKOUT=$(realpath "$BATS_TEST_DIRNAME/../..")

make_here() {
    env -u MAKEFLAGS make -s -C "$CHECKOUT" BUILD="$(realpath --relative-to="$CHECKOUT" "$BUILD")" "$@"
}

setup_file() {
    make_here install DESTDIR="$PWD/stage" PREFIX="/it's a prefix"
    mv "stage/it's a prefix" "moved here"
    mkdir -p work/debug-files
    touch work/soak.ht
}

setup() {
    here=$BATS_TEST_TMPDIR
    load terminal
    prefix="$BATS_FILE_TMPDIR/moved here"
}

teardown() {
    close_terminal 2>/dev/null
}

commands() {
    heaptrend --help | sed -nE '/^Example/q; s/^  ([a-z]+) .*/\1/p'
}

options_of() {
    heaptrend "$1" --help | grep -oE '^  (-.,|   ) --[a-z-]+' | grep -oE -- '--.*'
}

@test "an installation that was moved, under a path with a space, finds a leak" {
    "$prefix/bin/heaptrend" run -o moved.ht shapes plain 8
    only_finding moved planted_leak 6000000
}

@test "the installed header builds alone" {
    printf '#include <heaptrend/heaptrend.h>\nint main(void) { heaptrend_mark("hello"); return 0; }' >marker.c
    cc -Wall -Werror -I"$prefix/include" marker.c -o marker
    ./marker
}

@test "everything is readable by all, whatever the umask, and uninstall removes all and only that" {
    mkdir -p "$here/share/doc/heaptrend" "$here/bin"
    touch "$here/bin/other" "$here/share/doc/heaptrend/notes"
    (umask 077 && make_here install PREFIX="$here")
    [[ -f $here/share/doc/heaptrend/deploy/heaptrend.rules.yml ]]
    [[ -z $(find "$here" -mindepth 1 ! -perm -o=r -newer "$here/bin/other" ! -name notes) ]]
    make_here uninstall PREFIX="$here"
    [[ $(cd "$here" && find . -type f | sort | xargs) == './bin/other ./share/doc/heaptrend/notes' ]]
}

@test "the Debian package has the command's version" {
    [[ $(head -1 "$CHECKOUT/debian/changelog") == "heaptrend ($(heaptrend --version | cut -d' ' -f2)) "* ]]
}

@test "the manual page is well formed, and has every command with its options" {
    mandoc -T lint -W warning "$prefix/share/man/man1/heaptrend.1"
    mandoc -T ascii -O width=200 "$prefix/share/man/man1/heaptrend.1" | sed 's/.\x08//g' >page.txt
    for command in $(commands); do
        diff <(options_of "$command" | grep -vx -- --help) \
            <(awk -v name="$command" '/^   heaptrend / { inside = $2 == name } inside' page.txt |
                grep -oE '^       ((-., )?--[a-z-]+( [^ a-z]+)?$|--[a-z]{4} )' | grep -oE -- '--[a-z-]+')
    done
}

@test "fish offers every command and option" {
    # shellcheck disable=SC2016
    offers() {
        HOME=$here fish -c 'source $argv[1]; complete -C $argv[2]' -- "$prefix/share/fish/vendor_completions.d/heaptrend.fish" "$1" |
            cut -f1 | sort
    }
    diff <(offers 'heaptrend ') <(commands | sort)
    for command in $(commands); do
        diff <(offers "heaptrend $command --") <(options_of "$command" | sort)
    done
}

# completes TYPED COMPLETED
completes() {
    press C-u
    term send-keys -l -- "heaptrend $1" \; send-keys Tab
    shows "^ready heaptrend $2"
}

completes_as_users_expect() {
    shows '^ready'
    completes sna snapshot
    completes 'report --supp' 'report --suppressions'
    completes 'check --max' 'check --max-rate'
    completes 'report --format mark' 'report --format markdown'
    completes 'report --format=call' 'report --format=callgrind'
    completes 'report --sort al' 'report --sort allocated'
    completes 'report --debug-dir deb' 'report --debug-dir debug-files/'
    completes 'diff soa' 'diff soak.ht'
    completes 'top soa' 'top soak.ht'
    completes 'run -o out.ht sha256s' 'run -o out.ht sha256sum'
    completes 'run --detach cat soa' 'run --detach cat soak.ht'
}

@test "bash completes" {
    printf '%s\n' 'PS1="ready " HISTFILE=' '. /usr/share/bash-completion/bash_completion' \
        ". ${prefix@Q}/share/bash-completion/completions/heaptrend" >"$here/rc"
    terminal -c "$PWD/work" bash --rcfile "$here/rc"
    completes_as_users_expect
}

@test "zsh completes" {
    printf '%s\n' 'PS1="ready "' "fpath=(${prefix@Q}/share/zsh/site-functions \$fpath)" \
        'autoload compinit; compinit -u -D; bindkey -e' >"$here/.zshrc"
    terminal -c "$PWD/work" env ZDOTDIR="$here" zsh
    completes_as_users_expect
}

@test "fish completes" {
    # The folder's presence keeps fish from reading every manual page in the background.
    mkdir -p "$here/.local/share/fish/generated_completions"
    terminal -c "$PWD/work" env HOME="$here" fish -C "function fish_prompt; echo -n 'ready '; end
        set fish_autosuggestion_enabled 0; source ${prefix@Q}/share/fish/vendor_completions.d/heaptrend.fish"
    completes_as_users_expect
}
