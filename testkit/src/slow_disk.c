// Usage: slow-disk DELAY_FILE PROGRAM [ARGUMENT]...
//
// Becomes PROGRAM, each of whose calls to fsync and fdatasync first waits for as many microseconds
// as DELAY_FILE holds at that moment. Calls wait side by side, as on a network volume.
//
// A seccomp filter catches the system calls themselves. A preloaded library would miss them in a
// statically linked server.

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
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

// Waits, and then lets the real flush go ahead.
static void *delay_flush(void *argument) {
    struct seccomp_notif *flush = argument;
    long long micros = current_delay();
    struct timespec delay = {.tv_sec = micros / 1000000, .tv_nsec = micros % 1000000 * 1000};
    if (micros > 0) nanosleep(&delay, NULL);
    struct seccomp_notif_resp verdict = {.id = flush->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    // The call is gone if a signal has interrupted it. It is announced again when it restarts.
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict) != 0 && errno != ENOENT) fail("answering");
    free(flush);
    return NULL;
}

static void delay_every_flush(void) {
    for (;;) {
        struct seccomp_notif *flush = calloc(1, sizeof *flush);
        if (flush == NULL) fail("calloc");
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, flush) != 0) {
            if (errno != EINTR && errno != ENOENT) fail("listening");
            free(flush);
            continue;
        }
        pthread_t thread;
        errno = pthread_create(&thread, NULL, delay_flush, flush);
        if (errno != 0) fail("pthread_create");
        pthread_detach(thread);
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
