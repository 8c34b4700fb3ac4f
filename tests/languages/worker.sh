#!/bin/sh
# A polling worker with one psql for each statement. usage: worker.sh [unfenced]
POLL=1 HEARTBEAT=2 WORK=3

sql() {
    psql --no-psqlrc --no-align --tuples-only --command "$1"
}

echo "I am $(od -An -N16 -tx8 /dev/urandom)"
while :; do
    if ! row=$(sql 'SELECT * FROM claim()') || [ -z "$row" ]; then
        sleep $POLL
        continue
    fi
    job=${row%|*} token=${row#*|}

    while sleep $HEARTBEAT; do sql "SELECT renew($job, $token)"; done >/dev/null &
    sleep $WORK
    kill $!

    if [ "${1:-}" = unfenced ]; then token=NULL; fi
    sql "SELECT complete($job, $token)" >/dev/null
done
