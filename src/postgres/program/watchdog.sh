# Kills a program's process group ($1) when leaselab closes standard input, as its death also does.
# libfaketime leaves files behind when it is killed; they are named after the process that made them.
trap '' HUP INT TERM
read -r _
kill -s KILL -- "-$1"
rm -f "/dev/shm/faketime_shm_$1" "/dev/shm/sem.faketime_sem_$1"
