/* Waits for five minutes in each way that the C library has, and prints how many seconds each took. */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define SECONDS 300
#define MILLIS (SECONDS * 1000)
#define SPAN (&(struct timespec){.tv_sec = SECONDS})

#define TIME(name, wait)                                                                           \
    do {                                                                                           \
        struct timespec began = now(CLOCK_MONOTONIC);                                              \
        (void)!(wait);                                                                             \
        struct timespec ended = now(CLOCK_MONOTONIC);                                              \
        printf("%s %.0f\n", name,                                                                  \
               (double)(ended.tv_sec - began.tv_sec) + (ended.tv_nsec - began.tv_nsec) / 1e9);     \
    } while (0)

static struct timespec now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time;
}

static const struct timespec *deadline(clockid_t clock) {
    static struct timespec time;
    time = now(clock);
    time.tv_sec += SECONDS;
    return &time;
}

static void ignore(int signal) { (void)signal; }

static void *sleep_in_thread(void *unused) {
    sleep(SECONDS);
    return unused;
}

int main(int count, char **arguments) {
    /* A wait that the C library never sees, as Go makes them. */
    if (count > 1 && strcmp(arguments[1], "raw") == 0)
        return (int)syscall(SYS_ppoll, NULL, 0, SPAN, NULL, 0);

    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    struct epoll_event event;
    sem_t semaphore;
    sigset_t wanted;
    pthread_t thread;
    uint64_t ticks;
    int word = 0, epoll = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);

    sem_init(&semaphore, 0, 0);
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    signal(SIGALRM, ignore);
    pthread_mutex_lock(&mutex);
    printf("date %ld\n", (long)time(NULL) / 86400);

    TIME("sleep", sleep(SECONDS));
    TIME("nanosleep", nanosleep(SPAN, NULL));
    TIME("clock_nanosleep", clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, deadline(CLOCK_REALTIME), NULL));
    TIME("poll", poll(NULL, 0, MILLIS));
    TIME("ppoll", ppoll(NULL, 0, SPAN, NULL));
    TIME("select", select(0, NULL, NULL, NULL, &(struct timeval){.tv_sec = SECONDS}));
    TIME("pselect", pselect(0, NULL, NULL, NULL, SPAN, NULL));
    TIME("epoll_wait", epoll_wait(epoll, &event, 1, MILLIS));
    TIME("epoll_pwait", epoll_pwait(epoll, &event, 1, MILLIS, NULL));
    TIME("sem_timedwait", sem_timedwait(&semaphore, deadline(CLOCK_REALTIME)));
    TIME("sem_clockwait", sem_clockwait(&semaphore, CLOCK_MONOTONIC, deadline(CLOCK_MONOTONIC)));
    TIME("cond_timedwait", pthread_cond_timedwait(&condition, &mutex, deadline(CLOCK_REALTIME)));
    TIME("cond_clockwait", pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, deadline(CLOCK_MONOTONIC)));
    TIME("futex", syscall(SYS_futex, &word, FUTEX_WAIT, 0, SPAN, NULL, 0));
    TIME("sigtimedwait", sigtimedwait(&wanted, NULL, SPAN));
    TIME("alarm", (alarm(SECONDS), pause()));
    TIME("timerfd", (timerfd_settime(timer, 0, &(struct itimerspec){.it_value = *SPAN}, NULL),
                     read(timer, &ticks, sizeof ticks)));
    TIME("thread", (pthread_create(&thread, NULL, sleep_in_thread, NULL), pthread_join(thread, NULL)));
    return 0;
}
