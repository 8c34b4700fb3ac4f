/* The calls that wait with a timeout. */
#include "preload.h"

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Makes a call that fails with -1 and errno, again each time that the lab interrupts it. */
#define WAIT_UNTIL(deadline, call)                                                                 \
    ({                                                                                             \
        struct wait wait_ = begin_wait(deadline);                                                  \
        __typeof__(call) result_;                                                                  \
        do                                                                                         \
            result_ = (call);                                                                      \
        while (result_ < 0 && was_woken(errno));                                                   \
        end_wait(&wait_);                                                                          \
        result_;                                                                                   \
    })

/* Whether this is a wait for the lab to time. An absent timeout is one too, for a timerfd's sake. */
static bool may_block(const struct timespec *span) {
    return shared_clock() && (!span || (is_valid(span) && to_nanos(span) > 0));
}

static nanos after_span(const struct timespec *span) {
    return span ? deadline_after(to_nanos(span)) : NEVER;
}

static nanos after_millis(int millis) {
    return millis < 0 ? NEVER : deadline_after(millis * MILLISECOND);
}

static const struct timespec *real_span(const struct timespec *span) {
    return span ? real_timeout() : NULL;
}

static int real_millis(void) { return is_due() ? 0 : -1; }

static const sigset_t *letting_wake(const sigset_t *mask, sigset_t *copy) {
    if (!mask)
        return NULL;
    *copy = *mask;
    sigdelset(copy, WAKE_SIGNAL);
    return copy;
}

/*
 * The server sleeps only to back off from a spinlock or the like, also in the lab's own connection,
 * so those sleeps stay real. pg_sleep waits in epoll_wait.
 */
static bool has_lab_sleeps(void) { return shared_clock() && !shared_clock()->is_server; }

/* Sleeps */

EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                           struct timespec *left) {
    if (!is_lab_clock(clock) || !has_lab_sleeps() || !is_valid(time))
        return REAL(clock_nanosleep)(clock, flags, time, left);

    int saved = errno;
    bool is_absolute = flags & TIMER_ABSTIME;
    nanos deadline = is_absolute ? deadline_at(clock, time) : after_span(time);
    int error = WAIT_UNTIL(deadline, REAL(ppoll)(NULL, 0, real_timeout(), NULL)) < 0 ? errno : 0;
    if (error && left && !is_absolute)
        *left = to_timespec(time_until(deadline));
    errno = saved;
    return error;
}

EXPORT int nanosleep(const struct timespec *span, struct timespec *left) {
    int error = clock_nanosleep(CLOCK_MONOTONIC, 0, span, left);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

EXPORT int usleep(useconds_t micros) {
    struct timespec span = to_timespec(micros * MICROSECOND);
    return nanosleep(&span, NULL);
}

EXPORT unsigned sleep(unsigned seconds) {
    struct timespec span = {.tv_sec = seconds};
    return nanosleep(&span, &span) == 0 ? 0 : (unsigned)span.tv_sec;
}

/* Waits for files and signals */

EXPORT int poll(struct pollfd *files, nfds_t count, int millis) {
    if (!shared_clock() || millis == 0)
        return REAL(poll)(files, count, millis);
    return WAIT_UNTIL(after_millis(millis), REAL(poll)(files, count, real_millis()));
}

EXPORT int ppoll(struct pollfd *files, nfds_t count, const struct timespec *span,
                 const sigset_t *mask) {
    if (!may_block(span))
        return REAL(ppoll)(files, count, span, mask);

    sigset_t copy;
    mask = letting_wake(mask, &copy);
    return WAIT_UNTIL(after_span(span), REAL(ppoll)(files, count, real_span(span), mask));
}

/* A program that was built with _FORTIFY_SOURCE calls these two instead. */
EXPORT int __poll_chk(struct pollfd *files, nfds_t count, int millis, size_t size) {
    (void)size;
    return poll(files, count, millis);
}

EXPORT int __ppoll_chk(struct pollfd *files, nfds_t count, const struct timespec *span,
                       const sigset_t *mask, size_t size) {
    (void)size;
    return ppoll(files, count, span, mask);
}

EXPORT int pselect(int count, fd_set *reads, fd_set *writes, fd_set *errors,
                   const struct timespec *span, const sigset_t *mask) {
    if (!may_block(span))
        return REAL(pselect)(count, reads, writes, errors, span, mask);

    sigset_t copy;
    mask = letting_wake(mask, &copy);
    return WAIT_UNTIL(after_span(span),
                      REAL(pselect)(count, reads, writes, errors, real_span(span), mask));
}

EXPORT int select(int count, fd_set *reads, fd_set *writes, fd_set *errors, struct timeval *left) {
    if (!has_lab_sleeps() || !left || left->tv_sec < 0 || left->tv_usec < 0)
        return REAL(select)(count, reads, writes, errors, left);

    struct timespec span = to_timespec(left->tv_usec * MICROSECOND);
    span.tv_sec += left->tv_sec;
    nanos deadline = after_span(&span);
    int ready = pselect(count, reads, writes, errors, &span, NULL);

    span = to_timespec(time_until(deadline));
    *left = (struct timeval){.tv_sec = span.tv_sec, .tv_usec = span.tv_nsec / MICROSECOND};
    return ready;
}

static int epoll_until(int epoll, struct epoll_event *events, int count, nanos deadline,
                       const sigset_t *mask) {
    sigset_t copy;
    mask = letting_wake(mask, &copy);
    return WAIT_UNTIL(deadline, REAL(epoll_pwait)(epoll, events, count, real_millis(), mask));
}

EXPORT int epoll_pwait(int epoll, struct epoll_event *events, int count, int millis,
                       const sigset_t *mask) {
    /* The server wakes itself with signals, and has no timerfd for an endless wait to miss. */
    if (!shared_clock() || millis == 0 || (millis < 0 && shared_clock()->is_server))
        return REAL(epoll_pwait)(epoll, events, count, millis, mask);
    return epoll_until(epoll, events, count, after_millis(millis), mask);
}

EXPORT int epoll_wait(int epoll, struct epoll_event *events, int count, int millis) {
    return epoll_pwait(epoll, events, count, millis, NULL);
}

#if __GLIBC_PREREQ(2, 35)
EXPORT int epoll_pwait2(int epoll, struct epoll_event *events, int count,
                        const struct timespec *span, const sigset_t *mask) {
    if (!may_block(span))
        return REAL(epoll_pwait2)(epoll, events, count, span, mask);
    return epoll_until(epoll, events, count, after_span(span), mask);
}
#endif

EXPORT int sigtimedwait(const sigset_t *wanted, siginfo_t *info, const struct timespec *span) {
    if (!may_block(span))
        return REAL(sigtimedwait)(wanted, info, span);

    sigset_t copy;
    wanted = letting_wake(wanted, &copy);
    return WAIT_UNTIL(after_span(span), REAL(sigtimedwait)(wanted, info, real_span(span)));
}

/* Waits for other threads */

static bool is_lab_time(clockid_t clock, const struct timespec *time) {
    return time && is_lab_clock(clock) && is_valid(time);
}

/* These calls return their error, and never a negative number. */
#define TIMED(clock, time, call)                                                                   \
    ({                                                                                             \
        const struct timespec *until = time;                                                       \
        is_lab_time(clock, time)                                                                   \
            ? WAIT_UNTIL(deadline_at(clock, time), (until = real_timeout(), call))                 \
            : (call);                                                                              \
    })

EXPORT int sem_timedwait(sem_t *semaphore, const struct timespec *time) {
    return TIMED(CLOCK_REALTIME, time, REAL(sem_timedwait)(semaphore, until));
}

EXPORT int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time) {
    return TIMED(CLOCK_REALTIME, time, REAL(pthread_mutex_timedlock)(mutex, until));
}

EXPORT int pthread_rwlock_timedrdlock(pthread_rwlock_t *lock, const struct timespec *time) {
    return TIMED(CLOCK_REALTIME, time, REAL(pthread_rwlock_timedrdlock)(lock, until));
}

EXPORT int pthread_rwlock_timedwrlock(pthread_rwlock_t *lock, const struct timespec *time) {
    return TIMED(CLOCK_REALTIME, time, REAL(pthread_rwlock_timedwrlock)(lock, until));
}

EXPORT int pthread_timedjoin_np(pthread_t thread, void **result, const struct timespec *time) {
    return TIMED(CLOCK_REALTIME, time, REAL(pthread_timedjoin_np)(thread, result, until));
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  const struct timespec *time) {
    /* Where there are two versions, dlsym may give the one for a layout of before 2003. */
    static __typeof__(pthread_cond_timedwait) *timedwait;
    if (!timedwait)
        timedwait = dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
    if (!timedwait)
        timedwait = REAL(pthread_cond_timedwait);

    /* No function tells a condition variable's clock. glibc keeps it in this bit. */
    clockid_t clock = condition->__data.__wrefs & 2 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    return TIMED(clock, time, timedwait(condition, mutex, until));
}

#if __GLIBC_PREREQ(2, 30)
EXPORT int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *time) {
    return TIMED(clock, time, REAL(sem_clockwait)(semaphore, clock, until));
}

EXPORT int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                   const struct timespec *time) {
    return TIMED(clock, time, REAL(pthread_mutex_clocklock)(mutex, clock, until));
}

EXPORT int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  clockid_t clock, const struct timespec *time) {
    return TIMED(clock, time, REAL(pthread_cond_clockwait)(condition, mutex, clock, until));
}
#endif

/* Rust's standard library and C++'s futures wait on a futex through this. */
EXPORT long syscall(long number, ...) {
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int index = 0; index < 6; index++)
        a[index] = va_arg(arguments, long);
    va_end(arguments);

    if (number == SYS_clock_gettime && is_lab_clock((clockid_t)a[0]))
        return clock_gettime((clockid_t)a[0], (struct timespec *)a[1]);

    int command = (int)a[1] & FUTEX_CMD_MASK;
    clockid_t clock = a[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    const struct timespec *time = (const struct timespec *)a[3];
    bool is_wait = number == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
    if (!is_wait || !is_lab_time(clock, time))
        return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);

    nanos deadline = command == FUTEX_WAIT ? after_span(time) : deadline_at(clock, time);
    return WAIT_UNTIL(deadline, REAL(syscall)(number, a[0], a[1], a[2], real_timeout(), a[4], a[5]));
}
