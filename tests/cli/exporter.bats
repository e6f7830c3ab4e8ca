#!/usr/bin/env bats
# --listen and --textfile, before a real Prometheus and node_exporter. Every server is on loopback.
load common

DEPLOY=$BATS_TEST_DIRNAME/../../deploy

# serve NAME COMMAND...: until the file's tests end
serve() {
    "${@:2}" >"$1.out" 2>"$1.err" </dev/null 3>&- &
    echo $! >"$1.pid"
}

stop() {
    local pid
    pid=$(<"$1.pid")
    rm "$1.pid"
    kill "$pid"
    eventually has_ended "$pid"
}

has_ended() {
    ! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

# address NAME: where it says that it listens
address() {
    grep -m1 -E 'serving|Listening on' "$1.err" | grep -oE '127\.0\.0\.1:[1-9][0-9]*'
}

get() {
    curl -fsS --noproxy '*' --max-time 20 "http://$(address "$1")$2" "${@:3}"
}

# query PROMQL JQ_TEST
query() {
    get prometheus /api/v1/query --data-urlencode "query=$1" | jq -e ".data.result | $2"
}

serves() {
    get "$1" /metrics | grep -E "$2"
}

setup_file() {
    mkdir collected
    # Unscanned, the leak stays growth throughout, and so raises one alert.
    serve leak heaptrend run --no-scan -o leak.ht --listen 0 --textfile collected/leak.prom daemon 600
    serve fixed heaptrend run -o fixed.ht --listen 127.0.0.1:0 --textfile collected/fixed.prom daemon 600 fixed
    serve clean heaptrend run -o clean.ht --detach --listen :0 shapes clean 600
    # Many leaks, of which the fastest has a name that would break a careless label.
    {
        echo '#include "pace.h"'
        for i in {1..30}; do
            echo "NOINLINE void leak$i(void) { filled(malloc($((i * 40 + 400))), 1); }"
        done
        echo "int main(void) { PACED(step, 600) { $(printf 'leak%d(); ' {1..30}) } }"
    } | cc -O1 -fno-builtin -I"$BATS_TEST_DIRNAME/../programs" -xc - -o plain
    objcopy --redefine-sym $'leak30=a"} 1\n\\\e\xff' plain 'ma"ny'
    serve many heaptrend run -o many.ht --listen 0 './ma"ny'
    serve node prometheus-node-exporter --web.listen-address 127.0.0.1:0 --collector.disable-defaults \
        --collector.textfile --collector.textfile.directory collected
    for name in leak fixed clean many node; do
        eventually address $name
    done
    cat >prometheus.yml <<END
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: ["$DEPLOY/heaptrend.rules.yml"]
scrape_configs:
  - {job_name: runs, static_configs: [targets: ["$(address leak)", "$(address fixed)", "$(address clean)"]]}
  - {job_name: node, static_configs: [targets: ["$(address node)"]]}
END
    serve prometheus prometheus --config.file prometheus.yml --storage.tsdb.path data \
        --web.listen-address 127.0.0.1:0
    eventually address prometheus
}

teardown_file() {
    for file in *.pid; do
        stop "${file%.pid}"
    done
}

@test "promtool accepts the rules and the configuration, and the rules' own tests pass" {
    promtool check rules --lint-fatal "$DEPLOY/heaptrend.rules.yml"
    promtool check config "$DEPLOY/prometheus.yml"
    promtool test rules "$BATS_TEST_DIRNAME/../data/alerts.yml"
}

@test "of three runs that Prometheus scrapes, the rule fires for the one that leaks" {
    eventually query 'ALERTS{job="runs", alertstate="firing"}' 'length > 0'
    eventually query 'heaptrend_verdict{job="runs", verdict="steady"} == 1' 'length == 2'
    query 'up{job="runs"} == 1' 'length == 3'
    query 'count_over_time(ALERTS{job="runs", alertname=~".*Leak|.*Growth"}[1h])' "length == 1 and (.[0].metric |
        .alertname == \"HeaptrendGrowth\" and .instance == \"$(address leak)\" and .function == \"remember_client\")"
    query 'heaptrend_growth_bytes_per_second{job="runs"}' '.[0].value[1] | tonumber | . > 200e3 and . < 300e3'
    get prometheus /api/v1/alerts | jq -r '.data.alerts[].annotations.summary' |
        grep -E '^daemon grows by [0-9.]+MB/min at remember_client daemon.c:[0-9]+$'
}

@test "nothing is exported before it is confirmed" {
    serve young heaptrend run --no-scan -o young.ht --listen 0 daemon 600
    eventually address young
    eventually serves young '^heaptrend_growth_bytes|^heaptrend_unconfirmed_findings 1'
    serves young '^heaptrend_unconfirmed_findings 1' || grep 'growing by' young.err
    eventually serves young '^heaptrend_growth_bytes'
    grep 'growing by' young.err
    # Another process, at other addresses, has the same labels.
    eventually serves leak '^heaptrend_growth_bytes'
    [[ $(serves young '^heaptrend_growth_bytes' | sed 's/}.*//') == "$(serves leak '^heaptrend_growth_bytes' | sed 's/}.*//')" ]]
    stop young
}

@test "promtool accepts the metrics, whose series are bounded and whose labels stay text" {
    eventually serves many '^heaptrend_growth_bytes.*site="\(other\)"'
    eventually serves many 'function="a\\"} 1\\\\x0a\\\\\\\\x1b\\\\xff"'
    [[ $(serves many '^heaptrend_growth_bytes' | wc -l) == 21 ]]
    for name in leak fixed many; do
        get $name /metrics >scraped
        promtool check metrics <scraped
    done
    promtool check metrics <collected/leak.prom
    stop many
}

@test "every query of the dashboard has an answer" {
    eventually query 'heaptrend_time_to_limit_seconds' 'length > 0'
    jq -r '.panels[].targets[].expr | gsub("\\$(job|instance)"; ".*")' "$DEPLOY/grafana-dashboard.json" >queries
    [[ -s queries ]]
    while read -r expression; do
        query "$expression" 'length > 0'
    done <queries
}

@test "pprof fetches the heap profile" {
    eventually serves leak '^heaptrend_growth_bytes'
    no_proxy='*' PPROF_TMPDIR=$PWD go tool pprof -top -sample_index=growth "http://$(address leak)/debug/pprof/heap" |
        grep -E '^ *1[0-9.]+MB +100% .* remember_client$'
    run -22 get leak /debug/pprof/profile
    run -22 get leak /metrics --data x
}

@test "clients that stall hold up neither ticks nor others" {
    local port stalled
    port=$(address leak | cut -d: -f2)
    for request in '' 'GET /metr' 'GET /debug/pprof/heap HTTP/1.1\r\nHost: a\r\n\r\n'; do
        for _ in {1..10}; do
            exec {stalled}<>"/dev/tcp/127.0.0.1/$port"
            printf %b "$request" >&"$stalled"
        done
    done
    updated() { serves leak '^heaptrend_update_time' | cut -d' ' -f2; }
    before=$(updated)
    has_ticked() { (($(updated) > before)); }
    eventually has_ticked
}

@test "node_exporter joins two textfiles, and a run that has ended stops alerting" {
    eventually query 'ALERTS{job="node", alertname="HeaptrendGrowth"}' 'length == 1 and .[0].metric.textfile == "leak.prom"'
    query 'heaptrend_running{job="node"}' 'length == 2'
    serves node '^node_textfile_scrape_error 0'
    stop leak
    grep -x 'heaptrend_running{textfile="leak.prom"} 0' collected/leak.prom
    [[ $(ls collected/leak*) == collected/leak.prom ]]
    eventually query 'ALERTS{job="node", alertname="HeaptrendGrowth"}' 'length == 0'
}

@test "the program gets no socket, and none is opened unless asked for" {
    heaptrend run -o fd.ht ls /proc/self/fd >alone 2>/dev/null
    heaptrend run -o fd.ht --listen 0 ls /proc/self/fd 2>/dev/null | cmp - alone
    # shellcheck disable=SC2016
    local count='readlink /proc/$PPID/fd/* | sed -n "s/^socket:.//p" | tr -d ] >inodes
        cat /proc/net/tcp* | awk "{ print \$10 }" | grep -cxFf inodes; true'
    [[ $(heaptrend run -o fd.ht --listen 0 sh -c "$count" 2>/dev/null) == 1 ]]
    [[ $(heaptrend run -o fd.ht sh -c "$count" 2>errors) == 0 ]]
    run ! grep serving errors
}

@test "a service that restarts at once gets its port again" {
    heaptrend run -o first.ht --detach --listen 0 sleep 1 2>first.err 3>&-
    heaptrend run -o second.ht --listen "$(address first)" true 2>second.err
    [[ $(address second) == "$(address first)" ]]
}

@test "a bad address or file is refused before the program starts" {
    for bad in 65536 http 127.0.0.1 127.0.0.1: ::1 -1; do
        refuses 2 "needs [HOST:]PORT" run --listen "$bad" touch started
    done
    refuses 2 "No such file" run --textfile nowhere/a.prom touch started
    refuses 2 "regular file" run --textfile collected touch started
    refuses 2 "would destroy it" run --textfile fixed.ht touch started
    refuses 2 "cannot both" run --textfile both -o both touch started
    [[ ! -e started ]]
}

@test "a port that is taken does not keep the program from running" {
    run -0 heaptrend run -o taken.ht --listen "$(address fixed)" touch ran
    [[ -e ran && $output == *'Address already in use; the program runs'* ]]
}
