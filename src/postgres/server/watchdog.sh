# Stops the private server ($1) if leaselab dies without doing so: its death closes standard input.
# Each line read is the id of the WAL writer that leaselab has stopped, which must run to exit.
trap '' HUP INT TERM
while read -r line; do stopped=$line; done
kill -QUIT "$1"
[ -z "$stopped" ] || kill -CONT "$stopped"
