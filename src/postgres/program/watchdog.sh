# Kills a program's process group ($1) when leaselab closes standard input, as its death also does.
# If the program is a fork server, each line names the group of its present child.
trap '' HUP INT TERM
while read -r line; do child=$line; done
kill -s KILL -- "-$1" ${child:+"-$child"}
