/*
 * Most of a schedule's cost is the start of its programs: an interpreter loading its libraries.
 * So before a call that makes something which two copies could not share (a socket, a thread, an
 * epoll set), the program stops and serves the lab instead. For each run it forks, and the child
 * goes on from that call.
 *
 * Libraries also make and close such things while they load. So the program's first copy only counts
 * these calls, and notes the last one before it connects at which it could have been copied.
 */
#include "preload.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* A start that took less processor time than this is not worth saving. */
#define MIN_SAVING (20 * MILLISECOND)
#define FILES_CHECKED 256

/* Any two starts of a program share these files too. */
static bool is_inherited[FILES_CHECKED];

__attribute__((constructor)) static void note_inherited_files(void) {
    int saved = errno;
    bool may_serve = shared_clock() && shared_clock()->forks_for == getppid();
    for (int file = 3; may_serve && file < FILES_CHECKED; file++)
        is_inherited[file] = fcntl(file, F_GETFD) >= 0;
    errno = saved;
}

/* Whether copies of this process would be independent: one thread, no child, and no shared file offset. */
static bool can_be_copied(void) {
    struct stat status;
    siginfo_t child;
    /* That folder has a link for each thread, besides "." and its own name. */
    if (stat("/proc/self/task", &status) < 0 || status.st_nlink != 3)
        return false;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0)
        return false;

    for (int file = 3; file < FILES_CHECKED; file++) {
        int flags = fcntl(file, F_GETFL);
        if (flags >= 0 && !(flags & O_APPEND) && !is_inherited[file])
            return false;
    }
    return true;
}

static int connect_to_lab(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *clock = getenv("LEASELAB_CLOCK");
    int length = snprintf(address.sun_path, sizeof address.sun_path, "%s.fork", clock ? clock : "");
    int lab = REAL(socket)(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (lab >= 0 && (length >= (int)sizeof address.sun_path ||
                     REAL(connect)(lab, (struct sockaddr *)&address, sizeof address) < 0)) {
        close(lab);
        return -1;
    }
    return lab;
}

static void tell(int lab, int32_t number) {
    if (write(lab, &number, sizeof number) != sizeof number)
        _exit(1);
}

/* For each byte that the lab sends, it is told a child's id, and later how that child ended. */
static void serve(int lab) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    withdraw_process();

    char request;
    while (read(lab, &request, 1) == 1) {
        pid_t child = fork();
        if (child < 0)
            break;

        /* Both set the group, so that it is there whichever of the two runs first. */
        setpgid(child, child);
        if (child == 0) {
            close(lab);
            sigprocmask(SIG_SETMASK, &before, NULL);
            return;
        }

        int status = 0;
        tell(lab, child);
        waitpid(child, &status, 0);
        tell(lab, status);
    }
    _exit(1);
}

static bool is_too_late;

void give_up_serving(void) { is_too_late = true; }

static void consider_serving(void) {
    static int32_t calls;
    struct shared_clock *shared = shared_clock();
    if (is_too_late || !shared || shared->forks_for != getppid())
        return;

    int saved = errno;
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    calls++;

    if (shared->forks_at == 0 && to_nanos(&used) >= MIN_SAVING && can_be_copied()) {
        shared->could_fork_at = calls;
    } else if (shared->forks_at == calls && can_be_copied()) {
        int lab = connect_to_lab();
        if (lab >= 0)
            serve(lab);
    }
    errno = saved;
}

EXPORT int socket(int domain, int type, int protocol) {
    consider_serving();
    return REAL(socket)(domain, type, protocol);
}

EXPORT int socketpair(int domain, int type, int protocol, int pair[2]) {
    consider_serving();
    return REAL(socketpair)(domain, type, protocol, pair);
}

EXPORT int epoll_create(int size) {
    consider_serving();
    return REAL(epoll_create)(size);
}

EXPORT int epoll_create1(int flags) {
    consider_serving();
    return REAL(epoll_create1)(flags);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
    consider_serving();
    return REAL(pthread_create)(thread, attributes, start, argument);
}
