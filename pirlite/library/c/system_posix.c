/* Memory, files and threads on Linux and macOS. */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* They cost nothing until they are touched, and hold zeros. */
static void *fresh_pages(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (pages == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= LEAST_HUGE_BYTES) madvise(pages, bytes, MADV_HUGEPAGE);
#endif
    return pages;
}

static void free_pages(void *pages, size_t bytes) { munmap(pages, bytes); }

/* An empty file cannot be mapped, and gives NULL with a size of 0. */
static int map_file(const char *path, const uint8_t **contents, int64_t *bytes) {
    struct stat status;
    void *pages = MAP_FAILED;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0 && fstat(file, &status) == 0) {
        *bytes = S_ISREG(status.st_mode) ? status.st_size : 0;
        pages = *bytes ? mmap(NULL, *bytes, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
    }
    int cause = errno;
    if (file >= 0) close(file);
    if (pages == MAP_FAILED) return fail("cannot read %s: %s", path, strerror(cause));
    *contents = pages;
    return 1;
}

static void unmap_file(const uint8_t *contents, int64_t bytes) { munmap((void *)contents, bytes); }

static int find_this_library(char *path, size_t room) {
    Dl_info found;
    if (!dladdr((void *)find_this_library, &found)) return 0;
    return snprintf(path, room, "%s", found.dli_fname) < (int)room;
}

static int processor_count(void) {
#ifdef __linux__
    cpu_set_t usable;
    if (sched_getaffinity(0, sizeof usable, &usable) == 0) return CPU_COUNT(&usable);
#endif
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (int)count : 1;
}

static int64_t process_number(void) { return getpid(); }
static void yield_processor(void) { sched_yield(); }

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
} monitor;

static const monitor NEW_MONITOR = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
static void lock(monitor *m) { pthread_mutex_lock(&m->mutex); }
static void unlock(monitor *m) { pthread_mutex_unlock(&m->mutex); }
static void wait_in(monitor *m) { pthread_cond_wait(&m->condition, &m->mutex); }
static void notify_all(monitor *m) { pthread_cond_broadcast(&m->condition); }

typedef pthread_t thread;
#define THREAD_FUNCTION(name) static void *name(void *argument)

/* The thread blocks signals, so that they go to the caller's own threads. */
static int start_thread(thread *started, void *(*function)(void *), void *argument) {
    pthread_attr_t attributes;
    sigset_t all, usual;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    int failure = pthread_create(started, &attributes, function, argument);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    pthread_attr_destroy(&attributes);
    return !failure;
}

static void join_thread(thread ended) { pthread_join(ended, NULL); }
