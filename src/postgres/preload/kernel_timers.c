/* Timers that run while the program does something else: alarms, timerfds and POSIX timers. */
#include "preload.h"

#include <sys/time.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define MAX_TIMERFDS 64

static struct timer *alarm_timer;

/* The kernel's own timer stays disarmed until the lab's clock reaches the deadline. */
static struct timerfd {
    _Atomic int file_plus_one;
    clockid_t clock;
    struct timer *timer;
} timerfds[MAX_TIMERFDS];

/* A child inherits none of its parent's entries. */
void forget_kernel_timers(void) {
    alarm_timer = NULL;
    for (int index = 0; index < MAX_TIMERFDS; index++)
        timerfds[index].timer = NULL;
}

static struct itimerspec setting_of(const struct timer *timer) {
    if (!timer || timer->deadline == NEVER)
        return (struct itimerspec){0};

    /* Zero would mean that it is disarmed. */
    nanos left = time_until(timer->deadline);
    return (struct itimerspec){.it_interval = to_timespec(timer->interval),
                               .it_value = to_timespec(left ? left : MICROSECOND)};
}

/* Alarms. PostgreSQL builds all its timeouts on setitimer. */

static struct timeval to_timeval(struct timespec span) {
    return (struct timeval){.tv_sec = span.tv_sec, .tv_usec = span.tv_nsec / MICROSECOND};
}

static nanos timeval_nanos(struct timeval span) {
    return to_nanos(&(struct timespec){span.tv_sec, span.tv_usec * MICROSECOND});
}

EXPORT int getitimer(__itimer_which_t which, struct itimerval *current) {
    if (which != ITIMER_REAL || !shared_clock())
        return REAL(getitimer)(which, current);

    struct itimerspec setting = setting_of(alarm_timer);
    *current = (struct itimerval){to_timeval(setting.it_interval), to_timeval(setting.it_value)};
    return 0;
}

EXPORT int setitimer(__itimer_which_t which, const struct itimerval *wanted,
                     struct itimerval *before) {
    bool is_ours = which == ITIMER_REAL && wanted && shared_clock() &&
                   (alarm_timer || (alarm_timer = claim_timer(true)));
    if (!is_ours)
        return REAL(setitimer)(which, wanted, before);

    nanos span = timeval_nanos(wanted->it_value), interval = timeval_nanos(wanted->it_interval);
    if (before)
        getitimer(which, before);
    alarm_timer->interval = interval;
    alarm_timer->deadline = span ? deadline_after(span) : NEVER;
    return 0;
}

EXPORT unsigned alarm(unsigned seconds) {
    struct itimerval wanted = {.it_value.tv_sec = seconds}, before = {0};
    setitimer(ITIMER_REAL, &wanted, &before);
    return (unsigned)before.it_value.tv_sec + (before.it_value.tv_usec > 0);
}

/* timerfd */

static struct timerfd *find_timerfd(int file) {
    for (int index = 0; index < MAX_TIMERFDS; index++)
        if (timerfds[index].file_plus_one == file + 1)
            return &timerfds[index];
    return NULL;
}

EXPORT int timerfd_create(int clock, int flags) {
    int file = REAL(timerfd_create)(clock, flags);
    if (file < 0 || !is_lab_clock(clock))
        return file;

    /* An entry with this number belonged to a timerfd that has been closed. */
    struct timerfd *entry = find_timerfd(file);
    for (int index = 0; !entry && index < MAX_TIMERFDS; index++) {
        int unused = 0;
        if (atomic_compare_exchange_strong(&timerfds[index].file_plus_one, &unused, file + 1))
            entry = &timerfds[index];
    }
    if (entry) {
        entry->clock = clock;
        if (entry->timer)
            entry->timer->deadline = NEVER;
    }
    return file;
}

EXPORT int timerfd_gettime(int file, struct itimerspec *current) {
    struct timerfd *entry = file < 0 ? NULL : find_timerfd(file);
    if (!entry)
        return REAL(timerfd_gettime)(file, current);

    *current = setting_of(entry->timer);
    return 0;
}

EXPORT int timerfd_settime(int file, int flags, const struct itimerspec *wanted,
                           struct itimerspec *before) {
    struct timerfd *entry = file < 0 ? NULL : find_timerfd(file);
    if (!entry || !(entry->timer || (entry->timer = claim_timer(false))))
        return REAL(timerfd_settime)(file, flags, wanted, before);
    if (REAL(timerfd_settime)(file, 0, &(struct itimerspec){0}, NULL) < 0)
        return -1;

    nanos span = to_nanos(&wanted->it_value);
    nanos deadline = flags & TFD_TIMER_ABSTIME ? deadline_at(entry->clock, &wanted->it_value)
                                               : deadline_after(span);
    if (before)
        *before = setting_of(entry->timer);
    expect_wake_signal();
    entry->timer->interval = to_nanos(&wanted->it_interval);
    entry->timer->deadline = span ? deadline : NEVER;
    fire_timerfds();
    return 0;
}

/* The signal handler calls this. By then timerfd_settime has looked up the real function. */
void fire_timerfds(void) {
    for (int index = 0; index < MAX_TIMERFDS; index++) {
        struct timer *timer = timerfds[index].timer;
        if (!timer || timer->deadline > lab_now())
            continue;

        timer->deadline = timer->interval ? deadline_after(timer->interval) : NEVER;
        struct itimerspec at_once = {.it_value.tv_nsec = 1};
        REAL(timerfd_settime)(timerfds[index].file_plus_one - 1, TFD_TIMER_ABSTIME, &at_once, NULL);
    }
}

/*
 * POSIX timers stay real, and the lab is told. Runtimes use short ones to interrupt their own
 * threads, which has no bearing on when a job is next looked at.
 */
EXPORT int timer_settime(timer_t timer, int flags, const struct itimerspec *wanted,
                         struct itimerspec *before) {
    if (shared_clock() && wanted->it_value.tv_sec > 0)
        shared_clock()->has_real_timer = true;
    return REAL(timer_settime)(timer, flags, wanted, before);
}
