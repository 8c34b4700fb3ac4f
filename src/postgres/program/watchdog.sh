# Kills a program's process group ($1) when leaselab closes standard input, as its death also does.
trap '' HUP INT TERM
read -r _
kill -s KILL -- "-$1"
