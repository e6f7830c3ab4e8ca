load common
load live

SOURCES=$BATS_TEST_DIRNAME/../programs
# For a measure of how often the name is right, set SCANS higher and read the totals.
SCANS=${SCANS:-2}

setup_file() {
    [[ $(uname -m) == x86_64 ]] || skip "scans work only on x86-64"
    local c=(-D_GNU_SOURCE -fno-builtin -pthread "$SOURCES/holders.c") cpp=(-std=c++17 "$SOURCES/holders.cpp")
    in_turn c.build gcc -O2 -g "${c[@]}" -o c
    in_turn c-clang.build clang -O2 -g "${c[@]}" -o c-clang
    in_turn c-split.build gcc -O0 -g -gsplit-dwarf -no-pie "${c[@]}" -o c-split
    in_turn cpp.build g++ -O2 -g "${cpp[@]}" -o cpp
    in_turn cpp-clang.build clang++ -O2 -g "${cpp[@]}" -o cpp-clang
    in_turn cpp-units.build g++ -O1 -gdwarf-4 -fdebug-types-section -fno-rtti "${cpp[@]}" -o cpp-units
    in_turn rust.build rustc -g -O "$SOURCES/holders.rs" -o rust
    in_turn library.build gcc -O2 -g -shared -fPIC "${c[@]}" -o libholders.so
    finish
    cat ./*.build.err
    gcc -L. -lholders -Wl,-rpath,"$PWD" -o c-library
    strip --strip-debug c -o c-symbols
    strip --strip-debug cpp -o cpp-symbols
    strip c -o c-stripped
    strip cpp -o cpp-stripped
    objcopy --only-keep-debug cpp cpp.debug
    objcopy --add-gnu-debuglink=cpp.debug cpp-stripped cpp-linked
}

teardown() {
    [[ ! -s target.pid ]] || end
}

begin() {
    start target heaptrend run -o target.ht "./$1" "${@:2}"
}

end() {
    kill "$(<target.pid)"
    wait "$(<target.job)" || true
    rm target.pid
}

# The paths that keep over 5% of the whole heap, but for the pool that libstdc++ has for exceptions.
scan() {
    heaptrend why "$(<target.pid)" >why.txt
    awk 'function bytes(number, unit) { return number * (unit ~ /^G/ ? 1e9 : unit ~ /^M/ ? 1e6 : unit ~ /^k/ ? 1e3 : 1) }
        total && bytes($1, $2) > total / 20 && !/libstdc/ && sub(/.*(Held by|They form cycles:|They hang from) /, "")
        /^The whole heap/ { total = bytes($4, $5) }' why.txt
}

# Leaves out the root's line, if that declares the variable.
without_line() {
    local path pattern='^(thread-local )?([a-z]+::)*([A-Za-z_]+)[^(]*\((holders\.[a-z]+):([0-9]+)\)'
    while read -r path; do
        if [[ $path =~ $pattern ]] && sed -n "${BASH_REMATCH[5]}p" "$SOURCES/${BASH_REMATCH[4]}" | grep -qw "${BASH_REMATCH[3]}"; then
            path=${path/:${BASH_REMATCH[5]})/)}
        fi
        echo "$path"
    done
}

# names PROGRAM [PATTERN], with lines of "FUNCTION PATH": what each function allocates has that one path
names() {
    local function path try right=0 all=0 never=0 before
    while read -r function path; do
        [[ $function =~ ${2:-.} ]] || continue
        begin "$1" "$function"
        before=$right
        for ((try = 0; try < SCANS; try++, all++)); do
            if [[ $(scan | without_line) == "$path" ]]; then
                right=$((right + 1))
            else
                echo "$function is not held by $path:"
                cat why.txt
            fi
        done
        never=$((never + (right == before)))
        end
    done
    echo "# $1: right in $right of $all scans" >&3
    ((all && !never && 100 * right >= 95 * all))
}

c_paths() {
    cat <<'END'
fill_cache server.cache.buckets (holders.c) > entry
fill_table table[] (holders.c) > entry
fill_queue server.waiting.tqh_first (holders.c) > request
fill_ring timers (holders.c)
fill_tree words (holders.c) > branch
fill_array server.users (holders.c) > user
fill_nested server.clients[] (holders.c) > client.history > entry
fill_union server.either (holders.c)
fill_untyped server.plugin (holders.c)
fill_static seen (holders.c) > entry
fill_thread thread-local recent (holders.c) > entry
fill_local backlog in work (holders.c) > entry
fill_register kept in main (holders.c) > entry
END
}

cpp_paths() {
    cat <<'END'
fill_hashed shop::broker.peers (holders.cpp) > std::unordered_map > Peer
fill_sorted shop::broker.by_name (holders.cpp) > std::map > Peer
fill_queue shop::broker.outbox (holders.cpp) > std::queue > Message
fill_nested shop::broker.channels (holders.cpp) > std::map > Channel.pending > std::list > Message
fill_shared shop::broker.shared (holders.cpp) > std::unordered_map > Channel.history > std::deque > Message
fill_optional shop::broker.tags (holders.cpp) > std::set > std::string
fill_closures listeners (holders.cpp) > std::vector > std::function
fill_readers readers (holders.cpp) > std::vector > Handler
fill_mixed handlers (holders.cpp) > std::vector > Handler
fill_log app (holders.cpp) > App.log > std::forward_list > Message
fill_derived app (holders.cpp) > App.handler > Writer.unsent > std::vector > Message
fill_tree top_folder (holders.cpp) > Folder
fill_groups groups (holders.cpp) > std::map > std::vector > std::string
fill_thread thread-local drafts (holders.cpp) > std::vector > Message
fill_local local.peers in main (holders.cpp) > std::unordered_map > Peer
lose_jobs Job > Job
lose_sessions Session > Timer > Session
END
}

@test "C, from gcc" { names c < <(c_paths); }
# clang says where `backlog` is only around the call that takes its address.
@test "C, from clang" { names c-clang < <(c_paths | grep -v fill_local); }
@test "C, with split DWARF" { names c-split 'cache|nested|static|local|register' < <(c_paths); }
@test "C, in a library" { names c-library 'cache|thread|local' < <(c_paths); }
@test "C++, from gcc" { names cpp < <(cpp_paths); }
@test "C++, from clang" { names cpp-clang < <(cpp_paths); }
@test "C++, with type units and no RTTI" { names cpp-units 'hashed|derived|jobs' < <(cpp_paths); }
@test "C++, with a separate debug file" { names cpp-linked 'hashed|local' < <(cpp_paths); }

@test "Rust" {
    names rust <<'END'
fill_thread thread-local holders::DRAFTS (holders.rs) > Vec > Event
fill_vector holders::EVENTS (holders.rs) > Vec > Event
fill_hashed holders::BY_ID (holders.rs) > HashMap > Event
fill_nested holders::STATE (holders.rs) > State.accounts > HashMap > Account.history > VecDeque > Event
fill_sorted holders::STATE (holders.rs) > State.ordered > BTreeMap > Event
fill_local backlog in holders::main (holders.rs) > Vec > Event
END
}

@test "with only symbols, a container's words and an array's slots are one holder" {
    names c-symbols <<'END'
fill_cache server+16
fill_table table
fill_static seen
fill_thread thread-local recent
fill_local the stack of work
fill_register the stack of main
END
    names cpp-symbols <<'END'
fill_reserved shop::broker+8 > a hash table
fill_sorted shop::broker+80
lose_sessions Session > Timer > Session
END
}

@test "stripped, holders have a module and an offset, and classes their names" {
    offset() { printf '0x%x' "0x$(nm -C "$1" | awk -v name="$2" '$3 ~ "^" name "([.][0-9]+)?$" { print $1 }')"; }
    names c-stripped <<END
fill_static c-stripped+$(offset c seen)
fill_table data of c-stripped
fill_local the stack of a thread
END
    names cpp-stripped <<END
fill_readers cpp-stripped+$(offset cpp readers) > Reader
fill_mixed cpp-stripped+$(offset cpp handlers)
lose_jobs Job > Job
END
}

@test "holders within one variable are told apart, and nothing from the heap is recorded" {
    begin cpp fill_hashed fill_sorted fill_queue fill_nested
    diff <(scan | without_line | sort) <(cpp_paths | grep -E '^fill_(hashed|sorted|queue|nested) ' | cut -d' ' -f2- | sort)
    end
    zstd -dc target.ht >unpacked
    grep -qF broker.by_name unpacked
    run ! grep -F top-secret unpacked
}

@test "a class that only some of a root's blocks lead to is not given to the others" {
    begin cpp-symbols fill_log fill_derived
    [[ $(scan) == app ]]
}
