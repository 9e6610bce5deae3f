// Usage: slow-disk DELAY_FILE PROGRAM [ARGUMENT]...
//
// Becomes PROGRAM, each of whose calls to fsync and fdatasync first waits for as many microseconds
// as DELAY_FILE holds at that moment. Calls wait side by side, as on a network volume.
//
// A seccomp filter catches the system calls themselves. A preloaded library would miss them in a
// statically linked server.

#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const char *delay_file;
static int listener;

static void fail(const char *what) {
    fprintf(stderr, "slow-disk: %s: %m\n", what);
    _exit(1);
}

// Returns the descriptor on which the kernel announces each flush that it holds.
static int catch_flushes(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fdatasync, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    struct sock_fprog filter = {.len = sizeof rules / sizeof *rules, .filter = rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) fail("prctl");
    int fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    if (fd < 0) fail("seccomp");
    return fd;
}

static long long current_delay(void) {
    long long micros;
    FILE *file = fopen(delay_file, "r");
    if (file == NULL || fscanf(file, "%lld", &micros) != 1) fail(delay_file);
    fclose(file);
    return micros;
}

static long long now_micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

// The flushes that are held, and when each may go ahead. A thread holds one at most.
enum { MOST_HELD = 1024 };
static struct {
    __u64 id;
    long long due;
} held[MOST_HELD];
static int held_count;

static void hold_next_flush(void) {
    struct seccomp_notif flush = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &flush) != 0) {
        if (errno != EINTR && errno != ENOENT) fail("listening");
        return;
    }
    if (held_count == MOST_HELD) fail("too many flushes at once");
    held[held_count].id = flush.id;
    held[held_count++].due = now_micros() + current_delay();
}

// Lets the flushes that are due go ahead. Returns the microseconds until the next, or -1.
static long long release_due_flushes(void) {
    long long now = now_micros(), wait = -1;
    for (int index = held_count - 1; index >= 0; index--) {
        long long left = held[index].due - now;
        if (left > 0) {
            if (wait < 0 || left < wait) wait = left;
            continue;
        }
        struct seccomp_notif_resp verdict = {.id = held[index].id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        // The call is gone if a signal has interrupted it. It is announced again when it restarts.
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict) != 0 && errno != ENOENT) fail("answering");
        held[index] = held[--held_count];
    }
    return wait;
}

// One thread serves them all, as a thread for each would take the processors from the server.
static void delay_every_flush(void) {
    for (;;) {
        long long wait = release_due_flushes();
        struct timespec limit = {.tv_sec = wait / 1000000, .tv_nsec = wait % 1000000 * 1000};
        struct pollfd announcements = {.fd = listener, .events = POLLIN};
        if (ppoll(&announcements, 1, wait < 0 ? NULL : &limit, NULL) < 0 && errno != EINTR) fail("waiting");
        if (announcements.revents & POLLHUP) return;
        if (announcements.revents & POLLIN) hold_next_flush();
    }
}

int main(int count, char **arguments) {
    if (count < 3) {
        fputs("usage: slow-disk DELAY_FILE PROGRAM [ARGUMENT]...\n", stderr);
        return 2;
    }
    delay_file = arguments[1];
    listener = catch_flushes();

    // The program keeps this process's id, so that signals meant for it reach it.
    pid_t program = getpid();
    pid_t child = fork();
    if (child < 0) fail("fork");
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) fail("prctl");
        if (getppid() == program) delay_every_flush();
        return 0;
    }
    close(listener);
    execvp(arguments[2], arguments + 2);
    fail(arguments[2]);
}
