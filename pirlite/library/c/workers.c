/* Starts and wakes the threads. How they share a launch is in the machine, as it is for Python. */

typedef struct pool pool;

typedef struct {
    pool *pool;
    thread thread;
    int64_t number;
} worker;

struct pool {
    monitor monitor;
    int64_t *shared, shared_bytes, process;
    worker *workers;
    int started;
    /* The monitor guards these. */
    int is_taken, is_closing;
    uint64_t wakes;
};

THREAD_FUNCTION(work) {
    worker *self = argument;
    pool *p = self->pool;
    for (uint64_t seen = 0;; worker_loop(p->shared, self->number)) {
        lock(&p->monitor);
        while (p->wakes == seen && !p->is_closing) wait_in(&p->monitor);
        int is_closing = p->is_closing;
        seen = p->wakes;
        unlock(&p->monitor);
        if (is_closing) return 0;
    }
}

static int open_pool(pool *p, int threads) {
    p->monitor = NEW_MONITOR, p->process = process_number();
    p->shared_bytes = 8 * (SHARED_COUNTERS + threads * SHARED_LINE);
    p->shared = fresh_pages(p->shared_bytes);
    p->workers = calloc(threads, sizeof *p->workers);
    if (!p->shared || !p->workers) return out_of_memory(p->shared_bytes, "the threads");
    p->shared[SHARED_THREADS] = threads, p->shared[SHARED_YIELD] = (intptr_t)yield_processor;
    for (; p->started < threads - 1; p->started++) {
        worker *next = &p->workers[p->started];
        next->pool = p, next->number = p->started + 1;
        if (!start_thread(&next->thread, work, next)) {
            return fail("the system refuses a thread; ask for fewer than %d", threads);
        }
    }
    return 1;
}

/* Threads do not survive a fork, so a child neither wakes them nor waits for them. */
static int has_threads(const pool *p) { return p->started && p->process == process_number(); }

/* The state to share with the workers. While another call has them, this one works alone. */
static int64_t *take_workers(pool *p) {
    if (!has_threads(p)) return (int64_t *)ALONE;
    lock(&p->monitor);
    int was_taken = p->is_taken;
    p->is_taken = 1, p->wakes += !was_taken;
    unlock(&p->monitor);
    if (was_taken) return (int64_t *)ALONE;
    notify_all(&p->monitor);
    return p->shared;
}

static void give_workers_back(pool *p, const int64_t *shared) {
    if (shared != p->shared) return;
    lock(&p->monitor);
    p->is_taken = 0;
    unlock(&p->monitor);
}

static void close_pool(pool *p) {
    if (has_threads(p)) {
        lock(&p->monitor);
        p->is_closing = 1;
        unlock(&p->monitor);
        notify_all(&p->monitor);
        for (int i = 0; i < p->started; i++) join_thread(p->workers[i].thread);
    }
    if (p->shared) free_pages(p->shared, p->shared_bytes);
    free(p->workers);
}
